"""Kafka Connect's predicates."""

from typing import Annotated, Literal

from pydantic import AfterValidator, PlainValidator, SerializeAsAny

from mongezium.registry import expressions, java_regex
from mongezium.registry.transforms.lookup import by_type, validator
from mongezium.registry.values import Scalar, Settings

PACKAGE = "org.apache.kafka.connect.transforms.predicates"


def _checked(pattern: str) -> str:
    java_regex.pattern(pattern)
    return pattern


JavaPattern = Annotated[Scalar, AfterValidator(_checked)]


class TopicNameMatches(Settings):
    type: Literal["TopicNameMatches"]
    pattern: JavaPattern
    """A Java regular expression for the whole of the topic's name."""

    def matches(self, topic: str) -> bool:
        return bool(expressions.fullmatch(java_regex.pattern(self.pattern), topic))


class HasHeaderKey(Settings):
    type: Literal["HasHeaderKey"]
    name: Scalar


class RecordIsTombstone(Settings):
    type: Literal["RecordIsTombstone"]


_Any = TopicNameMatches | HasHeaderKey | RecordIsTombstone
PREDICATES = by_type((each, PACKAGE) for each in (TopicNameMatches, HasHeaderKey, RecordIsTombstone))
Predicate = Annotated[SerializeAsAny[_Any], PlainValidator(validator(PREDICATES, "predicate"), _Any)]
