"""The settings of Apache Kafka's own transforms."""

from typing import Literal

from mongezium.registry.transforms.base import Effect, TransformSettings


class Filter(TransformSettings):
    """Leaves out the records that meet the predicate."""

    type: Literal["Filter"]

    @property
    def effects(self) -> frozenset[Effect]:
        return frozenset({"drop"})


MODELS: tuple[type[TransformSettings], ...] = (Filter,)
