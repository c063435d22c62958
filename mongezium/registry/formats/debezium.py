"""The options of `format: debezium`, with its `unwrap`."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, model_validator

from mongezium.registry import names
from mongezium.registry.formats.versions import Version
from mongezium.registry.problems import quoted, suggestion
from mongezium.registry.values import Scalar, Settings, Text, reject

DELETED = "__deleted"

Adjustment = Literal["none", "avro", "avro_unicode"]

_OF_ENVELOPE = ("op", "ts_ms")
_OF_SOURCE = ("version", "connector", "name", "snapshot", "db", "sequence", "collection", "ord", "lsid", "txnNumber")
_TIMES = ("ts_ms", "ts_us", "ts_ns", "wallTime")
# Each way to name a field, and its path in the envelope.
_PATHS = {
    **{name: name for name in _OF_ENVELOPE},
    **{name: f"source.{name}" for name in (*_OF_SOURCE, "wallTime")},
    **{f"source.{name}": f"source.{name}" for name in (*_OF_SOURCE, *_TIMES)},
}


def _checked_field(entry: str) -> str:
    field, colon, name = entry.partition(":")
    if field not in _PATHS:
        raise ValueError(f"The field {quoted(field)} cannot be added. {suggestion(field, _PATHS, 'fields')}")
    if colon and (not name or ":" in name):
        raise ValueError(f"{quoted(entry)} does not give one new name. Write `field` or `field:name`.")
    return entry


class Unwrap(Settings):
    """Write the document alone, as Debezium's `ExtractNewDocumentState` does."""

    array_encoding: Literal["array", "document"] = "array"
    """`document` writes an array as `{"_0": ..., "_1": ...}`, so its elements may differ in type."""
    flatten: bool = False
    """Bring the fields of subdocuments to the top level."""
    delimiter: Scalar = "_"
    """What joins the names of a flattened field."""
    rewrite_deletes: bool = False
    """Give a delete a record of its own, and every record the field `__deleted`."""
    rewrite_with_id: bool = False
    """Add `_id` to a rewritten delete that has no document."""
    add_fields: tuple[Annotated[Text, AfterValidator(_checked_field)], ...] = ()
    """Fields of the envelope to add, such as `op`, `source.ts_ms` or `collection:origin`."""
    add_fields_prefix: Scalar = "__"
    """What their names start with."""

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        added = [*map(self._added_name, self.add_fields), *([DELETED] if self.rewrite_deletes else [])]
        repeated = {name for name in added if added.count(name) > 1}
        reject((("addFields",), f"Two fields would be called {quoted(name)}. Rename one.") for name in repeated)
        return self

    @property
    def added(self) -> dict[str, str]:
        """The name of each added field, and its path in the envelope."""
        return {self._added_name(entry): _PATHS[entry.partition(":")[0]] for entry in self.add_fields}

    def _added_name(self, entry: str) -> str:
        field, _, name = entry.partition(":")
        return self.add_fields_prefix + (name or field.replace(".", "_"))


class DebeziumOptions(Settings):
    """How Debezium was set up."""

    server_name: Text | None = None
    """Its `topic.prefix`. By default, what comes before `.db.collection` in the topic, else the mapping's name."""
    topic_delimiter: Text = "."
    """Its `topic.delimiter`, which is part of the schemas' names."""
    key_string: bool = False
    """Write keys as StringConverter does: `Struct{id=42}`."""
    key_schema: bool = False
    """Wrap keys in JsonConverter's `schema` and `payload`."""
    value_schema: bool = False
    """The same for values."""
    before: bool = True
    """Whether updates and deletes carry the document as it was."""
    after: bool = True
    """Whether updates carry the whole document."""
    unwrap: Unwrap | None = None
    version: Version | None = None
    """The release of Debezium whose records to write, such as `2.5`. By default, the newest."""
    transaction_topic: Annotated[Text, AfterValidator(names.checked_name)] | None = None
    """Where a record goes as each transaction begins and ends. Its changes then say their place in it."""
    context_headers: bool = False
    """Its `extended.headers.enabled`: write the `__debezium.context.*` headers."""
    schema_name_adjustment: Adjustment = "none"
    """Its `schema.name.adjustment.mode`."""

    @property
    def converted(self) -> bool:
        """Whether these options need Kafka Connect's data model, as `transforms` do."""
        return self.transaction_topic is not None or self.context_headers

    @model_validator(mode="after")
    def _check_key(self) -> Self:
        if self.key_string and self.key_schema:
            reject([(("keySchema",), "JsonConverter's wrapper has no place in a string. Remove it, or `keyString`.")])
        return self
