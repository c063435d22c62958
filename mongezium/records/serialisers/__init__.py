"""How records become bytes: Kafka Connect's converters, and the Avro forms of the formats."""

from abc import ABC, abstractmethod
from pkgutil import resolve_name

from mongezium.records.base import Binding
from mongezium.records.batch import Column
from mongezium.records.data import Datum
from mongezium.registry.formats.converters import ConverterSettings, Role

_CONVERTERS = {
    "json": "json_converter:JsonConverter",
    "string": "plain:StringConverter",
    "bytes": "plain:BytesConverter",
    "avro": "avro.converter:AvroConverter",
}


class Converter(ABC):
    def __init__(self, settings: ConverterSettings, role: Role, binding: Binding) -> None:
        self.settings = settings
        self.role = role
        self.binding = binding
        # Set where the bytes are only compared with a topic's. Nothing is then stored anywhere.
        self.comparing = False

    @abstractmethod
    def write(self, topic: str, datum: Datum) -> bytes | None:
        """Raises `DataError`, or the `Fault` of a Schema Registry that it has to ask."""

    def write_column(self, column: Column) -> list[bytes | None]:
        """What `write` gives for each, where that is quick to tell. None leaves a datum to `write`."""
        return [None] * len(column.schemas)

    @abstractmethod
    def read(self, written: bytes) -> Datum:
        """As much as the bytes tell: text from StringConverter, and no schema from bare JSON. Raises ValueError."""


def converter_for(settings: ConverterSettings, role: Role, binding: Binding) -> Converter:
    made: Converter = resolve_name(f"{__name__}.{_CONVERTERS[settings.type]}")(settings, role, binding)
    return made
