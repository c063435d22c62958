"""What the settings of every transform have in common."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from mongezium.registry.transforms.predicates import Predicate, TopicNameMatches
from mongezium.registry.values import Settings

# What a transform may do to a record. `drop` is to leave a record out, `value` includes making a tombstone of it.
Effect = Literal["key", "value", "topic", "drop"]


class TransformSettings(Settings):
    """A subclass narrows `type` to a `Literal` of its names, and has a field for each of the Java class's options.

    A field's alias is the option's name in Kafka Connect. It takes the text that Connect takes, such as a list with
    commas, and also the value as YAML or JSON would have it.
    """

    # The Java package, which may stand before `type`.
    PACKAGE: ClassVar[str] = "org.apache.kafka.connect.transforms"

    type: str
    predicate: Annotated[Predicate | None, Field(description="Apply it only to records that meet this.")] = None
    negate: bool = False
    """Apply it only to records that do not meet the predicate."""

    @property
    def effects(self) -> frozenset[Effect]:
        """By default, that of a `$Key` or `$Value` transform. Headers and timestamps do not count."""
        return frozenset({"key"} if self.type.endswith("$Key") else {"value"} if self.type.endswith("$Value") else ())

    def route(self, topic: str) -> str | None:
        """For one with the effect `topic`: where it sends all of this topic's records. None if each has its own."""
        return None

    def applies_to(self, topic: str) -> bool | None:
        """Whether it applies to this topic's records. None if that depends on the record."""
        if self.predicate is None:
            return True
        return self.predicate.matches(topic) != self.negate if isinstance(self.predicate, TopicNameMatches) else None

    @property
    def routes_each_record(self) -> bool:
        """Whether two records of one topic may leave it for different ones."""
        return "topic" in self.effects and (self.applies_to("topic") is None or self.route("topic") is None)
