"""Lays one line of the Java driver's JSON out over several. `native/src/project/indent.rs` does the same."""

import re

from mongezium.codec.transcode import ENCODER

_TOKEN = re.compile(rb'"(?:[^"\\]|\\.)*+"|\{\}|\[\]|[{}\[\]]|, ')
_QUOTED_TOKEN = re.compile(rb'\\"(?:[^\\]|\\\\\\?.|\\[^"\\])*+\\"|\{\}|\[\]|[{}\[\]]|, ')


def indented(texts: list[bytes], quoted: bool) -> list[bytes]:
    """As the driver writes them with `indent`. `quoted` says that each is written as one JSON string, and stays one."""
    if ENCODER == "python":
        return [reference(each, quoted) for each in texts]
    from mongezium.codec import _native

    made: list[bytes] = _native.indent(texts, quoted)
    return made


def reference(text: bytes, quoted: bool) -> bytes:
    depth, new_line = 0, b"\\n" if quoted else b"\n"

    def respelled(found: re.Match[bytes]) -> bytes:
        nonlocal depth
        token = found[0]
        if token in (b"}", b"]"):
            depth -= 1
            return new_line + b"  " * depth + token
        depth += token in (b"{", b"[")
        return token[:1] + new_line + b"  " * depth if token in (b"{", b"[", b", ") else token

    return (_QUOTED_TOKEN if quoted else _TOKEN).sub(respelled, text)
