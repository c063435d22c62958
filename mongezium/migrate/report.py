"""What a comparison with the old connector's records has found."""

from typing import Any, Literal

from pydantic import BaseModel, Field

Aspect = Literal["topic", "key", "partition", "value", "schema", "headers"]


class Difference(BaseModel):
    aspect: Aspect
    text: str
    records: int = 1

    @property
    def moves_keys(self) -> bool:
        return self.aspect in ("topic", "key", "partition")


class TopicReport(BaseModel):
    topic: str
    sampled: int
    """How many of the old connector's records were looked at."""
    keys: int = 0
    """Of those, how many were made again with the same key, for the same partition."""
    values: int = 0
    """And how many were made again with a value of the same shape and schema."""
    differences: list[Difference] = Field(default_factory=list)
    unproven: list[str] = Field(default_factory=list)


class Report(BaseModel):
    learned: dict[str, str | None] = Field(default_factory=dict)
    """The properties that the topics' records imply. None removes one that had no effect."""
    topics: list[TopicReport] = Field(default_factory=list)
    unproven: list[str] = Field(default_factory=list)
    warnings: list[str] = Field(default_factory=list)
    partition: dict[str, Any] | None = None
    """The connector's partition in the offsets API."""
    start: dict[str, Any] | None = None
    """For a connector that takes no snapshot and has no offset yet: one for the moment of this comparison."""

    @property
    def moves(self) -> list[tuple[str, Difference]]:
        return [(topic.topic, each) for topic in self.topics for each in topic.differences if each.moves_keys]

    @property
    def has_records(self) -> bool:
        return any(topic.sampled for topic in self.topics)

    @property
    def proves_nothing(self) -> bool:
        return self.has_records and not any(topic.keys for topic in self.topics)
