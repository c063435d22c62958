"""Writes batches of documents by a schema. The native code is `native/src/typed/`.

A plan gives None for a document that does not fit, is malformed, or is of a rare kind. The caller then writes it in
Python, which also says what is wrong. That general way is the native one's oracle, and without the native encoder
there are no plans, so it writes every document.
"""

from collections.abc import Sequence
from typing import Any, Protocol

from mongezium.codec import rawbson
from mongezium.codec.style import Style
from mongezium.codec.transcode import ENCODER

if ENCODER == "native":
    from mongezium.codec import _native

Node = tuple[str, Any]
"""A type of a user's Avro schema: its name, and what describes it further.

`array` and `map` have the index of the node that they hold, and `union` a list of such. `record` has a list of fields:
the name in MongoDB, the node's index, the bytes that stand for a missing value if it may be missing, and whether null
is refused. `avro/scalars.py` makes the others.
"""

Described = tuple[str, bool, Any]
"""A schema of Kafka Connect's: its type, whether it is optional, and what describes it further.

`array` and `map` have the schema that they hold, and `decimal` its scale. `struct` has a list of fields: the name, the
schema, and the JSON that stands for a missing value if it may be missing.
"""

# A plan cannot hold this schema: it is too deep, or has a number or a name that Rust's types do not take.
_BEYOND_A_PLAN = (ValueError, TypeError, OverflowError)


class AvroPlan(Protocol):
    def write(self, events: list[bytes], member: str) -> list[bytes | None]:
        """The document that each event has under this name, in Avro."""


class StructPlan(Protocol):
    """For `write_structs`."""


def avro_plan(nodes: list[Node]) -> AvroPlan | None:
    """The first node is the document's."""
    try:
        return _native.AvroPlan(nodes) if ENCODER == "native" else None
    except _BEYOND_A_PLAN:
        return None


def struct_plan(schema: Described, style: Style, *, old_exponents: bool) -> StructPlan | None:
    """`style` spells what becomes a string. With `old_exponents`, a document is declined if that has `E+` in it."""
    try:
        return _native.StructPlan(schema, style, old_exponents) if ENCODER == "native" else None
    except _BEYOND_A_PLAN:
        return None


def write_structs(documents: list[bytes], plans: Sequence[StructPlan | None]) -> list[bytes | None]:
    """Each document by its own plan, as JsonConverter's payload."""
    return _native.write_structs(documents, plans) if ENCODER == "native" else [None] * len(documents)


def inferred_shapes(documents: list[bytes], *, merges: bool) -> list[bytes | None]:
    """Documents of one shape have one inferred schema. `merges` gives an array's differing elements a merged one."""
    return _native.inferred_shapes(documents, merges) if ENCODER == "native" else [None] * len(documents)


def assembled(names: Sequence[str], rows: Sequence[Sequence[bytes | None]]) -> list[bytes]:
    """A document of each row of RAW values. A value that is None or empty is left out, with its name."""
    documents: list[bytes] = (_native.assembled if ENCODER == "native" else assembled_in_python)(names, rows)
    return documents


def assembled_in_python(names: Sequence[str], rows: Sequence[Sequence[bytes | None]]) -> list[bytes]:
    return [rawbson.document({name: value for name, value in zip(names, row, strict=True) if value}) for row in rows]
