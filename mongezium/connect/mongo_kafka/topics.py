"""The names that the connector's DefaultTopicMapper gives topics."""

import re
from collections.abc import Iterator
from typing import Any

from mongezium.connect.mongo_kafka.lenient_json import read_shell_json
from mongezium.connect.mongo_kafka.stages import fate_of_ns
from mongezium.connect.reading import Reader
from mongezium.registry import expressions, java_regex, names
from mongezium.registry.formats.topic_mapper import VARIABLE, checked_template
from mongezium.registry.problems import quoted

MAPPER = "com.mongodb.kafka.connect.source.topic.mapping.DefaultTopicMapper"
_MAP = "topic.namespace.map"
_PARTS = r"([^.]+)\.(.*)"
_VARIABLES = {"db": r"\g<1>", "coll": r"\g<2>", "sep": "{0}"}
_VARIABLES |= {"sep_coll": r"{0}\g<2>", "coll_sep": r"\g<2>{0}", "sep_coll_sep": r"{0}\g<2>{0}"}


def read_topics(reader: Reader) -> dict[str, Any]:
    """Returns `changeStream.topics`, where the pipeline may send each record to another topic."""
    reader.choice("topic.mapper", MAPPER)
    # An empty separator is a choice, not the default.
    separator = _legal(reader, "topic.separator", reader.config.get("topic.separator", ".").strip())
    prefix, suffix = (_legal(reader, name, reader.text(name)) for name in ("topic.prefix", "topic.suffix"))
    pairs = read_shell_json(reader, _MAP, dict)
    try:
        rules = list(_rules(pairs, separator))
    except ValueError as error:
        reader.refuse(_MAP, str(error))
        rules, pairs = [], {}
    fate = fate_of_ns(reader.draft.mapping.get("eventPipeline", []))
    # A routed record's topic passes through the mapping's rewrites too, so they must not hold the map.
    _set_topic(
        reader, rules if fate == "kept" or "namespace" in reader.draft.mapping else [], prefix, separator, suffix
    )
    if fate == "kept":
        return {}
    if fate == "removed":
        cause = "This removes `ns.db`, without which the connector finds no topic and skips every event."
        reader.warn("pipeline", f"{cause} Here the first event is an error. Keep `ns`.")
    pairs = {f"/{java_regex.pattern(key[1:])}" if key.startswith("/") else key: topic for key, topic in pairs.items()}
    return {"topics": {"prefix": prefix, "suffix": suffix, "separator": separator, "namespaces": pairs}}


def _set_topic(reader: Reader, rules: list[tuple[str, str]], prefix: str, separator: str, suffix: str) -> None:
    prefix, suffix = prefix and prefix + separator, suffix and separator + suffix
    namespace = reader.draft.mapping.get("namespace")
    matches = ((expressions.fullmatch(rule, namespace or ""), name) for rule, name in rules)
    topic = next((found.expand(name) for found, name in matches if found), None)
    if namespace and topic:
        reader.set("topic", prefix + names.legal_in_topic(topic) + suffix, _MAP)
    elif namespace or not rules:
        reader.set("topic", f"{prefix}{{db}}{separator}{{collection}}{suffix}", "topic.prefix")
    else:
        # Every rewrite is tried in turn, and only the first rule may apply. No database starts with a dot, so a
        # leading one marks a name as settled.
        rules.append((_PARTS, rf"\g<1>{separator}\g<2>"))
        rewrites = [*((rf"(?!\.){rule}", f".{name}") for rule, name in rules), (r"\.(.*)", rf"{prefix}\g<1>{suffix}")]
        reader.set("topic", "{db}.{collection}", _MAP)
        reader.set("topicRewrites", [{"pattern": rule, "replacement": name} for rule, name in rewrites], _MAP)


def _legal(reader: Reader, name: str, text: str) -> str:
    if text == names.legal_in_topic(text):
        return text
    reader.refuse(
        name, f"{quoted(text)} cannot be in a topic's name. Use a-z, A-Z, 0-9, dots, underscores and hyphens."
    )
    return ""


def _rules(pairs: dict[str, object], separator: str) -> Iterator[tuple[str, str]]:
    """Patterns for `db.collection` and their replacements, in the order in which the connector tries them."""
    for key in sorted(pairs, key=lambda key: (key == "*", key.startswith("/"), key[:1] != "/" and "." not in key)):
        topic = pairs[key]
        if not isinstance(topic, str):
            raise ValueError(f"The topic for {quoted(key)} is not text. Put it in quotes.")
        if key.startswith("/"):
            yield f"(?=(?:{java_regex.pattern(key[1:], capturing=False)})$){_PARTS}", _template(topic, separator)
        elif not names.checked_name(topic):
            continue
        elif key == "*":
            yield ".+", topic
        elif "." in key:
            yield _literally(key), topic
        else:
            yield rf"{_literally(key)}\.(.*)", rf"{topic}{separator}\g<1>"


def _literally(name: str) -> str:
    """Rewrites see a name after its characters have been made legal in a topic."""
    return "".join(re.escape(each) if names.legal_in_topic(each) == each else f"[_{re.escape(each)}]" for each in name)


def _template(topic: str, separator: str) -> str:
    return VARIABLE.sub(lambda found: _VARIABLES[found[1]].format(separator), checked_template(topic))
