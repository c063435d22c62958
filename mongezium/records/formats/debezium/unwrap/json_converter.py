"""What JsonConverter writes for a Connect value: its payload and its schema.

All elements of an array share one schema. A *model* is the value that stands for it.
"""

from collections.abc import Sequence
from functools import lru_cache

from mongezium.records.formats.debezium.unwrap.values import (
    ARRAY,
    BLANK,
    DATE,
    INDEXED,
    NULL,
    REGEX,
    STRUCT,
    STRUCTS,
    Fields,
    Misfit,
    Value,
    text,
)

_DATE_SCHEMA = '"type":"int64","optional":true,"name":"org.apache.kafka.connect.data.Timestamp","version":1'
_AS_DOCUMENTS = "Set `arrayEncoding: document`, or give the array's elements one shape."
_quoted_name = lru_cache(maxsize=4096)(text)


class Writer:
    """It chooses models, and names schemas, as Debezium has done since 3.2."""

    def payload(self, value: Value, model: Value, in_array: bool = False) -> str:
        """Raises `Misfit` unless the value fits the model's schema."""
        kind, body = value
        if value is NULL:
            return "null"
        if kind != model[0]:
            raise _mixed()
        if body is BLANK:
            return "null"
        if kind in STRUCTS:
            return self._struct(body, model[1])
        if kind != ARRAY:
            return str(body)
        item = self._item_model(model[1])
        if not in_array and item != (ARRAY, []):
            # Debezium leaves out the empty arrays among an array's elements.
            body = [each for each in body if each[1] != []]
        return f"[{','.join([self.payload(each, item, True) for each in body])}]"

    def record_schema(self, fields: Fields, name: str | None, origins: dict[str, str], more: Sequence[str] = ()) -> str:
        """The schema of a key or a value. `origins` has the paths of flattened fields, and `more` further schemas."""
        schemas = [self._field_schema(field, model, name, origins.get(field, field)) for field, model in fields.items()]
        return f"{{{_listing([*schemas, *more], name, 'false')}}}"

    def _struct(self, fields: Fields, models: Fields) -> str:
        if fields is not models and not fields.keys() <= models.keys():
            name = next(name for name in fields if name not in models)
            raise Misfit("is in only some of the subdocuments inside an array", _AS_DOCUMENTS, (name,))
        members = []
        for name, model in models.items():
            value = fields.get(name, NULL)
            if type(body := value[1]) is not str or value[0] != model[0]:
                try:
                    body = self.payload(value, model)
                except Misfit as misfit:
                    raise misfit.inside(name) from None
            members.append(f"{_quoted_name(name)}:{body}")
        return f"{{{','.join(members)}}}"

    def _item_model(self, elements: list[Value]) -> Value:
        """The first array, else the documents merged, else the one type of the scalars."""
        kinds = {kind for kind, _ in elements}
        if ARRAY in kinds and (inner := next((each for each in elements if each[0] == ARRAY and each[1]), None)):
            return inner
        if STRUCT in kinds:
            return STRUCT, self._merged([body for kind, body in elements if kind == STRUCT])
        # A null counts as a string here, so it may stand only among strings.
        if len(kinds - {ARRAY}) > 1:
            raise _mixed()
        return next((each for each in elements if each[0] != ARRAY), elements[0] if elements else NULL)

    def _merged(self, documents: list[Fields]) -> Fields:
        """Each field in the order of its first appearance, with its last value as the model."""
        merged: Fields = {}
        for fields in documents:
            for name, value in fields.items():
                if merged.get(name, value)[0] != value[0] and not (value[0] == STRUCT and value[1]):
                    raise _mixed().inside(name)
                merged[name] = value
        return merged

    def _struct_schema(self, fields: Fields, name: str | None, parent: str | None = None) -> str:
        schemas = [self._field_schema(field, model, name, field, parent) for field, model in fields.items()]
        return _listing(schemas, name, "true")

    def _field_schema(self, field: str, model: Value, owner: str | None, path: str, parent: str | None = None) -> str:
        # Java prints a missing name as "null".
        name = f"{owner or 'null'}.{path}"
        return f'{{{self._schema(model, name, parent)},"field":{_quoted_name(field)}}}'

    def _schema(self, model: Value, name: str, parent: str | None = None) -> str:
        """`parent` is INDEXED for an element of such an array, and STRUCT for a field of that element."""
        kind, body = model
        if kind == STRUCT:
            named = name if body or parent else self._name_or_none(name)
            return self._struct_schema(body, named, STRUCT if parent == INDEXED else None)
        if kind == INDEXED:
            return self._struct_schema(body or {}, name, INDEXED)
        if kind == REGEX:
            return self._struct_schema(body, "io.debezium.mongodb.regex")
        if kind == ARRAY:
            return self._array_schema(body, name)
        return _DATE_SCHEMA if kind == DATE else f'"type":"{kind}","optional":true'

    def _array_schema(self, elements: list[Value], name: str | None) -> str:
        kind, body = item = self._item_model(elements)
        if kind == ARRAY:
            items = self._array_schema(body, self._name_or_none(name))
        else:
            items = self._struct_schema(body, name) if kind == STRUCT else self._schema(item, "")
        return f'"type":"array","items":{{{items}}},"optional":true'

    def _name_or_none(self, name: str | None) -> str | None:
        """For an empty subdocument, and for one in an array of arrays."""
        return None


class OlderWriter(Writer):
    """As Debezium did before 3.2."""

    def _merged(self, documents: list[Fields]) -> Fields:
        """A field's first value is its model, passing over empty ones. Later ones may be null."""
        merged: Fields = {}
        members = [member for fields in documents for member in fields.items()]
        for name, value in sorted(members, key=lambda member: member[1][1] in ({}, [])):
            if merged.setdefault(name, value) is NULL:
                merged[name] = value
        return merged

    def _name_or_none(self, name: str | None) -> str | None:
        return name


def schemaless(value: Value) -> str:
    """Its JSON, with no model to fit."""
    kind, body = value
    if kind in STRUCTS:
        return f"{{{','.join(f'{_quoted_name(name)}:{schemaless(each)}' for name, each in body.items())}}}"
    return f"[{','.join(map(schemaless, body))}]" if kind == ARRAY else str(body)


def _mixed() -> Misfit:
    return Misfit("has values of different types in one array (a null counts as a string)", _AS_DOCUMENTS)


def _listing(schemas: list[str], name: str | None, optional: str) -> str:
    named = f',"name":{_quoted_name(name)}' if name else ""
    return f'"type":"struct","fields":[{",".join(schemas)}],"optional":{optional}{named}'
