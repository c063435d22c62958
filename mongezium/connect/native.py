"""Mongezium's own connector class. Its properties are the keys of `Mapping`, so a new key needs nothing here."""

import json
from collections.abc import Iterator
from functools import cache
from typing import Any, Literal

from mongezium.connect.access import FILE_ONLY
from mongezium.connect.plugin import CLASS, COMMON, NAME, Config, Definition, Draft, Plugin
from mongezium.registry.mapping import Mapping
from mongezium.registry.problems import RegistryError, suggestion
from mongezium.registry.text.document import Document
from mongezium.registry.text.json_text import read_json

_URL = "mongodb.url"
_CREATE_TOPICS = "createTopics"
_TYPES: dict[str, Literal["BOOLEAN", "INT", "DOUBLE"]] = {"boolean": "BOOLEAN", "integer": "INT", "number": "DOUBLE"}
_OWN = (
    Definition(_URL, "A MongoDB URL. By default, `connection` or the registry's `persistence`.", "PASSWORD"),
    Definition(_CREATE_TOPICS, "true, false, or JSON as in the registry. By default, what the registry says."),
)


def config_of(mapping: Mapping) -> Config:
    """A mapping of the file, as the properties that would make the same connector."""
    written = mapping.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude_none=True)
    return {CLASS: PLUGIN.class_name} | {key: _text(value) for key, value in written.items()}


def _text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, separators=(",", ":"))


@cache
def _schema() -> dict[str, Any]:
    return Mapping.model_json_schema()


def _forms(schema: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Each shape, other than null, that a value may take."""
    if reference := schema.get("$ref"):
        yield from _forms(_schema()["$defs"][reference.rpartition("/")[2]])
    elif options := schema.get("anyOf") or schema.get("oneOf"):
        yield from (form for option in options for form in _forms(option))
    elif schema.get("type") != "null":
        yield schema


def _definition(key: str, schema: dict[str, Any]) -> Definition:
    forms, default = list(_forms(schema)), schema.get("default")
    return Definition(
        key,
        schema.get("description", f"The mapping's `{key}`."),
        _TYPES.get(forms[0].get("type", ""), "STRING") if len(forms) == 1 else "STRING",
        required=key in _schema()["required"],
        default=None if default is None else _text(default),
        choices=tuple(_text(each) for form in forms for each in form.get("enum", ())),
        group="Mapping",
    )


@cache
def _definitions() -> tuple[Definition, ...]:
    keys = _schema()["properties"].items()
    return (*COMMON, *_OWN, *(_definition(key, schema) for key, schema in keys if key not in (NAME, *FILE_ONLY)))


def _value(key: str, text: str) -> object:
    """JSON is read only where the key takes it: a topic such as `{db}.all` starts with a brace too."""
    forms = _forms(_schema()["properties"].get(key, {"type": "object"}))
    if text.lstrip().startswith(("{", "[")) and any(form.get("type") in ("object", "array") for form in forms):
        return read_json(Document("", text))
    return text


def _translate(config: Config) -> Draft:
    draft = Draft(url=config.get(_URL), properties={"url": _URL})
    known = [each.name for each in _definitions()]
    for key, text in config.items():
        if key in FILE_ONLY:
            draft.mapping[key] = text
        elif key not in known:
            draft.findings.append((key, f"Unknown property. {suggestion(key, known, 'properties')}"))
        elif key != _URL:
            try:
                draft.mapping[key] = _value(key, text)
            except RegistryError as error:
                draft.findings.append((key, error.problems[0].message))
    draft.create_topics = draft.mapping.pop(_CREATE_TOPICS, None)
    return draft


PLUGIN = Plugin("mongezium.MongeziumConnector", _definitions, _translate)
