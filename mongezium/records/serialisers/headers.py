"""Kafka Connect's SimpleHeaderConverter."""

from collections.abc import Callable

from mongezium.records.base import Binding
from mongezium.records.data import Datum
from mongezium.records.serialisers import converter_for
from mongezium.registry.formats.converters import ConverterSettings


def header_writer(settings: ConverterSettings | None, binding: Binding) -> Callable[[str, Datum], bytes | None]:
    """What makes bytes of a topic and a header's value. Without settings, that is SimpleHeaderConverter."""
    if settings is None:
        return lambda topic, datum: simple_header(datum)
    return converter_for(settings, "value", binding).write


def simple_header(datum: Datum) -> bytes | None:
    return None if datum.is_null else str(datum.value).encode()
