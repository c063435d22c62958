"""The connector's schemas in Kafka Connect's data model: its defaults, and those that a user writes in Avro."""

from dataclasses import replace
from typing import Any

from mongezium.records.data import OPTIONAL_STRING, STRING, Schema, Type
from mongezium.registry.formats.output_schema import AvroType, resolved
from mongezium.registry.formats.versions import is_before

_TYPES: dict[str, Type] = {"int": "int32", "long": "int64", "float": "float32", "double": "float64"}
_TYPES |= {"string": "string", "bytes": "bytes", "boolean": "boolean"}
_TYPES |= {"array": "array", "map": "map", "record": "struct"}


def _struct(name: str, fields: dict[str, Schema | None], *, optional: bool = True) -> Schema:
    return Schema("struct", optional, name, fields=tuple((field, each) for field, each in fields.items() if each))


KEY_SCHEMA = _struct("keySchema", {"_id": STRING}, optional=False)


def value_schema(version: str | None) -> Schema:
    """With no version, that of 1.15 to 2.1."""
    text, number = OPTIONAL_STRING, Schema("int64", optional=True)
    changes: dict[str, Schema | None] = {"updatedFields": text, "removedFields": Schema("array", True, items=STRING)}
    if not is_before(version, 1, 15):
        truncated = _struct("truncatedArray", {"field": STRING, "newSize": Schema("int32")}, optional=False)
        changes |= {"truncatedArrays": Schema("array", True, items=truncated), "disambiguatedPaths": text}
    members = {
        "_id": STRING,
        "operationType": text,
        "fullDocumentBeforeChange": None if is_before(version, 1, 9) else text,
        "fullDocument": text,
        **{name: _struct(name, {"db": STRING, "coll": text}) for name in ("ns", "to")},
        "documentKey": text,
        "updateDescription": _struct("updateDescription", changes),
        "clusterTime": text,
        "wallTime": number if version and not is_before(version, 2, 2) else None,
        "txnNumber": number,
        "lsid": _struct("lsid", {"id": STRING, "uid": STRING}),
    }
    return _struct("ChangeStream", members, optional=False)


def given_schema(avro: dict[str, Any], version: str | None) -> Schema:
    return _schema(resolved(avro), short_names=is_before(version, 1, 7))


def _schema(avro: AvroType, short_names: bool) -> Schema:
    made = Schema(
        _TYPES[avro.kind],
        avro.optional,
        avro.name.rpartition(".")[2] if avro.name and short_names else avro.name,
        default=avro.default,
        fields=tuple((name, _schema(each, short_names)) for name, each in avro.fields),
        items=_schema(avro.items, short_names) if avro.items else None,
    )
    return replace(made, keys=STRING) if avro.kind == "map" else made
