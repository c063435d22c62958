"""Pure functions from raw BSON change events to the key and value bytes of records."""

from pkgutil import resolve_name

from mongezium.records.base import Binding, Change, Encoded, Format, key_style
from mongezium.records.transforms import transforms_of

__all__ = ["Binding", "Change", "Encoded", "Format", "format_for", "json_format", "key_style"]

# By name, so that a worker imports only the formats that it uses.
_FORMATS = {
    "mongezium": "envelope:Envelope",
    "debezium": "debezium.format:Debezium",
    "change_stream": "change_stream.format:ChangeStream",
    "full_document": "full_document.format:FullDocument",
}


def format_for(binding: Binding) -> Format:
    """The mapping's envelope in its encoding, with each of its transforms around that.

    An envelope is never built as an object: a format, or a serialiser for it, fills byte templates from the events.
    """
    avro = binding.mapping.encoding == "avro"
    step = _made("serialisers.avro:avro_format", binding) if avro else json_format(binding)
    for transform in transforms_of(binding.mapping):
        step = _made(f"transforms.{transform}", step, binding)
    return step


def json_format(binding: Binding) -> Format:
    return _made(f"formats.{_FORMATS[binding.mapping.format]}", binding)


def _made(name: str, *arguments: object) -> Format:
    made: Format = resolve_name(f"{__name__}.{name}")(*arguments)
    return made
