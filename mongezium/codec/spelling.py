"""How each BSON value is spelled in JSON. `native/src/spelling.rs` must give the same bytes."""

import json
import math
import struct
from base64 import b64encode
from datetime import date
from decimal import Decimal
from uuid import UUID

from mongezium.codec.rawbson import Kind, boolean, length_at, malformed, string_content, walk
from mongezium.codec.style import Style

# MongoDB stores up to 200 levels, and a change event adds a few.
MAX_DEPTH = 256
DBREF_NAMES = ("$ref", "$id", "$db")
INVALID_UTF8 = "$invalidUtf8"

YEAR_10000_MS = 253_402_300_800_000
_DAYS_IN_400_YEARS = 146_097
_EPOCH = date(1970, 1, 1).toordinal()
_OLD_BINARY, _UUID = 2, 4

quote = json.JSONEncoder(ensure_ascii=False).encode


class Speller:
    """Spells values in one dialect: RELAXED, CANONICAL, PLAIN or KEY.

    KEY is RELAXED, except that values which MongoDB holds equal have one spelling, and others never share it.
    """

    def __init__(self, dialect: Style) -> None:
        self.canonical = dialect is Style.CANONICAL
        self.plain = dialect is Style.PLAIN
        self.key = dialect is Style.KEY
        self.damaged = False

    def value(self, kind: int, data: bytes, depth: int = 0) -> str:
        match kind:
            case Kind.DOCUMENT | Kind.ARRAY:
                return self._container(kind, data, depth)
            case Kind.STRING:
                return self._text(string_content(data))
            case Kind.DOUBLE:
                return self._double(struct.unpack("<d", data)[0])
            case Kind.INT32 | Kind.INT64:
                number, wrapper = signed(data), "$numberInt" if kind == Kind.INT32 else "$numberLong"
                return f'{{"{wrapper}":"{number}"}}' if self.canonical else str(number)
            case Kind.DECIMAL:
                return self._decimal(read_decimal(data))
            case Kind.OBJECT_ID:
                return self._wrap("$oid", f'"{data.hex()}"')
            case Kind.BOOL:
                return "true" if boolean(data) else "false"
            case Kind.NULL:
                return "null"
            case Kind.DATE:
                return self._date(signed(data))
            case Kind.BINARY:
                return self._binary(data[4], binary_content(data))
            case Kind.TIMESTAMP:
                increment, seconds = struct.unpack("<II", data)
                return self._wrap("$timestamp", f'{{"t":{seconds},"i":{increment}}}')
            case Kind.REGEX:
                return self._regex(*data.split(b"\0")[:2])
            case Kind.CODE:
                return self._wrap("$code", self._text(string_content(data)))
            case Kind.SYMBOL:
                text = self._text(string_content(data))
                return text if self.key else self._wrap("$symbol", text)
            case Kind.CODE_WITH_SCOPE:
                scope_at = 8 + length_at(data, 4)
                code = self._text(string_content(data[4:scope_at]))
                return f'{{"$code":{code},"$scope":{self._container(Kind.DOCUMENT, data[scope_at:], depth)}}}'
            case Kind.DB_POINTER:
                collection = self._text(string_content(data[:-12]))
                target = self.value(Kind.OBJECT_ID, data[-12:])
                return self._wrap("$dbPointer", f'{{"$ref":{collection},"$id":{target}}}')
            case Kind.UNDEFINED:
                return "null" if self.plain else '{"$undefined":true}'
            case Kind.MIN_KEY:
                return '{"$minKey":1}'
            case Kind.MAX_KEY:
                return '{"$maxKey":1}'
        raise malformed("an element has an unknown type")

    def _container(self, kind: int, data: bytes, depth: int) -> str:
        if depth >= MAX_DEPTH:
            raise malformed(f"more than {MAX_DEPTH} levels of nesting")
        members = []
        for name, inner_kind, inner in walk(data):
            label = "" if kind == Kind.ARRAY else self._name(name) + ":"
            members.append(label + self.value(inner_kind, inner, depth + 1))
        return ("[%s]" if kind == Kind.ARRAY else "{%s}") % ",".join(members)

    def _wrap(self, wrapper: str, body: str) -> str:
        return body if self.plain else f'{{"{wrapper}":{body}}}'

    def _text(self, data: bytes) -> str:
        try:
            return quote(data.decode())
        except UnicodeDecodeError:
            self.damaged = True
        if self.key:  # U+FFFD would merge different ids.
            return f'{{"{INVALID_UTF8}":"{data.hex()}"}}'
        return quote(data.decode(errors="replace"))

    def _name(self, data: bytes) -> str:
        if not self.key:
            return self._text(data)
        try:
            name = data.decode()
        except UnicodeDecodeError:
            self.damaged = True
            return f'"{INVALID_UTF8}:{data.hex()}"'
        # A second `$` keeps a subdocument apart from the wrapper that it looks like.
        return quote("$" + name if name.startswith("$") and name not in DBREF_NAMES else name)

    def _double(self, number: float) -> str:
        if not math.isfinite(number):
            return self._wrap("$numberDouble", f'"{json.dumps(number)}"')
        if self.key and number.is_integer() and -(2**63) <= number < 2**63:
            return str(int(number))
        digits = repr(number).upper()
        return f'{{"$numberDouble":"{digits}"}}' if self.canonical else digits

    def _decimal(self, number: Decimal) -> str:
        if self.key:
            if not number.is_finite() or Decimal.from_float(float(number)) == number:
                return self._double(float(number))
            number = _without_trailing_zeros(number)
            if number.adjusted() < 19 and number == int(number) and -(2**63) <= number < 2**63:
                return str(int(number))
        return self._wrap("$numberDecimal", f'"{number}"')

    def _date(self, ms: int) -> str:
        if self.plain:
            return f'"{iso_seconds(ms)}.{ms % 1000:03}Z"'
        if self.canonical or not 0 <= ms < YEAR_10000_MS:
            return f'{{"$date":{{"$numberLong":"{ms}"}}}}'
        fraction = f".{ms % 1000:03}" if ms % 1000 else ""
        return f'{{"$date":"{iso_seconds(ms)}{fraction}Z"}}'

    def _binary(self, subtype: int, data: bytes) -> str:
        if self.plain and subtype == _UUID and len(data) == 16:
            return f'"{UUID(bytes=data)}"'
        text = f'"{b64encode(data).decode()}"'
        return text if self.plain else f'{{"$binary":{{"base64":{text},"subType":"{subtype:02x}"}}}}'

    def _regex(self, pattern: bytes, options: bytes) -> str:
        # Extended JSON sorts the options, but MongoDB compares them as they are stored.
        if options.isascii() and not self.key:
            options = bytes(sorted(options))
        if self.plain:
            return self._text(b"/%b/%b" % (pattern, options))
        return f'{{"$regularExpression":{{"pattern":{self._text(pattern)},"options":{self._text(options)}}}}}'


