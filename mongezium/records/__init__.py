"""Pure functions from raw BSON change events to the key and value bytes of records."""

from pkgutil import resolve_name

from mongezium.records.base import Binding, Change, Encoded, Format, key_style
from mongezium.registry.transforms.debezium import ExtractNewDocumentState

__all__ = ["Binding", "Change", "Encoded", "Format", "format_for", "json_format", "key_style", "template_format"]

# By name, so that a worker imports only the formats that it uses.
_FORMATS = {
    "mongezium": "envelope:Envelope",
    "debezium": "debezium.format:Debezium",
    "change_stream": "change_stream.format:ChangeStream",
    "full_document": "full_document.format:FullDocument",
}


def format_for(binding: Binding) -> Format:
    """What makes a mapping's records. Only one with transforms or converters builds them as objects first."""
    mapping = binding.mapping
    chain = "formats.debezium.unwrap.chain:UnwrappingChain" if _unwraps_first(binding) else "chain:Chain"
    made = _made(chain, binding) if mapping.converted else template_format(binding)
    return _made("formats.renames:Renames", made, binding) if mapping.fields and mapping.fields.rename else made


def template_format(binding: Binding) -> Format:
    """The mapping's envelope in its encoding, made by filling byte templates from the events."""
    mapping = binding.mapping
    made = _made("serialisers.avro:avro_format", binding) if mapping.encoding == "avro" else json_format(binding)
    if mapping.debezium.unwrap:
        made = _made("formats.debezium.unwrap.transform:Unwrap", made, binding)
    return _made("formats.tombstones:Tombstones", made, binding) if mapping.tombstone else made


def json_format(binding: Binding) -> Format:
    return _made(f"formats.{_FORMATS[binding.mapping.format]}", binding)


def _unwraps_first(binding: Binding) -> bool:
    mapping = binding.mapping
    by_transform = mapping.chain and isinstance(mapping.chain[0], ExtractNewDocumentState)
    return mapping.format == "debezium" and bool(mapping.debezium.unwrap or by_transform)


def _made(name: str, *arguments: object) -> Format:
    made: Format = resolve_name(f"{__name__}.{name}")(*arguments)
    return made
