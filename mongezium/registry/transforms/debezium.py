"""The settings of Debezium's transforms, but for its outbox router."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Annotated, ClassVar, Literal, NamedTuple, Self

from pydantic import AfterValidator, BeforeValidator, model_validator

from mongezium.registry import expressions, java_regex
from mongezium.registry.formats.debezium import Adjustment
from mongezium.registry.formats.versions import is_before
from mongezium.registry.problems import Finding, quoted
from mongezium.registry.transforms.base import Effect, TransformSettings
from mongezium.registry.transforms.predicates import JavaPattern
from mongezium.registry.values import Count, Scalar, reject

_TOP_LEVEL = ("op", "ts_ms", "ts_us", "ts_ns")
_PARENTS = dict.fromkeys(("id", "total_order", "data_collection_order"), "transaction") | {
    "updateDescription": "updateDescription"
}


class Releases(NamedTuple):
    first: tuple[int, ...] = ()
    # The first that is not among them.
    end: tuple[int, ...] = ()

    def include(self, version: str) -> bool:
        return not is_before(version, *self.first) and (not self.end or is_before(version, *self.end))


_READ_BY = {
    "operation_header": Releases(end=(2, 0)),
    "add_source_fields": Releases(end=(2, 0)),
    "sanitize_field_names": Releases(end=(2, 2)),
    "field_name_adjustment_mode": Releases(first=(2, 2)),
    "delete_handling_mode": Releases(end=(3, 2)),
    "drop_tombstones": Releases(end=(3, 2)),
    "delete_tombstone_handling_mode": Releases(first=(2, 5)),
    "delete_tombstone_handling_mode_rewrite_with_id": Releases(first=(2, 7)),
}


def _split(given: object) -> object:
    return [item for each in given.split(",") if (item := each.strip())] if isinstance(given, str) else given


WithCommas = BeforeValidator(_split, json_schema_input_type=str | list[str])


@lru_cache(maxsize=4096)
def replaced(regex: str, replacement: str, text: str) -> str | None:
    """As Debezium and Connect rewrite a name: it must match as a whole, and then the first match is replaced."""
    pattern = java_regex.pattern(regex)
    if not expressions.fullmatch(pattern, text) or not (first := expressions.search(pattern, text)):
        return None
    return text[: first.start()] + first.expand(java_regex.replacement(replacement, pattern)) + text[first.end() :]


def replacement_problems(key: str, regex: str, replacement: str) -> Iterator[Finding]:
    try:
        java_regex.replacement(replacement, java_regex.pattern(regex))
    except ValueError as error:
        yield (key,), str(error)


class Reference(NamedTuple):
    """An entry of `addFields` or `addHeaders`."""

    # The struct of the envelope that holds the field, if it is not at the top.
    parent: str | None
    field: str
    # Without the prefix.
    name: str
    # Whether its schema is made optional, as it is for all but `addSourceFields`.
    optional: bool = True

    @classmethod
    def of(cls, entry: str) -> "Reference":
        path, _, name = entry.partition(":")
        first, *more = path.split(".")
        if more:
            return cls(first, more[0], name or f"{first}_{more[0]}")
        return cls(None if first in _TOP_LEVEL else _PARENTS.get(first, "source"), first, name or first)


def _checked_reference(entry: str) -> str:
    if entry.count(":") > 1 or not Reference.of(entry).field:
        raise ValueError(f"{quoted(entry)} does not name one field. Write `field` or `field:name`.")
    return entry


_References = Annotated[tuple[Annotated[Scalar, AfterValidator(_checked_reference)], ...], WithCommas]
_AnyCase = BeforeValidator(lambda given: given.lower() if isinstance(given, str) else given)
_Mode = Literal["tombstone", "delete-to-tombstone", "drop", "rewrite", "rewrite-with-tombstone"]


class Deletes(NamedTuple):
    # What becomes of a delete's own record. `null` is to take its value away.
    record: Literal["drop", "null", "rewrite"]
    # Whether the connector's tombstone is passed on.
    tombstone: bool


class ExtractNewState(TransformSettings):
    """What the two transforms that take a change out of its envelope have in common."""

    delete_tombstone_handling_mode: Annotated[_Mode | None, _AnyCase] = None
    """What a delete leaves: a tombstone, nothing, a record with `__deleted`, or that record and a tombstone."""
    delete_handling_mode: Annotated[Literal["drop", "rewrite", "none"] | None, _AnyCase] = None
    """The older option for a delete's own record."""
    drop_tombstones: bool | None = None
    """The older option for its tombstone."""
    add_fields: _References = ()
    """Fields of the envelope to add to the value, such as `op`, `source.ts_ms` or `collection:origin`."""
    add_fields_prefix: Scalar = "__"
    add_headers: _References = ()
    """Fields of the envelope to add as headers."""
    add_headers_prefix: Scalar = "__"
    operation_header: bool = False
    """The older way to write `addHeaders: op`."""
    add_source_fields: _References = ()
    """The older way to add fields of `source`."""
    route_by_field: Scalar = ""
    """A field of the document whose text is the topic's name."""
    replace_null_with_default: bool = True

    @property
    def versioned(self) -> dict[str, Releases]:
        """The options that are set and that only some releases of Debezium read."""
        known = type(self).model_fields
        return {
            name: each
            for name, each in _READ_BY.items()
            if name in known and getattr(self, name) != known[name].default
        }

    def as_read_by(self, version: str | None) -> Self:
        """Where no release is named, every option counts."""
        unread = [name for name, releases in self.versioned.items() if version and not releases.include(version)]
        return self.model_copy(update={name: type(self).model_fields[name].default for name in unread})

    def deletes(self, version: str | None) -> Deletes:
        read = self.as_read_by(version)
        older = is_before(version, 3, 2) or (read.delete_handling_mode, read.drop_tombstones) != (None, None)
        match read.delete_tombstone_handling_mode:
            case None if older:
                old = read.delete_handling_mode or "drop"
                return Deletes("null" if old == "none" else old, read.drop_tombstones is False)
            case "drop" | "rewrite" as mode:
                return Deletes(mode, False)
            case "rewrite-with-tombstone":
                return Deletes("rewrite", True)
        return Deletes("null", False)

    @property
    def fields(self) -> list[tuple[str, Reference]]:
        """Each field to add, with its name."""
        older = [Reference("source", each, each, optional=False) for each in self.add_source_fields]
        return [(self.add_fields_prefix + each.name, each) for each in (*older, *map(Reference.of, self.add_fields))]

    @property
    def headers(self) -> list[tuple[str, Reference]]:
        if self.operation_header and not self.add_headers:
            return [("__op", Reference.of("op"))]
        return [(self.add_headers_prefix + each.name, each) for each in map(Reference.of, self.add_headers)]


