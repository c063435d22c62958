"""What `extract` can make of a value. `native/src/extract.rs` has the same numbers."""

from enum import IntEnum


class Style(IntEnum):
    TEXT = 0
    """A string as str; None for any other type."""
    INT = 1
    """An int32, int64, bool, date (ms) or timestamp (one u64) as int; None for any other type."""
    TYPE = 2
    """The type byte, without looking inside the value."""
    RAW = 3
    """The type byte followed by the value's bytes."""
    RELAXED = 4
    """Relaxed Extended JSON. In this style and the next two, a BSON null gives None."""
    CANONICAL = 5
    PLAIN = 6
    KEY = 7
    """The record key of a document's `_id`; None if there is none."""
    DOCUMENT_KEY = 8
    """The record key of all a document's fields."""
    DAMAGED = 9
    """Whether an earlier JSON or key cell of the row met invalid UTF-8. Takes no path."""


Column = tuple[tuple[str, ...], Style]
