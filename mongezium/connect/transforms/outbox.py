"""The properties of Debezium's `MongoEventRouter`."""

from typing import Any

from mongezium.connect.reading import Reader
from mongezium.connect.transforms.options import append, property_name, read_options
from mongezium.registry.formats.versions import is_before
from mongezium.registry.transforms.outbox import MongoEventRouter

_KNOWN = {property_name(each) for each in MongoEventRouter.model_fields}
_MISSING = "collection.field.additional.missing"
_TRACING = ("tracing.span.context.field", "tracing.operation.name", "tracing.with.context.field.only")


def read_outbox(reader: Reader, prefix: str, version: str | None, condition: dict[str, Any]) -> None:
    idle = {name: why for name in reader.under(prefix) if (why := _why_idle(name, version))}
    for name, why in idle.items():
        reader.warn(prefix + name, why)
    if reader.draft.mapping.get("format") != "debezium":
        reader.warn(f"{prefix}type", "This routes only Debezium's records. It passes these on, less their tombstones.")
    if not version and reader.text(prefix + _MISSING).lower() == "ignore":
        reader.warn(prefix + _MISSING, "Debezium reads this from 3.6. Before, it stopped at a missing field.")
    if settings := read_options(reader, prefix, MongoEventRouter, {"type": "MongoEventRouter", **condition}, idle):
        append(reader.draft, settings)


def _why_idle(name: str, version: str | None) -> str | None:
    if name in _TRACING:
        return "No trace is recorded. To pass a trace's context on, place its field in a header."
    if name == "collection.field.event.type":
        return "The router does nothing with this. Send the field with `collection.fields.additional.placement`."
    if name == _MISSING and is_before(version, 3, 6):
        return f"Debezium {version} ignores this, and so does Mongezium."
    # The router for SQL databases says `table`, and so does MongoDB's for one option.
    for other in (name.replace("table.", "collection.", 1), name.replace("collection.", "table.", 1)):
        if name not in _KNOWN and other in _KNOWN:
            return f"MongoEventRouter ignores this. The property that it reads is `{other}`."
    return None
