"""`encoding: avro`, in Confluent's wire format."""

from mongezium.formats.avro.binary import Schema
from mongezium.formats.avro.envelope import AvroEnvelope, envelope_schema
from mongezium.formats.avro.full_document import AvroFullDocument, flat_schema
from mongezium.formats.avro.typed import DocumentWriter, parsed
from mongezium.formats.base import Binding, Format


def avro_format(binding: Binding) -> Format:
    if binding.mapping.format == "debezium":
        from mongezium.formats.avro.debezium import AvroDebezium

        return AvroDebezium(binding)
    return AvroFullDocument(binding) if binding.mapping.format == "full_document" else AvroEnvelope(binding)


def check_schema(schema: Schema, format_: str) -> None:
    """ValueError, with cause and cure, unless this can be the `avro.schema` of that format."""
    DocumentWriter(schema)
    parsed(flat_schema(schema) if format_ == "full_document" else envelope_schema(schema))
