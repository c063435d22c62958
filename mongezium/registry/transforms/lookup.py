"""Finds the settings model of a transform or predicate by its `type`."""

from collections.abc import Callable, Iterable
from typing import TypeVar, get_args

from mongezium.registry.problems import folded, nearest, quoted
from mongezium.registry.values import Settings, reject

Model = TypeVar("Model", bound=Settings)
# By each spelling of a type: its short name, and its model.
Table = dict[str, tuple[str, type[Model]]]

# For code that cannot run here: a word in its class's name, and the nearest thing that can.
_NEAREST = {
    "outbox": "`outbox`, or MongoEventRouter",
    "eventrouter": "`outbox`, or MongoEventRouter",
    "partition": "ValueToKey, as a record's key decides its partition",
    "rout": "RegexRouter, ExtractNewDocumentState's `route.by.field`, or `$send` in a mapping's `pipeline`",
    "topic": "RegexRouter, ExtractNewDocumentState's `route.by.field`, or `$send` in a mapping's `pipeline`",
    "filter": "a mapping's `filter` or `eventPipeline`",
    "crypt": "MaskField, or a mapping's `fields`. Neither encrypts",
    "mask": "MaskField, or a mapping's `fields`",
    "tombstone": "Filter with RecordIsTombstone",
    "header": "HeaderFrom or InsertHeader",
    "timezone": "TimestampConverter, which works in UTC",
    "timestamp": "TimestampConverter",
}


def by_type(models: Iterable[tuple[type[Model], str]]) -> Table[Model]:
    """Each model comes with its Java package."""
    return {
        spelling: (name, model)
        for model, package in models
        for name in get_args(model.model_fields["type"].annotation)
        for spelling in (name, f"{package}.{name}")
    }


def validator(table: Table[Model], kind: str) -> Callable[[object], Model]:
    def validate(given: object) -> Model:
        if isinstance(given, Settings) and (found := table.get(getattr(given, "type", ""))):
            return found[1].model_validate(given)
        if not isinstance(given, dict) or not isinstance(written := given.get("type"), str):
            raise ValueError(f'Expected an object with the {kind}\'s "type" and its options.')
        if written.strip() not in table:
            reject([(("type",), unknown_type(written.strip(), table, kind))])
        name, model = table[written.strip()]
        return model.model_validate(given | {"type": name})

    return validate


def unknown_type(written: str, table: Table[Model], kind: str) -> str:
    short, names = written.rpartition(".")[2], {name for name, _ in table.values()}
    if f"{short}$Key" in names and f"{written}$Key" in table:
        return f"{quoted(written)} does not say what it acts on. Write {short}$Key or {short}$Value."
    if short == written and (near := nearest(written, names)):
        return f'There is no {kind} {quoted(written)}. Did you mean "{near}"?'
    similar = next((ours for word, ours in _NEAREST.items() if word in folded(written)), None)
    # Debezium's Filter runs a script, where Kafka's has only a predicate.
    ours = (
        short
        if short in names and short != "Filter"
        else similar or "a mapping's `pipeline`, which runs aggregation stages and jq"
    )
    return f"{quoted(written)} is Java code or a script, which cannot run here. The nearest thing is {ours}."
