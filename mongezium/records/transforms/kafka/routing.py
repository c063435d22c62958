"""The transforms that decide where a record goes, and whether it does."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, lru_cache

from mongezium.records.batch import Batch
from mongezium.records.data import DataError, Record
from mongezium.records.java.dates import DateFormat
from mongezium.records.transforms import Failures, Transform
from mongezium.registry.transforms import kafka


class Filter(Transform[kafka.Filter]):
    def apply(self, record: Record) -> None:
        return None


class RegexRouter(Transform[kafka.RegexRouter]):
    def apply(self, record: Record) -> Record:
        return record.with_topic(self._route(record.topic))

    def apply_all(self, batch: Batch, failures: Failures) -> Batch:
        return replace(batch, topics=list(map(self._route, batch.topics)))

    @cached_property
    def _route(self) -> Callable[[str], str]:
        return lru_cache(maxsize=1024)(self.settings.route)


class TimestampRouter(Transform[kafka.TimestampRouter]):
    def apply(self, record: Record) -> Record:
        if record.timestamp is None:
            raise DataError("it has no timestamp, which only an earlier transform can give it")
        topic = self.settings.topic_format.replace("${topic}", record.topic)
        return record.with_topic(topic.replace("${timestamp}", self._format.format(record.timestamp)))

    @cached_property
    def _format(self) -> DateFormat:
        return DateFormat(self.settings.timestamp_format)
