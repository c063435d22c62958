"""What `mongezium try` prints."""

import json

from mongezium.cli.views.terminal import printable
from mongezium.delivery.record import Record
from mongezium.errors.redaction import redact, without_secrets
from mongezium.stages.message import Document
from mongezium.stages.pipeline import Outcome


def as_json(outcome: Outcome) -> str:
    rejected = [
        {"input": record.origin + 1, "code": fault.code, "cause": redact(fault.cause), "cure": redact(fault.cure)}
        for record, fault in outcome.rejected
    ]
    sent = [{"topic": topic} | _members(each) for topic, each in outcome.sent]
    return without_secrets(
        json.dumps({"outputs": list(map(_members, outcome.outputs)), "sent": sent, "rejected": rejected})
    )


def as_text(outcome: Outcome, inputs: int) -> str:
    lines = [
        *(_line("out", each) for each in outcome.outputs),
        *(_line(f"sent to {topic}", each) for topic, each in outcome.sent),
        *(f"#{record.origin + 1} rejected: {fault}" for record, fault in outcome.rejected),
        f"{inputs} in, {len(outcome.outputs)} out, {len(outcome.sent)} sent, {len(outcome.rejected)} rejected.",
    ]
    return "\n".join(printable(without_secrets(each)) for each in lines)


def _members(record: Record) -> Document:
    return {
        "input": record.origin + 1 or None,
        "key": _text(record.key),
        "headers": {name: _text(value) for name, value in record.headers},
        "value": record.value and json.loads(record.value),
    }


def _line(fate: str, record: Record) -> str:
    source = f"#{record.origin + 1} " if record.origin >= 0 else ""
    notes = [] if record.key is None else [f"key {_text(record.key)}"]
    notes += [f"{name} {_text(value)}" for name, value in record.headers]
    return f"{', '.join([source + fate, *notes])}: {_text(record.value) or 'a tombstone'}"


def _text(data: bytes | None) -> str | None:
    return None if data is None else data.decode(errors="backslashreplace")
