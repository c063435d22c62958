"""From a file to a `Registry` or the list of its problems."""

import os
import re
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from mongezium.registry.checks import Checks
from mongezium.registry.model import Registry
from mongezium.registry.relations import MAPPINGS, MAPPINGS_ALIAS
from mongezium.registry.text.document import Document, read_text
from mongezium.registry.text.json_text import looks_like_json, read_json
from mongezium.registry.text.properties_text import looks_like_properties, read_properties


def default_path() -> Path:
    folder = os.environ.get("CONFIGURATION_FOLDER")
    return Path(folder, "config.json") if folder else Path("collection_mappings.json")


def is_connector(data: object) -> bool:
    """Whether this is a connector's config, or Kubernetes resources among which there may be some."""
    return is_resource(data) or (
        isinstance(data, dict) and ("connector.class" in data or isinstance(data.get("config"), dict))
    )


def is_resource(data: object) -> bool:
    return isinstance(data, dict) and "apiVersion" in data and "kind" in data


def read_document(path: Path) -> Document:
    document = Document(str(path))
    try:
        document.text = read_text(path)
    except ValueError as error:
        raise document.refusal((), str(error)) from None
    if not document.text.strip():
        raise document.refusal((), f'The file is empty. Write a registry with "{MAPPINGS}" in it.')
    document.data = _read(document, path.suffix.lower())
    return document


def _read(document: Document, suffix: str) -> Any:
    if suffix == ".properties" or (suffix not in (".json", ".yaml", ".yml") and looks_like_properties(document.text)):
        # Such a file is a connector's even without a class, which is then asked for.
        return {"connector.class": None} | read_properties(document)
    if suffix == ".json" or (suffix not in (".yaml", ".yml") and looks_like_json(document.text)):
        return read_json(document)
    # Imported late, so that a JSON registry does not pay for the YAML parser.
    from mongezium.registry.text.kubernetes_text import read_resources
    from mongezium.registry.text.yaml_text import read_yaml

    if all(re.search(rf"^[\"']?{key}[\"']? *:", document.text, re.M) for key in ("apiVersion", "kind")):
        return read_resources(document)
    return read_yaml(document)


def validated(document: Document, folder: Path, checks: Checks) -> Registry:
    if not isinstance(document.data, dict):
        raise document.refusal((), f'A registry is an object, such as {{"{MAPPINGS}": [...]}}.')
    try:
        registry = Registry.model_validate(document.data, context={"folder": folder, "checks": checks})
    except ValidationError as failure:
        _report(document, failure)
    if document.problems:
        raise document.error()
    return registry


def _report(document: Document, failure: ValidationError) -> None:
    list_key = MAPPINGS_ALIAS if document.data.get(MAPPINGS) is None else MAPPINGS
    for error in failure.errors():
        place = tuple(step for step in error["loc"] if step != "[key]")
        if place[:1] == (MAPPINGS,):
            place = (list_key, *place[1:])
        document.report(place, str(error["ctx"]["error"]))
