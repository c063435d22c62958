"""Kafka Connect's `Values.parseString`, which guesses what type a text stands for."""

import math
import re
from contextlib import suppress
from decimal import Decimal
from typing import Any

from mongezium.records.data import DATE, DECIMAL, NULL, STRING, TIME, TIMESTAMP, Datum, Schema, Type
from mongezium.records.java import numbers
from mongezium.records.java.text import ISO_DATE, ISO_TIME, ISO_TIMESTAMP
from mongezium.records.java.values import DAY, boxed
from mongezium.registry.transforms.spelling import BLANKS

_TOKEN = re.compile(r'[:,{}\[\]"]|(?:\\.?|[^\\:,{}\[\]"])+', re.S)
_WORDS = {"null": NULL, "true": Datum(Schema("boolean"), True), "false": Datum(Schema("boolean"), False)}
# By the length of the text.
_TEMPORAL = {
    10: (ISO_DATE, Schema("int32", name=DATE, version=1)),
    13: (ISO_TIME, Schema("int32", name=TIME, version=1)),
    24: (ISO_TIMESTAMP, Schema("int64", name=TIMESTAMP, version=1)),
}
_WIDENING: tuple[Type, ...] = ("int8", "int16", "int32", "int64", "float32", "float64")


def parse_literal(text: str) -> Datum:
    """Whatever follows a number, a date, an array or a map is dropped, as in Java: `10:30` is 10."""
    tokens = _TOKEN.findall(text)
    if len(tokens) <= 1 or tokens[0].strip(BLANKS) not in _WORDS:
        with suppress(ValueError, RecursionError):
            return _Parser(tokens).value(nested=False)
    return Datum(STRING, text)


class _Parser:
    """Its methods raise ValueError."""

    def __init__(self, tokens: list[str]) -> None:
        self._rest = tokens[::-1]

    def value(self, *, nested: bool = True) -> Datum:
        if nested and self._take('"'):
            return self._quoted()
        if self._take("["):
            return self._array()
        if self._take("{"):
            return self._map()
        token = self._next().strip(BLANKS)
        if token in _WORDS:
            return _WORDS[token]
        if token[:1].isdecimal():
            # A time of day has two colons, and so is five tokens.
            if len(self._rest) >= 4 and (found := _temporal(token + "".join(self._rest[:-5:-1]))):
                del self._rest[-4:]
                return found
            if found := _temporal(token):
                return found
        if token.startswith("."):
            raise ValueError("a number begins with a digit or a sign")
        return _number(numbers.parse_decimal(token))

    def _quoted(self) -> Datum:
        text = ""
        while not self._take('"'):
            text += self._next()
        return _temporal(text) or Datum(STRING, text)

    def _array(self) -> Datum:
        elements = []
        while not self._take("]"):
            elements.append(self.value())
            if not self._take(",") and self._rest[-1:] != ["]"]:
                raise ValueError("a comma is missing")
        items, values = _aligned(elements)
        return Datum(Schema("array", items=items), values)

    def _map(self) -> Datum:
        names, elements = [], []
        while not self._take("}"):
            names.append(self.value())
            if names[-1].is_null or not self._take(":") or isinstance(names[-1].value, list | dict):
                raise ValueError("a key is missing")
            elements.append(self.value())
            self._take(",")
        keys, key_values = _aligned(names)
        items, values = _aligned(elements) if keys else (None, [_without_schema(each) for each in elements])
        return Datum(Schema("map", keys=keys, items=items), dict(zip(key_values, values, strict=True)))

    def _take(self, expected: str) -> bool:
        if len(self._rest) > 1 and not self._rest[-1].strip(BLANKS):
            self._rest.pop()
        return self._rest[-1:] == [expected] and bool(self._rest.pop())

    def _next(self) -> str:
        if not self._rest:
            raise ValueError("the text ends early")
        return self._rest.pop()


def _temporal(text: str) -> Datum | None:
    text = text.replace("\\:", ":")
    if len(text) in _TEMPORAL:
        form, schema = _TEMPORAL[len(text)]
        with suppress(ValueError):
            return Datum(schema, form.parse(text) // (DAY if schema.name == DATE else 1))
    return None


def _number(number: Decimal) -> Datum:
    if number == number.to_integral_value() and -(2**63) <= number < 2**63:
        kind = next(each for each in _WIDENING if numbers.wrapped(int(number), numbers.BITS[each]) == number)
        return Datum(Schema(kind), int(number))
    scale = numbers.scale_of(number)
    if scale and math.isfinite(narrow := numbers.to_float32(number)):
        return Datum(Schema("float32"), narrow)
    if scale and math.isfinite(number):
        return Datum(Schema("float64"), float(number))
    return Datum(Schema("bytes", name=DECIMAL, version=1, parameters=(("scale", str(scale)),)), number)


def _aligned(elements: list[Datum]) -> tuple[Schema | None, list[Any]]:
    """The one schema that fits them all, if there is one, and their values in it."""
    schemas = [each.schema for each in elements if each.schema]
    types = {each.type for each in schemas}
    if len(types) == 1 or (types and types <= set(_WIDENING)):
        # The widest, and of those the last.
        common = max(reversed(schemas), key=lambda each: _WIDENING.index(each.type) if len(types) > 1 else 0)
        if any(each.schema is None or (each.schema.name and not common.name) for each in elements):
            raise ValueError("a null or a date does not fit the others")
        if all(each == common or (each.type in _WIDENING and not each.name) for each in schemas):
            return common, [_widened(each.value, common) for each in elements]
    return None, [_without_schema(each) for each in elements]


def _widened(value: Any, schema: Schema) -> Any:
    if schema.type == "float32":
        return numbers.to_float32(float(value))
    return float(value) if schema.type == "float64" else value


def _without_schema(datum: Datum) -> Any:
    schema, value = datum.schema, datum.value
    if schema and schema.type == "array":
        return [_without_schema(Datum(schema.items, each)) for each in value]
    if schema and schema.type == "map":
        return {boxed(schema.keys, key): _without_schema(Datum(schema.items, each)) for key, each in value.items()}
    return boxed(schema, value)
