"""Gives each case names of its own, so that many can share the servers, and finds the collections that it wants."""

import json
import re
from dataclasses import dataclass

from peers.case import DEBEZIUM, Case, Config, items

TAG = re.compile(r"k\d{4}")

_HOLDS_NAMES = re.compile(
    r"^(database|collection|field\.|topic\.(prefix|namespace)|mongodb\.name|capture\.target|snapshot\.(include|coll))"
    r"|(pipeline|regex|pattern)$"
)
_OVERRIDE = "snapshot.collection.filter.overrides."
_PLAIN = re.compile(r"[\w-]+")


@dataclass(frozen=True)
class Place:
    database: str
    # It gets every kind of write.
    main: str
    # They get a few, whether or not the config captures them.
    others: tuple[str, ...]


def tag_of(topic: str) -> str | None:
    """A connector that captures other cases' databases still starts its topics with its own prefix."""
    return match[0] if (match := TAG.search(topic)) else None


def tagged(config: Config, tag: str) -> Config:
    """With the tag in its database's name and its prefix, and in every topic that it routes to."""
    words = {place_of(config).database, *(config.get(name, "") for name in ("topic.prefix", "mongodb.name"))}
    names = "|".join(each for each in words if _PLAIN.fullmatch(each))
    word = re.compile(rf"(?<![\w-])(?:{names})(?![\w-])")
    result = {}
    for name, text in config.items():
        if _HOLDS_NAMES.search(name):
            text = word.sub(rf"\g<0>{tag}", text)
        if name.startswith(_OVERRIDE):
            name = _OVERRIDE + word.sub(rf"\g<0>{tag}", name.removeprefix(_OVERRIDE))
        elif name == "topic.namespace.map" and text:
            text = json.dumps({source: f"{tag}.{topic}" for source, topic in json.loads(text).items()})
        elif _names_a_topic(config, name):
            text = f"{tag}.{text}"
        result[name] = text
    return result


def _names_a_topic(config: Config, name: str) -> bool:
    owner, _, option = name.rpartition(".")
    is_router = option == "replacement" and config.get(f"{owner}.type", "").endswith("RegexRouter")
    return is_router or name.endswith(("topic.replacement", "deadletterqueue.topic.name"))


def place_of(config: Config) -> Place:
    if config["connector.class"] == DEBEZIUM:
        lists = ("collection.include.list", "collection.whitelist", "capture.target")
        pairs = [each.replace("\\.", ".").partition(".") for name in lists for each in items(config.get(name, ""))]
        databases = [
            *items(config.get("database.include.list", config.get("database.whitelist", ""))),
            *(database for database, _, _ in pairs),
        ]
        collections = [collection for _, _, collection in pairs]
    else:
        chosen = re.search(r"ns\.coll([^}]*)", config.get("pipeline", ""))
        databases = [config.get("database", "")]
        collections = [config.get("collection", ""), *re.findall(r"(?<![$\w])\w+", chosen[1] if chosen else "")]
    main, *others = [each for each in collections if _PLAIN.fullmatch(each)][:2] or ["orders"]
    database = next(filter(_PLAIN.fullmatch, databases), "shop")
    return Place(database, main, tuple(dict.fromkeys([*others, "people"])))


def captures_everything(case: Case) -> bool:
    """Whether it sees the other cases' writes too."""
    limits = ["database", "database.include.list", "collection.include.list", "capture.target"]
    if case.connector == DEBEZIUM:
        limits = limits[1:] + ["database.whitelist", "collection.whitelist"] * case.version.startswith("1.")
    return all(case.config.get(name, "") in ("", ".*") for name in limits)
