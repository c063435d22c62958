"""JSON as MongoDB's Java driver writes it. `native/src/java.rs` must give the same bytes.

The model is driver 5.9 on Java 21.
"""

import json
import math
import re
import struct
from base64 import b64encode
from decimal import Decimal
from typing import Literal, NamedTuple

from mongezium.codec.java_escapes import ESCAPED
from mongezium.codec.rawbson import Kind, boolean, length_at, malformed, string_content, walk
from mongezium.codec.spelling import MAX_DEPTH, YEAR_10000_MS, binary_content, iso_seconds, quote, read_decimal, signed
from mongezium.codec.style import Style


class Dialect(NamedTuple):
    mode: Literal["strict", "relaxed", "extended", "simplified"]
    comma: str
    quoted: bool = False


_BARE = {
    Style.JAVA_STRICT: Dialect("strict", ", "),
    Style.JAVA_RELAXED: Dialect("relaxed", ", "),
    Style.JAVA_EXTENDED: Dialect("extended", ", "),
    Style.JAVA_SIMPLIFIED: Dialect("simplified", ", "),
    Style.DEBEZIUM_STRICT: Dialect("strict", ","),
    Style.DEBEZIUM_RELAXED: Dialect("relaxed", ","),
}
DIALECTS = _BARE | {Style[f"{style.name}_QUOTED"]: dialect._replace(quoted=True) for style, dialect in _BARE.items()}


class JavaSpeller:
    def __init__(self, style: Style) -> None:
        self._mode, self._comma, self._quoted = DIALECTS[style]
        self.damaged = False

    def spell(self, kind: int, data: bytes) -> str:
        text = self._value(kind, data, 0)
        return quote(text) if self._quoted else text

    def _value(self, kind: int, data: bytes, depth: int) -> str:
        match kind:
            case Kind.DOCUMENT | Kind.ARRAY:
                return self._container(kind, data, depth)
            case Kind.STRING:
                return self._text(string_content(data))
            case Kind.DOUBLE:
                [number] = struct.unpack("<d", data)
                if math.isfinite(number):
                    return self._number(self._mode == "extended", "$numberDouble", _double(number))
                return self._number(self._mode != "strict", "$numberDouble", json.dumps(number))
            case Kind.INT32:
                return self._number(self._mode == "extended", "$numberInt", signed(data))
            case Kind.INT64:
                return self._number(self._mode in ("strict", "extended"), "$numberLong", signed(data))
            case Kind.DECIMAL:
                return self._simplifiable("$numberDecimal", f'"{read_decimal(data)}"')
            case Kind.OBJECT_ID:
                return self._simplifiable("$oid", f'"{data.hex()}"')
            case Kind.BOOL:
                return "true" if boolean(data) else "false"
            case Kind.NULL:
                return "null"
            case Kind.DATE:
                return self._simplifiable("$date", self._date(signed(data)))
            case Kind.BINARY:
                return self._binary(f'"{b64encode(binary_content(data)).decode()}"', f'"{data[4]:02X}"')
            case Kind.TIMESTAMP:
                increment, seconds = struct.unpack("<II", data)
                return self._object({"$timestamp": self._object({"t": seconds, "i": increment})})
            case Kind.REGEX:
                return self._regex(*data.split(b"\0")[:2])
            case Kind.CODE:
                return self._object({"$code": self._text(string_content(data))})
            case Kind.SYMBOL:
                return self._simplifiable("$symbol", self._text(string_content(data)))
            case Kind.CODE_WITH_SCOPE:
                scope_at = 8 + length_at(data, 4)
                code = self._text(string_content(data[4:scope_at]))
                return self._object({"$code": code, "$scope": self._container(Kind.DOCUMENT, data[scope_at:], depth)})
            case Kind.DB_POINTER:
                collection = self._text(string_content(data[:-12]))
                pointer = self._object({"$ref": collection, "$id": self._value(Kind.OBJECT_ID, data[-12:], depth)})
                return self._object({"$dbPointer": pointer}) if self._mode == "extended" else pointer
            case Kind.UNDEFINED:
                return '{"$undefined": true}'
            case Kind.MIN_KEY:
                return '{"$minKey": 1}'
            case Kind.MAX_KEY:
                return '{"$maxKey": 1}'
        raise malformed("an element has an unknown type")

    def _container(self, kind: int, data: bytes, depth: int) -> str:
        if depth >= MAX_DEPTH:
            raise malformed(f"more than {MAX_DEPTH} levels of nesting")
        members = []
        for name, inner_kind, inner in walk(data):
            label = "" if kind == Kind.ARRAY else self._text(name) + ": "
            members.append(label + self._value(inner_kind, inner, depth + 1))
        return ("[%s]" if kind == Kind.ARRAY else "{%s}") % self._comma.join(members)

    def _object(self, members: dict[str, str]) -> str:
        return "{" + self._comma.join(f'"{name}": {value}' for name, value in members.items()) + "}"

    def _simplifiable(self, wrapper: str, body: str) -> str:
        return body if self._mode == "simplified" else self._object({wrapper: body})

    def _number(self, wrapped: bool, wrapper: str, digits: str | int) -> str:
        return self._object({wrapper: f'"{digits}"'}) if wrapped else str(digits)

    def _text(self, data: bytes) -> str:
        try:
            text = data.decode()
        except UnicodeDecodeError:
            self.damaged = True
            text = data.decode(errors="replace")
        return ESCAPED.sub(_escape, quote(text))

    def _date(self, ms: int) -> str:
        if self._mode == "simplified" or (self._mode == "relaxed" and 0 <= ms < YEAR_10000_MS):
            fraction = f".{ms % 1000:03}".rstrip("0").rstrip(".")
            return f'"{iso_seconds(ms, signed_year_width=5)}{fraction}Z"'
        return self._number(self._mode != "strict", "$numberLong", ms)

    def _binary(self, text: str, subtype: str) -> str:
        if self._mode == "strict":
            return self._object({"$binary": text, "$type": subtype})
        if self._mode == "simplified":
            return text
        return self._object({"$binary": self._object({"base64": text, "subType": subtype})})

    def _regex(self, pattern: bytes, options: bytes) -> str:
        body, flags = self._text(pattern), self._text(bytes(sorted(options)) if options.isascii() else options)
        if self._mode == "strict":
            return self._object({"$regex": body, "$options": flags})
        return self._object({"$regularExpression": self._object({"pattern": body, "options": flags})})


def _escape(found: re.Match[str]) -> str:
    return "".join(f"\\u{unit}" for unit in found[0].encode("utf-16-be").hex(" ", 2).split())


def _double(number: float) -> str:
    if number == 0 or 1e-3 <= abs(number) < 1e7:
        return repr(number)
    shortest = Decimal(repr(number))
    if len(bytes(shortest.as_tuple().digits).rstrip(b"\0")) == 1:
        # Java writes two digits at least, and takes the nearest two: 4.9E-324.
        shortest = Decimal(f"{number:.1e}")
    digits = "".join(map(str, shortest.as_tuple().digits)).rstrip("0")
    return f"{'-' if number < 0 else ''}{digits[0]}.{digits[1:] or 0}E{shortest.adjusted():+}"
