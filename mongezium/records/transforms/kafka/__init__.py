"""Apache Kafka's own transforms."""

from mongezium.records.data import Record
from mongezium.records.transforms import Transform
from mongezium.registry.transforms import kafka


class Filter(Transform[kafka.Filter]):
    def apply(self, record: Record) -> None:
        return None
