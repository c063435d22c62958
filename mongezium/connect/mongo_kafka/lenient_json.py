"""The JSON in the connector's properties, which the Java driver reads as leniently as the shell does."""

import json
import re
from base64 import b64encode
from datetime import UTC, datetime, timedelta
from typing import Any
from uuid import UUID

from mongezium.connect.reading import Reader

_TOKEN = re.compile(
    r"""\s*(?: (?P<text>"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*') | (?P<regex>/(?:\\.|[^/\\])+/[a-z]*)
    | (?P<word>[-+$\w.]+) | (?P<mark>\S) )""",
    re.S | re.X,
)
_WORDS: dict[str, object] = {
    **{"true": True, "false": False, "null": None, "undefined": {"$undefined": True}},
    **{"MinKey": {"$minKey": 1}, "MaxKey": {"$maxKey": 1}},
    **{word: {"$numberDouble": word} for word in ("NaN", "Infinity", "-Infinity")},
}
_EPOCH = datetime.fromtimestamp(0, UTC)


def read_shell_json(reader: Reader, name: str, kind: type[list[Any] | dict[str, Any]]) -> Any:
    """In Extended JSON. Empty if the property is unset or refused."""
    if not (text := reader.text(name)):
        return kind()
    # The connector too tries again with every backslash doubled, for a regular expression written in a string.
    for attempt in (text, text.replace("\\", "\\\\")):
        try:
            if isinstance(value := _Parser(attempt).whole(), kind):
                return value
        except (ValueError, IndexError, OverflowError, RecursionError):
            continue
    reader.refuse(name, f"This is not a JSON {'array' if kind is list else 'object'}. Correct it.")
    return kind()


class _Parser:
    """Raises IndexError where the text ends too soon."""

    def __init__(self, text: str) -> None:
        self._tokens: list[tuple[str | None, str]] = []
        for found in _TOKEN.finditer(text.rstrip()):
            if found["mark"] in ("'", '"', "/"):
                raise ValueError("a string or a regular expression has no end")
            self._tokens.append((found.lastgroup, found[0].strip()))
        self._tokens.reverse()

    def whole(self) -> Any:
        value = self._value()
        if self._tokens:
            raise ValueError("text is left over")
        return value

    def _value(self) -> Any:
        match self._tokens.pop():
            case "text", text:
                return _string(text)
            case "regex", text:
                return _regex(*text[1:].rsplit("/", 1))
            case "mark", "[":
                return self._items("]")
            case "mark", "{":
                return self._members()
            case "word", "new":
                return self._value()
            case "word", word if self._skipped("("):
                return _constructed(word, self._items(")"))
            case "word", word:
                return _WORDS[word] if word in _WORDS else json.loads(word)
        raise ValueError("a value is missing")

    def _items(self, end: str) -> list[Any]:
        items = []
        while not self._skipped(end):
            items.append(self._value())
            self._skipped(",")
        return items

    def _members(self) -> Any:
        members = {}
        while not self._skipped("}"):
            kind, name = self._tokens.pop()
            if kind not in ("text", "word") or not self._skipped(":"):
                raise ValueError("a name is missing")
            members[_string(name) if kind == "text" else name] = self._value()
            self._skipped(",")
        match members:
            case {"$regex": str(pattern), "$options": str(flags)} if len(members) == 2:
                return _regex(pattern, flags)
        return members

    def _skipped(self, mark: str) -> bool:
        return self._tokens[-1:] == [("mark", mark)] and bool(self._tokens.pop())


def _string(token: str) -> str:
    inside = re.sub(r'\\.|"', lambda it: {"\\'": "'", '"': '\\"'}.get(it[0], it[0]), token[1:-1], flags=re.S)
    return str(json.loads(f'"{inside}"', strict=False))


def _regex(pattern: str, flags: str = "") -> object:
    return {"$regularExpression": {"pattern": pattern, "options": flags}}


def _constructed(name: str, arguments: list[Any]) -> object:
    match name, arguments:
        case "ObjectId", [str(text)]:
            return {"$oid": text}
        case "NumberInt" | "NumberLong" | "NumberDecimal", [str() | int() | float() as number]:
            return {f"$n{name[1:]}": str(number)}
        case "Date" | "ISODate", [int(milliseconds)]:
            return {"$date": {"$numberLong": str(milliseconds)}}
        case "Date" | "ISODate", [str(text)]:
            time = datetime.fromisoformat(text)
            since = time.replace(tzinfo=time.tzinfo or UTC) - _EPOCH
            return _constructed(name, [since // timedelta(milliseconds=1)])
        case "Timestamp", [int(seconds), int(step)]:
            return {"$timestamp": {"t": seconds, "i": step}}
        case "RegExp", [str()] | [str(), str()]:
            return _regex(*arguments)
        case "BinData", [int(subtype), str(text)]:
            return {"$binary": {"base64": text, "subType": f"{subtype:02x}"}}
        case "HexData", [int(subtype), str(text)]:
            return _constructed("BinData", [subtype, b64encode(bytes.fromhex(text)).decode()])
        case "UUID", [str(text)]:
            return _constructed("HexData", [4, UUID(text).hex])
        case "MinKey" | "MaxKey", []:
            return _WORDS[name]
    raise ValueError("the shell has no such value")
