"""Pure functions from raw BSON change events to the key and value bytes of records."""

from typing import TYPE_CHECKING

from mongezium.faults import Fault
from mongezium.formats.base import Encoded, Format
from mongezium.formats.envelope import Envelope
from mongezium.formats.style import Style

if TYPE_CHECKING:
    from mongezium.registry import Mapping

__all__ = ["Encoded", "Format", "format_for", "key_style"]

_FORMATS = {"mongezium": Envelope}
_JSON_STYLES = {"relaxed": Style.RELAXED, "canonical": Style.CANONICAL, "plain": Style.PLAIN}


def format_for(mapping: "Mapping", db: str, collection: str) -> Format:
    """The format that `mapping` asks for, bound to one of its collections."""
    if mapping.format not in _FORMATS:
        raise Fault(
            "format_unknown",
            f"{mapping.name}: there is no format `{mapping.format}`.",
            f"Set `format` to one of: {', '.join(_FORMATS)}.",
        )
    return _FORMATS[mapping.format](mapping.name, db, collection, _JSON_STYLES[mapping.json_mode], key_style(mapping))


def key_style(mapping: "Mapping") -> Style:
    return Style.DOCUMENT_KEY if mapping.key == "documentKey" else Style.KEY
