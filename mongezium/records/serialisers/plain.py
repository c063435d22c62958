"""Kafka Connect's StringConverter and ByteArrayConverter."""

from codecs import BOM_UTF16_BE

from mongezium.records.base import Binding
from mongezium.records.batch import Column
from mongezium.records.data import OPTIONAL_STRING, DataError, Datum, Schema
from mongezium.records.java.text import to_string
from mongezium.records.java.values import in_words
from mongezium.records.serialisers import Converter, converter_for
from mongezium.registry.formats.converters import ConverterSettings, Role


class StringConverter(Converter):
    def write(self, topic: str, datum: Datum) -> bytes | None:
        if datum.is_null:
            return None
        text = value if type(value := datum.value) is str else to_string(datum.schema, value)
        if self.settings.encoding == "UTF-16":
            # Java's is big-endian on every machine.
            return BOM_UTF16_BE + text.encode("utf-16-be", "replace") if text else b""
        return text.encode(self.settings.encoding, "replace")

    def write_column(self, column: Column) -> list[bytes | None]:
        if (encoding := self.settings.encoding) == "UTF-16":
            return super().write_column(column)
        return [each.encode(encoding, "replace") if type(each) is str else None for each in column.given]

    def read(self, written: bytes) -> Datum:
        return Datum(OPTIONAL_STRING, written.decode(self.settings.encoding))


class BytesConverter(Converter):
    """With a delegate, it is Debezium's BinaryDataConverter."""

    def __init__(self, settings: ConverterSettings, role: Role, binding: Binding) -> None:
        super().__init__(settings, role, binding)
        self._delegate = settings.delegate and converter_for(settings.delegate, role, binding)

    def write(self, topic: str, datum: Datum) -> bytes | None:
        schema = datum.schema
        if (schema is None or schema.type == "bytes") and isinstance(value := datum.value, bytes | None):
            return value
        if not self._delegate:
            found = f"has a schema of type {schema.type}" if schema and datum.is_null else None
            raise DataError(f"the {self.role} {found or 'is ' + in_words(schema, datum.value)}, not binary data")
        self._delegate.comparing = self.comparing
        return self._delegate.write(topic, datum)

    def read(self, written: bytes) -> Datum:
        return Datum(Schema("bytes", optional=True), written)
