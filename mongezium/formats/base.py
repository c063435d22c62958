"""What every format takes and gives."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Protocol


@dataclass(slots=True)
class Encoded:
    """A batch of records. `keys`, `values`, `tokens` and `ops` have exactly one entry per event."""

    keys: list[bytes] = field(default_factory=list)
    values: list[bytes] = field(default_factory=list)
    tokens: list[bytes] = field(default_factory=list)
    """Each event's resume token, as Extended JSON."""
    ops: list[str] = field(default_factory=list)
    """`c`, `r`, `u` or `d`."""
    incomplete: int = 0
    """How many of the events lacked an image."""
    damaged: list[bytes] = field(default_factory=list)
    """The keys of the events that held invalid UTF-8."""

    def without(self, indexes: Collection[int]) -> "Encoded":
        if not indexes:
            return self
        kept = [index for index in range(len(self.keys)) if index not in indexes]
        keys, values, tokens = ([column[index] for index in kept] for column in (self.keys, self.values, self.tokens))
        return replace(self, keys=keys, values=values, tokens=tokens, ops=[self.ops[index] for index in kept])


class Format(Protocol):
    def encode(self, events: list[bytes]) -> Encoded:
        """The records for raw change events of one collection. ValueError if any event is malformed."""

    def document_key(self, key: bytes) -> bytes:
        """The raw BSON document key behind a record key. ValueError if this format did not write it."""

    def is_deletion(self, value: bytes) -> bool:
        """Whether a record with this value ends its key."""

    def document(self, value: bytes) -> object:
        """The document in a record, parsed, and the same whichever op carried it. ValueError if it has none."""
