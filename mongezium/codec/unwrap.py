"""Debezium's `ExtractNewDocumentState`, and Avro's bytes for what it gives, by the native encoder.

Both decline what is out of the ordinary, and the Python encoder declines everything. Their twins, which take the rest,
are `records/formats/debezium/unwrap/documents.py` and `records/serialisers/avro/connect_value.py`.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from mongezium.codec import transcode


class Plan(NamedTuple):
    # Whether a delete may use the old document, and an update the new one.
    before: bool
    after: bool
    # Whether an array is written as a document.
    indexed: bool
    # None leaves subdocuments as they are.
    delimiter: str | None
    # The field that says whether a record is a delete. With None, a delete has no value.
    deleted_field: str | None
    rewrite_with_id: bool
    adjustment: str
    # These five tell the releases of Debezium apart. `older` is before 3.2.
    keeps_leading_digit: bool
    older: bool
    deletes_have_documents: bool
    patches_documents: bool
    cuts_keys: bool
    # Whether keys are as StringConverter writes them.
    key_string: bool = False
    key_schemas: bool = False
    # None where the values' schemas are not wanted.
    schema_name: str | None = None
    # The fields that follow the document's own, and their schemas as JsonConverter writes them.
    added_names: Sequence[str] = ()
    added_schemas: Sequence[str] = ()


class Unwrapped(NamedTuple):
    """Payloads and schemas as JsonConverter writes them, one for each event. Equal schemas are one object."""

    # None for an event that is declined.
    keys: list[bytes | None]
    key_schemas: list[bytes | None]
    values: list[bytes | None]
    value_schemas: list[bytes | None]
    # How many of the values lacked an image.
    incomplete: int


def unwrapper(plan: Plan) -> Callable[[list[bytes], list[bytes]], Unwrapped] | None:
    """It takes raw change events, and for each the JSON members to add to its value, or an empty list."""
    if transcode.ENCODER != "native":
        return None
    from mongezium.codec._native import UnwrapPlan

    made = UnwrapPlan(plan)
    return lambda events, added: Unwrapped(*made.unwrap(events, added))


class Layout(NamedTuple):
    """One of Kafka Connect's schemas, as far as it decides Avro's bytes."""

    type: str
    # The union's branch for a value, unless the value is required.
    present: int | None
    # The branch for null, unless null is an error or stands for a default.
    null: int | None
    # A struct's fields, each named as in JSON with the colon, or an array's items.
    members: Sequence[tuple[bytes, "Layout"]] = ()


class JsonToAvro(Protocol):
    """None declines a payload."""

    def write(self, payload: bytes) -> bytes | None: ...

    def write_all(self, payloads: list[bytes]) -> list[bytes | None]: ...


def json_to_avro(layout: Layout, prefix: bytes) -> JsonToAvro | None:
    """None for a schema that is left to Python, such as one with a map or a float32."""
    if transcode.ENCODER != "native":
        return None
    from mongezium.codec import _native

    try:
        made: JsonToAvro = _native.JsonToAvro(layout, prefix)
    except ValueError:
        return None
    return made
