"""A CSV file as documents."""

import csv
import io
import re
from collections.abc import Iterator

from mongezium.stages.calls.calling import UnfitError
from mongezium.stages.message import Document

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_FRACTION = re.compile(r"-?(0|[1-9][0-9]*)\.[0-9]+")
# Of a double.
_EXACT_DIGITS = 15


def rows(content: bytes, separator: str) -> Iterator[Document]:
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise _unreadable(f"byte {error.start} is not UTF-8") from None
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, strict=True)
    lines = filter(None, reader)
    try:
        names = next(lines, [])
        if len(set(names)) < len(names) or any("\0" in name for name in names):
            raise _unreadable("its first line repeats a name, or has a NUL character")
        for cells in lines:
            if len(cells) != len(names):
                raise _unreadable(f"line {reader.line_num} has {len(cells)} fields, and the first has {len(names)}")
            yield dict(zip(names, map(_value, cells), strict=True))
    except csv.Error as error:
        raise _unreadable(f"at line {reader.line_num}, {error}") from None


def _value(cell: str) -> str | int | float:
    """A number only where no digit is lost, so that 007 stays text."""
    if _INTEGER.fullmatch(cell):
        return int(cell)
    return float(cell) if _FRACTION.fullmatch(cell) and len(cell.lstrip("-")) <= _EXACT_DIGITS + 1 else cell


def _unreadable(reason: str) -> UnfitError:
    return UnfitError("csv_unreadable", f"The S3 object is not CSV: {reason}.", "Correct the file, or `separator`.")
