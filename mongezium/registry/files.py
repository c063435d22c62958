"""Reads a small text file, however an editor saved it."""

import codecs
from pathlib import Path

from mongezium.registry.document import MAX_BYTES

_MARKS = (
    ((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-32"),
    ((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-16"),
)


def read_text(path: Path) -> str:
    """The text without a byte-order mark and with plain newlines, or a ValueError with cause and cure."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ValueError(f"Cannot be read: {error.strerror}. Check the path and its permissions.") from None
    if len(content) > MAX_BYTES:
        raise ValueError(f"Larger than {MAX_BYTES // 2**20} MiB, which is the limit.")
    encoding = next((name for marks, name in _MARKS if content.startswith(marks)), "utf-8-sig")
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise ValueError(f"Line {line} is not UTF-8 text. Save the file as UTF-8.") from None
    if "\0" in text:
        raise ValueError("Not text: it holds zero bytes. Save the file as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")
