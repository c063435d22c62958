"""One Kafka record as one line, for a person or for a program."""

import json
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from confluent_kafka import Message
from rich.text import Text

from mongezium.cli.views.terminal import printable
from mongezium.kafka.reader import headers_of
from mongezium.records import Change, Format
from mongezium.records.keys import key_text
from mongezium.verify.evidence import read

_OPS = {"c": ("insert", "green"), "r": ("snapshot", "cyan"), "u": ("update", "yellow"), "d": ("delete", "red")}
_ABSENT = object()


def json_line(record: Message, formats: Sequence[Format]) -> str:
    """A value in Avro is shown as what it says."""
    value = record.value()
    change = _change(value, formats) if value and value.startswith(b"\0") else None
    return json.dumps(
        {
            "topic": record.topic(),
            "partition": record.partition(),
            "offset": record.offset(),
            "timestamp": record.timestamp()[1],
            "key": _parsed(record.key()),
            "value": change._asdict() if change else _parsed(value),
            # A checkpoint's content is private.
            "headers": {name: _parsed(data) for name, data in headers_of(record) if name != "mongezium.checkpoint"},
        },
        separators=(",", ":"),
        default=str,
    )


def readable_line(record: Message, formats: Sequence[Format]) -> Text:
    verb, colour, detail = _summary(record.value(), formats)
    clock = time.strftime("%H:%M:%S", time.localtime(record.timestamp()[1] / 1000))
    after_gap = any(name == "mongezium.gap" for name, _ in headers_of(record))
    return Text.assemble(
        (f"{clock} {record.topic()} ", "dim"),
        (f"{verb:<8} ", colour),
        (printable(_identifier(_parsed(record.key()))), "bold"),
        (" (after a gap)" if after_gap else "", "red"),
        printable(f" {detail}".rstrip()),
    )


def _change(data: bytes, formats: Sequence[Format]) -> Change | None:
    for each in formats:
        with suppress(ValueError):
            return read(each, data)
    return None


def _summary(data: bytes | None, formats: Sequence[Format]) -> tuple[str, str, str]:
    if data is None:
        return "tombstone", "dim", ""
    if (change := _change(data, formats)) is None:
        return "record", "", "(not in its mapping's format) " * bool(formats) + _compact(_parsed(data))
    before, after, verb = change.before, change.after, _OPS.get(change.op or "", ("record", ""))
    if isinstance(before, dict) and isinstance(after, dict):
        return *verb, _changes(before, after)
    document = after or before
    if isinstance(document, dict):
        document = {name: field for name, field in document.items() if name != "_id"}
    return *verb, _compact(document)


def _changes(before: dict[str, Any], after: dict[str, Any]) -> str:
    sides = ((name, _compact(before.get(name, _ABSENT)), _compact(after.get(name, _ABSENT))) for name in before | after)
    return ", ".join(f"{name}: {old} -> {new}" for name, old, new in sides if old != new) or "(no field changed)"


def _identifier(key: Any) -> str:
    if isinstance(key, dict) and key.keys() == {"$oid"}:
        return str(key["$oid"])
    return _compact(key["_id"] if isinstance(key, dict) and key.keys() == {"_id"} else key)


def _compact(value: Any) -> str:
    return "(absent)" if value is _ABSENT else json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str)


def _parsed(data: bytes | None) -> Any:
    """JSON where it is JSON, else text: another tool may write to the same topic."""
    if data is None:
        return None
    try:
        return json.loads(data, parse_constant=str)
    except (ValueError, RecursionError):
        return key_text(data)
