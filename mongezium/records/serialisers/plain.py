"""Kafka Connect's StringConverter and ByteArrayConverter."""

from mongezium.records.data import OPTIONAL_STRING, DataError, Datum, Schema
from mongezium.records.serialisers import Converter


class StringConverter(Converter):
    def write(self, topic: str, datum: Datum) -> bytes | None:
        return None if datum.is_null else str(datum.value).encode()

    def read(self, written: bytes) -> Datum:
        return Datum(OPTIONAL_STRING, written.decode())


class BytesConverter(Converter):
    def write(self, topic: str, datum: Datum) -> bytes | None:
        if not isinstance(value := datum.value, bytes | None):
            raise DataError(f"its {self.role} is not binary data")
        return value

    def read(self, written: bytes) -> Datum:
        return Datum(Schema("bytes", optional=True), written)
