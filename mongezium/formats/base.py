"""What every format takes and gives."""

from dataclasses import dataclass, field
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


class Format(Protocol):
    def encode(self, events: list[bytes]) -> Encoded:
        """The records for raw change events of one collection. ValueError if any event is malformed."""

    def document_key(self, key: bytes) -> bytes:
        """The raw BSON document key behind a record key. ValueError if this format did not write it."""