def binary_content(value: bytes) -> bytes:
    if value[4] != _OLD_BINARY:
        return value[5:]
    if length_at(value, 5) != len(value) - 9:
        raise malformed("the two lengths of a binary of subtype 2 disagree")
    return value[9:]


def signed(data: bytes) -> int:
    return int.from_bytes(data, "little", signed=True)


def iso_seconds(ms: int, signed_year_width: int = 7) -> str:
    days, seconds = divmod(ms // 1000, 86_400)
    # The calendar repeats every 400 years, which brings any int64 within `date`'s range.
    cycles, days = divmod(days, _DAYS_IN_400_YEARS)
    day = date.fromordinal(_EPOCH + days)
    year = day.year + 400 * cycles
    digits = f"{year:04}" if 0 <= year <= 9999 else f"{year:+0{signed_year_width}}"
    return f"{digits}-{day.month:02}-{day.day:02}T{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"


def read_decimal(data: bytes) -> Decimal:
    """IEEE 754 decimal128, in which a coefficient of more than 34 digits means zero."""
    bits = int.from_bytes(data, "little")
    sign = "-" if bits >> 127 else ""
    if bits >> 122 & 0x1F == 0x1F:
        return Decimal("NaN")
    if bits >> 122 & 0x1F == 0x1E:
        return Decimal(f"{sign}Infinity")
    if bits >> 125 & 3 == 3:
        exponent, coefficient = bits >> 111 & 0x3FFF, 0
    else:
        exponent, coefficient = bits >> 113 & 0x3FFF, bits & (1 << 113) - 1
    return Decimal(f"{sign}{coefficient if coefficient < 10**34 else 0}E{exponent - 6176}")


def _without_trailing_zeros(number: Decimal) -> Decimal:
    # Not `normalize`, which rounds to the thread's precision.
    sign, digits, exponent = number.as_tuple()
    kept = len(bytes(digits).rstrip(b"\0"))
    return Decimal((sign, digits[:kept], int(exponent) + len(digits) - kept))
