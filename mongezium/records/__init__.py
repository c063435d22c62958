"""Pure functions from raw BSON change events to the key and value bytes of records."""

from pkgutil import resolve_name

from mongezium.records.base import Binding, Change, Encoded, Format, key_style

__all__ = ["Binding", "Change", "Encoded", "Format", "format_for", "json_format", "key_style"]

# By name, so that a worker imports only the formats that it uses.
_FORMATS = {
    "mongezium": "formats.envelope:Envelope",
    "debezium": "formats.debezium.format:Debezium",
    "change_stream": "formats.change_stream.format:ChangeStream",
    "full_document": "formats.full_document.format:FullDocument",
}


def format_for(binding: Binding) -> Format:
    """The format and encoding that the mapping asks for."""
    return (
        _made("serialisers.avro:avro_format", binding) if binding.mapping.encoding == "avro" else json_format(binding)
    )


def json_format(binding: Binding) -> Format:
    mapping = binding.mapping
    return _made(
        "transforms.unwrap.transform:Unwrapped" if mapping.debezium.unwrap else _FORMATS[mapping.format], binding
    )


def _made(name: str, binding: Binding) -> Format:
    made: Format = resolve_name(f"{__name__}.{name}")(binding)
    return made
