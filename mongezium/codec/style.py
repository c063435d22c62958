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
    JAVA_STRICT = 10
    """The Java driver's legacy mode, with bare NaN. In this style and all after it, a BSON null gives None."""
    JAVA_RELAXED = 11
    JAVA_EXTENDED = 12
    JAVA_SIMPLIFIED = 13
    """Relaxed, with ids, dates, decimals, symbols and binaries as strings."""
    DEBEZIUM_STRICT = 14
    """As JAVA_STRICT, without the space after a comma."""
    DEBEZIUM_RELAXED = 15
    JAVA_STRICT_QUOTED = 16
    """The text of JAVA_STRICT as one JSON string, and so on."""
    JAVA_RELAXED_QUOTED = 17
    JAVA_EXTENDED_QUOTED = 18
    JAVA_SIMPLIFIED_QUOTED = 19
    DEBEZIUM_STRICT_QUOTED = 20
    DEBEZIUM_RELAXED_QUOTED = 21


Column = tuple[tuple[str, ...], Style]
