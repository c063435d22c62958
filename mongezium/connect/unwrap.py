"""The properties of Debezium's `ExtractNewDocumentState` transform, put in the registry's terms."""

from typing import Any

from pydantic import ValidationError

from mongezium.connect.plugin import Config, Draft
from mongezium.registry.formats.debezium import Unwrap
from mongezium.registry.problems import quoted, suggestion

_MODE = "delete.tombstone.handling.mode"
_OLD_MODE, _DROP_TOMBSTONES = "delete.handling.mode", "drop.tombstones"
_BOOLEAN = ("true", "false")
_CHOICES = {
    _MODE: ("tombstone", "delete-to-tombstone", "drop", "rewrite", "rewrite-with-tombstone"),
    _OLD_MODE: ("drop", "rewrite", "none"),
    _DROP_TOMBSTONES: _BOOLEAN,
}
_OPTIONS = {
    "array.encoding": "arrayEncoding",
    "flatten.struct": "flatten",
    "flatten.struct.delimiter": "delimiter",
    f"{_MODE}.rewrite-with-id": "rewriteWithId",
    "add.fields": "addFields",
    "add.fields.prefix": "addFieldsPrefix",
}
# Each is accepted only at the value with which it does nothing.
_UNSUPPORTED = {
    "add.headers": ("", "Headers cannot be added. Use `add.fields`, or remove this."),
    "operation.header": ("false", "Headers cannot be added. Use `add.fields=op`, or remove this."),
    "add.source.fields": ("", "Debezium has replaced this. Use `add.fields`."),
    "route.by.field": ("", "A collection goes to one topic. Remove this."),
    "field.name.adjustment.mode": ("none", "Field names are written as they are. Remove this."),
    "sanitize.field.names": ("false", "Field names are written as they are. Remove this."),
}
_WITHOUT_EFFECT = ("add.headers.prefix", "replace.null.with.default")


def read_unwrap(prefix: str, properties: Config, draft: Draft) -> None:
    """`properties` are those under `prefix`, without `type`. The draft's `tombstone` is `tombstones.on.delete`."""
    options: dict[str, Any] = {}
    chosen: Config = {}
    for name, text in properties.items():
        word = text.strip().lower()
        if name in _OPTIONS:
            options[_OPTIONS[name]] = text.strip()
        elif word in _CHOICES.get(name, ()):
            chosen[name] = word
        elif objection := _objection(name, word):
            draft.findings.append((prefix + name, objection))
    if "addFields" in options:
        options["addFields"] = [entry.strip() for entry in options["addFields"].split(",") if entry.strip()]
    rewrite, draft.mapping["tombstone"] = _deletes(chosen, draft.mapping.get("tombstone", True) in (True, "true"))
    if rewrite:
        options["rewriteDeletes"] = True
    draft.mapping.setdefault("debezium", {})["unwrap"] = _checked(options, prefix, draft)


def _objection(name: str, word: str) -> str | None:
    if name in _CHOICES:
        return f"{quoted(word)} is not a valid value. {suggestion(word, _CHOICES[name], 'values')}"
    if name in _UNSUPPORTED:
        harmless, objection = _UNSUPPORTED[name]
        return None if word == harmless else objection
    if name in _WITHOUT_EFFECT:
        return None
    return f"The transform has no such setting. {suggestion(name, [*_OPTIONS, *_CHOICES], 'settings')}"


def _deletes(chosen: Config, tombstones: bool) -> tuple[bool, bool]:
    """Whether a delete has a record of its own, and whether it has a tombstone."""
    if chosen and _MODE not in chosen:
        mode = chosen.get(_OLD_MODE, "drop")
        return mode == "rewrite", mode == "none" or (tombstones and chosen.get(_DROP_TOMBSTONES) == "false")
    mode = chosen.get(_MODE, "tombstone")
    if mode == "rewrite-with-tombstone":
        return True, tombstones
    # The transform makes this tombstone out of the delete, so `tombstones.on.delete` has no say.
    return mode == "rewrite", mode.endswith("tombstone")


def _checked(options: dict[str, Any], prefix: str, draft: Draft) -> dict[str, Any]:
    """Validated here, so that a problem is reported under its own property."""
    try:
        return Unwrap.model_validate(options).model_dump(mode="json", by_alias=True, exclude_defaults=True)
    except ValidationError as failure:
        names: dict[object, str] = {key: name for name, key in _OPTIONS.items()}
        draft.findings += [(prefix + names[each["loc"][0]], str(each["ctx"]["error"])) for each in failure.errors()]
        return {}
