"""Reads a Java `.properties` file, and remembers where each property was written."""

import re

from mongezium.registry.text.document import Document

_ENTRY = re.compile(r"[ \t\f]*+(?:[#!][^\n]*|(?P<line>(?:\\.|[^\\\n])+))", re.S)
_PAIR = re.compile(r"((?:\\.|[^\\=: \t\f])*)[ \t\f]*[=:]?[ \t\f]*(.*)", re.S)
_CONTINUATION = re.compile(r"(\\\\)|\\\n[ \t\f]*")
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|.)", re.S)
_CONTROLS = {"t": "\t", "n": "\n", "r": "\r", "f": "\f"}


def looks_like_properties(text: str) -> bool:
    return bool(re.search(r"^[ \t]*connector\.class[ \t]*=", text, re.M))


def read_properties(document: Document) -> dict[str, str]:
    """As in Java, the last of two entries with one name counts."""
    properties = {}
    for entry in _ENTRY.finditer(document.text):
        line = _CONTINUATION.sub(lambda match: match[1] or "", entry["line"] or "")
        if line and (pair := _PAIR.fullmatch(line)):
            name, value = map(_unescaped, pair.groups())
            properties[name] = value
            document.enter_key((name,), entry.start("line"), repeated=False)
    return properties


def _unescaped(text: str) -> str:
    def character(match: re.Match[str]) -> str:
        return chr(int(match[1][1:], 16)) if len(match[1]) > 1 else _CONTROLS.get(match[1], match[1])

    # Java writes a character beyond U+FFFF as two escapes.
    return _ESCAPE.sub(character, text).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
