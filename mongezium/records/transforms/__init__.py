"""Kafka Connect's transforms, with a folder for each family. Their settings are in `registry/transforms/`."""

from abc import ABC, abstractmethod
from pkgutil import resolve_name
from typing import Generic, TypeVar

from mongezium.records.base import Binding
from mongezium.records.batch import Batch
from mongezium.records.data import DataError, Record
from mongezium.registry.transforms.base import TransformSettings

_Settings = TypeVar("_Settings", bound=TransformSettings)
# By a record's place in its batch.
Failures = dict[int, DataError]


class Transform(ABC, Generic[_Settings]):
    """It keeps nothing from one record to the next but caches, since a batch may be encoded more than once."""

    def __init__(self, settings: _Settings, binding: Binding) -> None:
        self.settings = settings
        self.binding = binding

    @abstractmethod
    def apply(self, record: Record) -> Record | None:
        """None leaves the record out. Raises `DataError` where the Java class would throw."""

    def apply_all(self, batch: Batch, failures: Failures) -> Batch:
        """What `apply` returns, and in `failures` what it raises. A transform overrides this to work on columns."""
        results = []
        for place, record in batch.records():
            try:
                if result := self.apply(record):
                    results.append((place, result))
            except DataError as error:
                failures[place] = error
        return Batch.of(results)


def transform_for(settings: TransformSettings, binding: Binding) -> Transform[TransformSettings]:
    """Each family's package has a class of the same name as the settings' model."""
    family = "kafka" if settings.PACKAGE.startswith("org.apache.kafka") else "debezium"
    made: Transform[TransformSettings] = resolve_name(f"{__name__}.{family}:{type(settings).__name__}")(
        settings, binding
    )
    return made
