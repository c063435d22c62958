"""How the values of headers become bytes."""

from collections.abc import Callable

from mongezium.records.base import Binding
from mongezium.records.data import DataError, Datum
from mongezium.records.java.text import connect_string
from mongezium.records.serialisers import converter_for
from mongezium.registry.formats.converters import ConverterSettings


def header_writer(settings: ConverterSettings | None, binding: Binding) -> Callable[[str, Datum], bytes | None]:
    """What makes bytes of a topic and a header's value. Without settings, that is SimpleHeaderConverter."""
    if settings is None:
        return lambda topic, datum: simple_header(datum)
    converter = converter_for(settings, "value", binding)

    def write(topic: str, datum: Datum) -> bytes | None:
        try:
            return converter.write(topic, datum)
        except DataError as error:
            raise DataError(f"in one of its headers, {error}") from None

    return write


def simple_header(datum: Datum) -> bytes | None:
    """As Kafka Connect's SimpleHeaderConverter."""
    if type(value := datum.value) is str:
        return value.encode("utf-8", "replace")
    return None if datum.is_null else connect_string(datum.schema, value).encode(errors="replace")
