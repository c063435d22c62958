"""Seeded random chains of transforms, with predicates.

A chain follows the fields of the key and the value from step to step, so that it fits an ordinary record. It may still
fail at a delete or an awkward id, and then both sides must.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from random import Random

from peers.case import DEBEZIUM, MONGO_KAFKA, NEWEST, TABLE_ROUTER, UNWRAP, Case, Config
from peers.cases.parts import DEBEZIUM_BASE, MONGO_KAFKA_BASE, chain, converters, step, when

USUAL_COUNT = 40

# The fields that every ordinary record has, by name: text, number, millis, day, other, or the fields within.
# Clocks are left out, since one that is cast or put into a key could not be masked.
Fields = dict[str, "str | Fields"]

_ORDER: Fields = {
    **{"name": "text", "customer": "text", "total": "number", "ratio": "number", "open": "other"},
    **{"placed": "millis", "day": "day", "address": {"city": "text", "zip": "number"}},
}
_ENVELOPE: Fields = {"op": "text", "source": {"db": "text", "collection": "text"}}
_INFERRED = {
    "startup.mode": "copy_existing",
    "change.stream.full.document": "updateLookup",
    "publish.full.document.only": "true",
    "publish.full.document.only.tombstone.on.delete": "true",
    "output.format.value": "schema",
    "output.schema.infer.value": "true",
}


@dataclass
class _Part:
    """The key or the value. It has no fields once it is a single value."""

    suffix: str
    fields: Fields


class _Chain:
    def __init__(self, chance: Random, key: Fields, value: Fields) -> None:
        self._chance = chance
        self._key, self._value = _Part("$Key", key), _Part("$Value", dict(value))
        self._headers = ["absent"]
        self._names = (f"f{number}" for number in range(100))

    def draw(self) -> Config:
        kinds: list[Callable[[_Part], Config | None]] = [
            *(self._cast, self._extract, self._flatten, self._header_from, self._hoist, self._insert, self._mask),
            *(self._replace, self._metadata, self._timestamp, self._value_to_key),
            *(self._insert_header, self._drop_headers, self._route, self._filter),
        ]
        while True:
            part = self._chance.choice((self._key, self._value, self._value))
            if drawn := self._chance.choice(kinds)(part):
                return drawn

    def _pick(self, part: _Part, *kinds: str) -> str | None:
        names = [name for name, kind in part.fields.items() if not kinds or kind in kinds]
        return self._chance.choice(names) if names else None

    def _always(self) -> Config:
        """No predicate, or one that every ordinary record meets."""
        ordinary = [when("RecordIsTombstone", True), when("TopicNameMatches", pattern=".*")]
        return self._chance.choice([{}, {}, *ordinary, when("HasHeaderKey", True, name="absent")])

    def _sometimes(self) -> Config:
        """For a step that later ones do not depend on."""
        negate = self._chance.random() < 0.4
        topic = when("TopicNameMatches", negate, pattern=self._chance.choice((".*orders", r".*\.other")))
        header = when("HasHeaderKey", negate, name=self._chance.choice(self._headers))
        return self._chance.choice([{}, when("RecordIsTombstone", negate), topic, header])

    def _cast(self, part: _Part) -> Config | None:
        if not (name := self._pick(part, "number", "millis")):
            return None
        target = self._chance.choice(("int8", "int32", "int64", "float32", "float64", "boolean", "string"))
        part.fields[name] = "other"
        return step(f"Cast{part.suffix}", self._always(), spec=f"{name}:{target}")

    def _extract(self, part: _Part) -> Config | None:
        if not (name := self._pick(part)) or name == "source":
            return None
        inner = part.fields[name]
        part.fields = dict(inner) if isinstance(inner, dict) else {}
        return step(f"ExtractField{part.suffix}", self._always(), field=name)

    def _flatten(self, part: _Part) -> Config | None:
        if not part.fields:
            return None
        delimiter = self._chance.choice("._")
        part.fields = _flat(part.fields, delimiter)
        return step(f"Flatten{part.suffix}", self._always(), delimiter=delimiter)

    def _header_from(self, part: _Part) -> Config | None:
        if not (name := self._pick(part)):
            return None
        operation = self._chance.choice(("copy", "move")) if len(part.fields) > 1 else "copy"
        if operation == "move":
            del part.fields[name]
        self._headers.append(header := next(self._names))
        guard = when("RecordIsTombstone", True) if self._chance.random() < 0.8 else {}
        return step(f"HeaderFrom{part.suffix}", guard, fields=name, headers=header, operation=operation)

    def _hoist(self, part: _Part) -> Config:
        name = next(self._names)
        part.fields = {name: part.fields or "other"}
        return step(f"HoistField{part.suffix}", self._always(), field=name)

    def _insert(self, part: _Part) -> Config | None:
        if not part.fields:
            return None
        name = next(self._names)
        part.fields[name] = "text"
        static = {"static.field": name + self._chance.choice(("", "!", "?")), "static.value": "é 1"}
        return step(f"InsertField{part.suffix}", self._always() | self._chance.choice((static, {"topic.field": name})))

    def _mask(self, part: _Part) -> Config | None:
        if not (name := self._pick(part, "text", "number")):
            return None
        replacement = self._chance.choice(({}, {"replacement": "7"}))
        return step(f"MaskField{part.suffix}", self._sometimes() | replacement, fields=name)

    def _replace(self, part: _Part) -> Config | None:
        if not (name := self._pick(part)):
            return None
        option = self._chance.choice(("renames", "include", "exclude")) if len(part.fields) > 1 else "renames"
        kind, text = part.fields.pop(name), name
        if option == "renames":
            part.fields[new := next(self._names)] = kind
            text = f"{name}:{new}"
        elif option == "include":
            part.fields = {name: kind}
        return step(f"ReplaceField{part.suffix}", self._always() | {option: text})

    def _metadata(self, part: _Part) -> Config | None:
        options = self._chance.choice(({"schema.name": "shop.Thing"}, {"schema.version": "3"}))
        return step(f"SetSchemaMetadata{part.suffix}", self._sometimes() | options) if part.fields else None

    def _timestamp(self, part: _Part) -> Config | None:
        if not (name := self._pick(part, "millis", "day")):
            return None
        pattern = "yyyy-MM-dd" if part.fields[name] == "day" else "yyyy-MM-dd'T'HH:mm:ss.SSSXXX EEE"
        part.fields[name] = "other"
        options = {"target.type": self._chance.choice(("string", "unix", "Date", "Time", "Timestamp"))}
        return step(f"TimestampConverter{part.suffix}", self._always() | options, field=name, format=pattern)

    def _value_to_key(self, _: _Part) -> Config | None:
        if not (name := self._pick(self._value, "text", "number", "millis", "day")):
            return None
        self._key.fields = {name: self._value.fields[name]}
        return step("ValueToKey", when("RecordIsTombstone", True), fields=name)

    def _insert_header(self, _: _Part) -> Config:
        self._headers.append(header := next(self._names))
        literal = self._chance.choice(("text", "42", "1.50", "true", "[1, 2]", '{"a": 1}', "2026-01-31"))
        return step("InsertHeader", self._sometimes() | {"value.literal": literal}, header=header)

    def _drop_headers(self, _: _Part) -> Config:
        return step("DropHeaders", self._sometimes(), headers=self._chance.choice(self._headers))

    def _route(self, _: _Part) -> Config:
        regex, replacement = self._chance.choice(((r".*\.(\w+)", "$1"), ("(.*)", "$1.other"), ("none", "never")))
        return step("RegexRouter", self._sometimes(), regex=regex, replacement=replacement)

    def _filter(self, _: _Part) -> Config:
        return step("Filter", self._chance.choice((when("RecordIsTombstone"), when("HasHeaderKey", name="absent"))))


def _flat(fields: Fields, delimiter: str) -> Fields:
    flat: Fields = {}
    for name, kind in fields.items():
        inner = _flat(kind, delimiter) if isinstance(kind, dict) else None
        flat |= {f"{name}{delimiter}{each}": inner[each] for each in inner} if inner else {name: kind}
    return flat


def draw(seed: int, number: int) -> Case:
    chance = Random(f"{seed}-{number}")
    first: list[Config] = []
    match chance.choice(("envelope", "unwrap", "unwrap", "inferred")):
        case "envelope":
            config, steps = DEBEZIUM_BASE, _Chain(chance, {"id": "text"}, _ENVELOPE)
        case "unwrap":
            config, steps = DEBEZIUM_BASE, _Chain(chance, {"id": "other"}, _ORDER)
            deletes = chance.choice(("tombstone", "drop", "rewrite", "rewrite-with-tombstone"))
            first = [step(UNWRAP, {"delete.tombstone.handling.mode": deletes, "add.headers": "op"})]
            if chance.random() < 0.3:
                first += [step(TABLE_ROUTER, {"topic.regex": r"(.*)\.orders", "topic.replacement": "$1.all.orders"})]
        case _:
            config, steps = MONGO_KAFKA_BASE | _INFERRED, _Chain(chance, {}, _ORDER)
    kinds = ("json", "schemas", "string")
    config = config | converters(chance.choice(kinds), chance.choice(kinds))
    config |= chain(*first, *(steps.draw() for _ in range(chance.randint(2, 6))))
    connector = DEBEZIUM if "topic.prefix" in config else MONGO_KAFKA
    return Case(f"chain-{seed}-{number}", config, NEWEST[connector])


def named(name: str) -> Case | None:
    """A chain's name holds all that is needed to draw it again."""
    return draw(int(match[1]), int(match[2])) if (match := re.fullmatch(r"chain-(\d+)-(\d+)", name)) else None
