"""Configs that other people published, one case for each distinct shape."""

import json
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from mongezium.registry.text.document import Document
from mongezium.registry.text.properties_text import read_properties
from peers.case import DEBEZIUM, NEW_RECORD_STATE, NEWEST, Case, Config, items, transforms_of

# Their values only name things, so two configs that differ in nothing else have one shape.
_NAMING = re.compile(
    r"(^name|^database|^collection|\.list|whitelist|prefix|\.name|\.uri|\.string|\.url|hosts|servers|user|password)$"
)
_BEFORE_3 = ("drop.tombstones", "delete.handling.mode", "mongodb.connection.mode")
_PUBLISHED = ("org.apache.kafka.", "io.debezium.")


def load(folder: Path) -> list[Case]:
    shapes: dict[object, list[tuple[str, Config]]] = defaultdict(list)
    for path in sorted(folder.glob("*")):
        if path.suffix in (".json", ".yaml", ".yml", ".properties"):
            config = _read(path)
            shapes[_shape(config)].append((f"sample-{path.stem}", config))
    return [
        Case(name, config, _version(config), barren=_barren(config), twins=tuple(twin for twin, _ in twins))
        for (name, config), *twins in shapes.values()
    ]


def _read(path: Path) -> Config:
    """Not with Mongezium's loader, which is under test."""
    text = path.read_text(encoding="utf-8-sig")
    if path.suffix == ".properties":
        return read_properties(Document(str(path), text))
    data: dict[str, Any] = json.loads(text) if path.suffix == ".json" else YAML(typ="safe").load(text)
    if spec := data.get("spec"):
        data = {"connector.class": spec["class"], "tasks.max": spec.get("tasksMax", 1), **spec["config"]}
    return {
        name: each if isinstance(each, str) else json.dumps(each) for name, each in data.get("config", data).items()
    }


def _shape(config: Config) -> object:
    named = {name: min(len(items(text)), 2) for name, text in config.items() if _NAMING.search(name)}
    return _barren(config), frozenset((config | named | {"name": 1}).items())


def _version(config: Config) -> str:
    """The version that it was written for, as far as its properties tell."""
    if config["connector.class"] == DEBEZIUM:
        if "topic.prefix" not in config:
            return "1.9.8.Final"
        if "mongodb.connection.string" not in config:
            return "2.2.1.Final"
        if config.get("snapshot.mode") == "never" or any(name.endswith(_BEFORE_3) for name in config):
            return "2.5.4.Final"
    return NEWEST[config["connector.class"]]


def _barren(config: Config) -> str | None:
    if any(not each.get("type", "").startswith(_PUBLISHED) for each in transforms_of(config)):
        return "Its transform is its author's own Java class, so both refuse it."
    if any(each.get("type") == NEW_RECORD_STATE for each in transforms_of(config)):
        return "ExtractNewRecordState is for tables, and fails at the first document."
    if any("." not in each for each in items(config.get("collection.include.list", ""))):
        return "Its list of collections names no database, so it matches nothing."
    matched = re.match(r"""\[\s*\{\s*["']?\$match["']?\s*:\s*\{\s*["']?(\w+)""", config.get("pipeline", ""))
    if matched and matched[1] not in ("ns", "operationType", "fullDocument", "documentKey", "updateDescription"):
        return "Its pipeline asks for a field that no change event has."
    return None