class ExtractNewDocumentState(ExtractNewState):
    """Replaces Debezium's envelope with the document, and its key with the `_id` in its own type."""

    PACKAGE: ClassVar[str] = "io.debezium.connector.mongodb.transforms"

    type: Literal["ExtractNewDocumentState", "UnwrapFromMongoDbEnvelope"]
    array_encoding: Literal["array", "document"] = "array"
    """`document` writes an array as `{"_0": ..., "_1": ...}`, so its elements may differ in type."""
    flatten_struct: bool = False
    """Bring the fields of subdocuments to the top level."""
    flatten_struct_delimiter: Scalar = "_"
    delete_tombstone_handling_mode_rewrite_with_id: bool = False
    """Add `_id` to a rewritten delete that has no document."""
    field_name_adjustment_mode: Adjustment = "none"
    """How to write the characters of a field's name that Avro does not allow."""
    sanitize_field_names: bool = False
    """The older way to write `fieldNameAdjustmentMode: avro`."""

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        added = [name for name, _ in self.fields]
        repeated = {name for name in added if added.count(name) > 1}
        reject((("addFields",), f"Two fields would be called {quoted(name)}. Rename one.") for name in repeated)
        return self

    @property
    def effects(self) -> frozenset[Effect]:
        effects: frozenset[Effect] = frozenset({"key", "value", "drop"})
        return effects | {"topic"} if self.route_by_field else effects

    @property
    def adjustment(self) -> Adjustment:
        older = self.sanitize_field_names and self.field_name_adjustment_mode == "none"
        return "avro" if older else self.field_name_adjustment_mode


class ExtractNewRecordState(ExtractNewState):
    """Debezium's transform for tables. It cannot open MongoDB's envelope, and passes on any other value."""

    PACKAGE: ClassVar[str] = "io.debezium.transforms"

    type: Literal["ExtractNewRecordState", "UnwrapFromEnvelope"]
    drop_fields_header_name: Scalar = ""
    drop_fields_from_key: bool = False
    drop_fields_keep_schema_compatible: bool = True

    @property
    def effects(self) -> frozenset[Effect]:
        return frozenset({"value", "drop"})


class ByLogicalTableRouter(TransformSettings):
    """Sends several collections to one topic, and adds to each key the topic that it was meant for."""

    PACKAGE: ClassVar[str] = "io.debezium.transforms"

    type: Literal["ByLogicalTableRouter"]
    topic_regex: JavaPattern
    """A Java regular expression for the whole of the topic's name."""
    topic_replacement: Scalar
    """The new name. It may use the groups, as `$1`."""
    key_enforce_uniqueness: bool = True
    """Add a field to the key."""
    key_field_name: Scalar = "__dbz__physicalTableIdentifier"
    key_field_regex: JavaPattern = ""
    """With `keyFieldReplacement`, makes that field's value out of the old topic's name."""
    key_field_replacement: Scalar = ""
    schema_name_adjustment_mode: Adjustment = "none"
    logical_table_cache_size: Count = 16
    """It has no effect."""

    @model_validator(mode="after")
    def _check_replacements(self) -> Self:
        problems = list(replacement_problems("topicReplacement", self.topic_regex, self.topic_replacement))
        if self.key_field_regex and not self.key_field_replacement:
            problems.append((("keyFieldReplacement",), "The key field's expression needs a replacement. Add it."))
        elif self.key_field_regex:
            problems += replacement_problems("keyFieldReplacement", self.key_field_regex, self.key_field_replacement)
        reject(problems)
        return self

    @property
    def effects(self) -> frozenset[Effect]:
        return frozenset({"topic", "key"})

    def route(self, topic: str) -> str:
        return replaced(self.topic_regex, self.topic_replacement, topic) or topic


MODELS: tuple[type[TransformSettings], ...] = (ExtractNewDocumentState, ExtractNewRecordState, ByLogicalTableRouter)
