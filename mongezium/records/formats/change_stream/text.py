"""How `change_stream` spells its records: compactly, or as MongoDB's source connector and its converters do."""

import json
import re
from collections.abc import Sequence
from typing import Any

import bson
from bson import json_util
from bson.errors import BSONError

from mongezium.codec.transcode import Column, Style, extract
from mongezium.records import keys
from mongezium.records.base import Binding
from mongezium.records.formats.change_stream.struct import KEY_WRAPPERS, STRUCTS
from mongezium.registry.formats.change_stream import ChangeStreamOptions
from mongezium.registry.formats.versions import is_before

_STYLES = {
    "DefaultJson": (Style.JAVA_STRICT, Style.JAVA_STRICT_QUOTED),
    "ExtendedJson": (Style.JAVA_EXTENDED, Style.JAVA_EXTENDED_QUOTED),
    "SimplifiedJson": (Style.JAVA_SIMPLIFIED, Style.JAVA_SIMPLIFIED_QUOTED),
}
_WRAPPERS = {
    "none": b"%b",
    "string": b'"%b"',
    "schema": b'{"schema":{"type":"string","optional":false},"payload":"%b"}',
}
_KEY_WRAPPERS = _WRAPPERS | KEY_WRAPPERS
_EXACT: Any = json_util.JSONOptions(datetime_conversion=bson.DatetimeConversion.DATETIME_MS)
# A double in its wrapper, a bare one, and any other string, which must be passed over whole.
_STRING_OR_PLUS = re.compile(rb'("\$numberDouble": "-?[0-9.]+E)\+([0-9]+")|([0-9]E)\+|("[^"\\]*(?:\\.[^"\\]*)*")')


def bare_style(binding: Binding) -> Style:
    formatter = binding.mapping.change_stream.formatter
    return binding.json_style if formatter == "none" else _STYLES[formatter][0]


def has_old_exponents(options: ChangeStreamOptions) -> bool:
    """Before 3.0, the connector's driver writes the double 1.0E+7 as 1.0E7."""
    return options.formatter != "none" and is_before(options.version, 3, 0)


def respelled(text: bytes, options: ChangeStreamOptions) -> bytes:
    """JSON of the formatter's style, as the connector's version writes it."""
    return _STRING_OR_PLUS.sub(rb"\1\2\3\4", text) if b"E+" in text and has_old_exponents(options) else text


class Values:
    """A wrapped value is one JSON string, so its parts come escaped, and lose their own quotes."""

    def __init__(self, binding: Binding) -> None:
        options = binding.mapping.change_stream
        self._spaced = options.formatter != "none"
        self._quoted = options.value_wrapping != "none"
        self.style = _STYLES[options.formatter][self._quoted] if self._spaced else binding.json_style
        self._wrapping = options.value_wrapping
        self._spliced = self._quoted and self._wrapping not in STRUCTS

    def wrapped(self, template: bytes) -> bytes:
        return _WRAPPERS[self._wrapping] % template

    def template(self, compact: str) -> bytes:
        text = (compact.replace(",", ", ").replace(":", ": ") if self._spaced else compact).encode()
        return _escaped(text) if self._quoted else text

    def parts(self, cells: Sequence[Any]) -> Sequence[Any]:
        return [cell and cell[1:-1] for cell in cells] if self._spliced else cells

    def constant(self, value: object) -> bytes:
        """A value's JSON, fit to stand in a template."""
        [text] = self.parts(extract([bson.encode({"value": value})], [(("value",), self.style)])[0])
        return bytes(text).replace(b"%", b"%%")


class Keys:
    def __init__(self, binding: Binding) -> None:
        self._options = options = binding.mapping.change_stream
        self._java = options.formatter != "none"
        self.style = _STYLES[options.formatter][0] if self._java else binding.key_style
        self._only_id = self._java and binding.key_style is Style.KEY
        self.columns: list[Column] = [
            (("documentKey", "_id") if self._only_id else ("documentKey",), self.style),
            (("_id",), self.style if options.token_as_key else Style.TYPE),
        ]

    def key(self, document: bytes | None, token: bytes, copied: bool) -> bytes:
        """From the cells of `columns`."""
        key, wrapping = document or b"null", self._options.key_wrapping
        if self._only_id:
            key = b'{"_id": %b}' % key
        if self._options.token_as_key:
            name = key[:-1] + b', "copyingData": true}' if copied else token
            key = name if wrapping in STRUCTS else b'{"_id": %b}' % name
        return key if wrapping == "none" else _KEY_WRAPPERS[wrapping] % _escaped(key)

    def document_key(self, key: bytes) -> bytes:
        if self._options.token_as_key:
            raise ValueError("with `tokenAsKey`, a record key names no document")
        text = unwrapped(key, self._options.key_wrapping)
        if not self._java:
            return keys.document_key(text, self.style)
        try:
            fields = json_util.loads(text, json_options=_EXACT)
            document = bson.encode({"": fields})[6:-1]
            # Spelling it again is the whole check.
            [(again,)] = extract([document], [((), self.style)])
            if "_id" in fields and respelled(again, self._options) == text and self._is_certain(fields):
                return document
        except (ValueError, TypeError, LookupError, ArithmeticError, RecursionError, BSONError):
            pass
        raise ValueError(f"{key[:200]!r} does not name one document in {self._options.formatter}")

    def _is_certain(self, value: object) -> bool:
        """SimplifiedJson writes ids, dates, decimals and binaries as strings, so a string could be any of them."""
        if isinstance(value, dict | list):
            return all(map(self._is_certain, value.values() if isinstance(value, dict) else value))
        return not (self.style is Style.JAVA_SIMPLIFIED and isinstance(value, str))


def _escaped(text: bytes) -> bytes:
    # JSON text holds no control characters, so these two are all that a string must escape.
    return text.replace(b"\\", b"\\\\").replace(b'"', b'\\"')


def unwrapped(data: bytes, wrapping: str) -> bytes:
    if wrapping == "none":
        return data
    match wrapping, json.loads(data):
        case ("string", str(text)) | ("schema", {"payload": str(text)}):
            return text.encode()
    raise ValueError("the record is not JSON inside a string")
