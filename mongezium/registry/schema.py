"""The registry's JSON Schema, for editors. It describes the plain spellings; the loader takes more."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from mongezium.registry.mapping import SOURCES
from mongezium.registry.model import BROKER_DEFAULT, Registry
from mongezium.registry.relations import MAPPINGS, MAPPINGS_ALIAS


class _Generator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def json_schema() -> dict[str, Any]:
    schema = Registry.model_json_schema(schema_generator=_Generator)
    for model in (schema, *schema["$defs"].values()):
        for key, described in model["properties"].items():
            if key not in model.get("required", ()):
                model["properties"][key] = _optional(described)
    schema["properties"] |= {MAPPINGS_ALIAS: schema["properties"][MAPPINGS], "$schema": {"type": "string"}}
    schema["$defs"]["Mapping"]["oneOf"] = [
        {"required": [key], "properties": {key: {"not": {"type": "null"}}}} for key in SOURCES
    ]
    return {"$schema": _Generator.schema_dialect, **schema}


def _optional(described: dict[str, Any]) -> dict[str, Any]:
    notes = {key: described.pop(key) for key in ("description", "default") if key in described}
    forms = described.get("anyOf", [described])
    if notes.get("default") == BROKER_DEFAULT:
        forms.append({"const": BROKER_DEFAULT})
    if notes.get("default") in ("", None):
        notes.pop("default", None)
    if {"type": "null"} not in forms:
        forms.append({"type": "null"})
    return notes | {"anyOf": forms}
