"""What the transforms of a key or a value have in common."""

from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from typing import Any, TypeVar

from mongezium.records.base import Binding
from mongezium.records.batch import Batch, Column
from mongezium.records.data import DataError, Datum, Record, Schema
from mongezium.records.java.maps import copy_capacity, hash_ordered
from mongezium.records.java.values import in_words
from mongezium.records.transforms import Failures, Transform
from mongezium.registry.problems import quoted
from mongezium.registry.transforms.base import TransformSettings
from mongezium.registry.transforms.kafka import ReadsFields

_Settings = TypeVar("_Settings", bound=TransformSettings)
Fields = dict[str, Any]


class PartTransform(Transform[_Settings]):
    """One that reads the key if its type ends in `$Key`, and otherwise the value."""

    def __init__(self, settings: _Settings, binding: Binding) -> None:
        super().__init__(settings, binding)
        self.role = "key" if settings.type.endswith("$Key") else "value"
        self.reads_defaults = settings.replace_null_with_default if isinstance(settings, ReadsFields) else True
        self.new_schema = lru_cache(maxsize=256)(self.change_schema)

    def apply(self, record: Record) -> Record:
        changed = self.change(self.part(record), record)
        return record.with_key(changed) if self.role == "key" else record.with_value(changed)

    def apply_all(self, batch: Batch, failures: Failures) -> Batch:
        changed = self.change_all(batch.keys if self.role == "key" else batch.values)
        if changed is None:
            return super().apply_all(batch, failures)
        return replace(batch, keys=changed) if self.role == "key" else replace(batch, values=changed)

    @abstractmethod
    def change(self, datum: Datum, record: Record) -> Datum: ...

    def change_all(self, column: Column) -> Column | None:
        """What `change` gives for each. None, if that is not quick to tell or may fail, leaves them all to it."""
        return None

    def change_schema(self, schema: Schema) -> Schema:
        """Call it as `new_schema`, which remembers the answers."""
        return schema

    def part(self, record: Record) -> Datum:
        return record.key if self.role == "key" else record.value

    def fields(self, datum: Datum) -> Fields:
        """Those of a map without a schema, or every one of a struct. The result is not to be changed."""
        schema, value = datum.schema, datum.value
        if not isinstance(value, dict) or (schema and schema.type != "struct"):
            found = "null, as in a tombstone" if value is None and self.role == "value" else in_words(schema, value)
            raise DataError(f"its {self.role} is {found}, and so has no fields")
        if schema is None:
            return value
        return {
            name: each.default if (given := value.get(name)) is None and self.reads_defaults else given
            for name, each in schema.fields
        }

    def field_schema(self, schema: Schema, name: str) -> Schema:
        if name not in schema.by_name:
            raise DataError(f"its {self.role} has no field {quoted(name)}")
        return schema.by_name[name]

    def place(self, field: str | None) -> str:
        return f"its {self.role}" if field is None else f"its {self.role}'s field {quoted(field)}"


def struct_schema(like: Schema | None, fields: Iterable[tuple[str, Schema]]) -> Schema:
    """A required struct, with the name, version, doc and parameters of another."""
    by_name = dict[str, Schema]()
    for name, schema in fields:
        if not name or name in by_name:
            raise DataError(f"it would have two fields named {quoted(name)}" if name else "a field would have no name")
        by_name[name] = schema
    like = like or Schema("struct")
    return Schema("struct", False, like.name, like.version, like.doc, like.parameters, fields=tuple(by_name.items()))


def struct(schema: Schema, fields: Fields) -> Datum:
    for name, value in fields.items():
        if value is None and not schema.by_name[name].optional:
            raise DataError(f"the field {quoted(name)} would be null, which its schema does not allow")
    return Datum(schema, fields)


def updated_map(original: Fields, changes: Fields) -> Datum:
    """As a HashMap that is copied and then changed."""
    return Datum(None, hash_ordered(original | changes, copy_capacity(len(original))))
