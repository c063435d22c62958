"""Kafka Connect's predicates."""

from functools import cached_property
from typing import Annotated, Literal

from pydantic import AfterValidator, PlainValidator, SerializeAsAny

from mongezium.registry import expressions, java_regex
from mongezium.registry.transforms.lookup import by_type, validator
from mongezium.registry.transforms.spelling import Filled, Trimmed
from mongezium.registry.values import Settings

PACKAGE = "org.apache.kafka.connect.transforms.predicates"


def _checked(pattern: str) -> str:
    java_regex.pattern(pattern)
    return pattern


JavaPattern = Annotated[Trimmed, AfterValidator(_checked)]


class TopicNameMatches(Settings):
    type: Literal["TopicNameMatches"]
    pattern: JavaPattern
    """A Java regular expression for the whole of the topic's name."""

    def matches(self, topic: str) -> bool:
        return bool(expressions.fullmatch(self._translated, topic))

    @cached_property
    def _translated(self) -> str:
        return java_regex.pattern(self.pattern)


class HasHeaderKey(Settings):
    type: Literal["HasHeaderKey"]
    name: Filled


class RecordIsTombstone(Settings):
    type: Literal["RecordIsTombstone"]


_Any = TopicNameMatches | HasHeaderKey | RecordIsTombstone
PREDICATES = by_type((each, PACKAGE) for each in (TopicNameMatches, HasHeaderKey, RecordIsTombstone))
Predicate = Annotated[SerializeAsAny[_Any], PlainValidator(validator(PREDICATES, "predicate"), _Any)]
