"""The fields of Debezium's envelope that are put beside a document's own, or into headers."""

import json
from dataclasses import replace
from functools import lru_cache

from mongezium.records.data import Datum, Schema
from mongezium.records.formats.debezium.schemas import as_jackson
from mongezium.records.formats.debezium.unwrap.values import Fields, Misfit
from mongezium.registry.formats.versions import is_before
from mongezium.registry.transforms.debezium import Reference


def referenced(envelope: Datum, reference: Reference, version: str | None) -> Datum | None:
    """None if the envelope has no such field. One that its struct lacks is looked for at the top."""
    assert envelope.schema
    schema, fields = envelope.schema, envelope.value
    if (parent := schema.by_name.get(reference.parent or "")) and reference.field in parent.by_name:
        schema, fields = parent, fields.get(reference.parent) or {}
    if not (found := schema.by_name.get(reference.field)):
        return None
    value = fields.get(reference.field)
    # Only `snapshot` has a default, which stands for null and which releases since 2.5 do not fill in.
    if value in (None, found.default):
        value = found.default if is_before(version, 2, 5) else None
    return Datum(_optional(found) if reference.optional else found, value)


def added_fields(envelope: Datum, wanted: list[tuple[str, Reference]], version: str | None) -> dict[str, Datum]:
    added = {}
    for name, reference in wanted:
        if (datum := referenced(envelope, reference, version)) is None:
            raise Misfit("is not in Debezium's envelope", "Take it out of the fields to add.", (reference.field,))
        added[name] = datum
    return added


def with_added(payload: str, fields: Fields, added: dict[str, Datum]) -> str:
    """`payload` is the JSON of `fields`."""
    if not added:
        return payload
    if taken := added.keys() & fields.keys():
        raise Misfit("has the name of one of `addFields`", "Choose another `addFieldsPrefix`.", (min(taken),))
    members = compact({name: datum.value for name, datum in added.items()})
    return f"{payload[:-1]}{',' if fields else ''}{members[1:]}"


def compact(node: object) -> str:
    return as_jackson(json.dumps(node, ensure_ascii=False, separators=(",", ":")).encode()).decode()


@lru_cache(maxsize=256)
def _optional(schema: Schema) -> Schema:
    return replace(schema, optional=True, default=None)
