"""Where the connector's first start begins, and what it copies."""

import re
from datetime import UTC, datetime
from typing import Any

from mongezium.connect.mongo_kafka.lenient_json import read_shell_json
from mongezium.connect.reading import Reader
from mongezium.position import Token
from mongezium.registry import expressions, java_regex
from mongezium.registry.problems import quoted

START_TIME = "startup.mode.timestamp.start.at.operation.time"
COPY_PREFIXES = ("startup.mode.copy.existing.", "copy.existing.")
MODES = ("latest", "timestamp", "copy_existing")
_OF_EVENTS = ("ns", "fullDocument", "operationType", "documentKey")


def read_startup(reader: Reader) -> None:
    mode = reader.choice("startup.mode", *MODES)
    if reader.flag("copy.existing") and not reader.text("startup.mode"):
        mode = "copy_existing"
    reader.draft.mapping["snapshot"] = "never"
    if mode == "copy_existing":
        _read_copied_namespaces(reader, _copy_property(reader, "namespace.regex"))
        _read_copy_pipeline(reader, _copy_property(reader, "pipeline"))
    if mode == "timestamp" and reader.text(START_TIME):
        reader.set("startAt", _start(reader), START_TIME)
    elif reader.text(START_TIME):
        reader.warn(START_TIME, "This has no effect without `startup.mode=timestamp`.")


def _copy_property(reader: Reader, name: str) -> str:
    return next((prefix + name for prefix in COPY_PREFIXES if reader.text(prefix + name)), "")


def _read_copied_namespaces(reader: Reader, name: str) -> None:
    mapping, db = reader.draft.mapping, reader.text("database")
    try:
        pattern = java_regex.pattern(reader.text(name))
    except ValueError as error:
        reader.refuse(name, str(error))
        return
    if namespace := mapping.get("namespace"):
        mapping["snapshot"] = "initial" if expressions.search(pattern, namespace) else "never"
    elif pattern.removeprefix("^").removesuffix("$") in ("", ".*", f"{db}.*", rf"{db}\..*"):
        mapping["snapshot"] = "initial"
    else:
        reader.set("overrides", [{"namespacePattern": f".*?(?:{pattern}).*", "snapshot": "initial"}], name)


def _read_copy_pipeline(reader: Reader, name: str) -> None:
    stages: list[Any] = read_shell_json(reader, name, list)
    match stages:
        case [{"$match": dict(query)}, *_]:
            if field := next((each for each in query if each.partition(".")[0] in _OF_EVENTS), None):
                cause = "As in the connector, this sees documents and not events"
                reader.warn(name, f"{cause}: one without a field {quoted(field)} of its own may not be copied.")
    if any(isinstance(each, dict) and "$sort" in each for each in stages):
        reader.warn(name, "Documents are copied in the order of their `_id`, whatever $sort says.")
    if stages:
        reader.set("snapshotPipeline", stages, name)


def _start(reader: Reader) -> object:
    text = reader.text(START_TIME)
    if re.fullmatch(r"[0-9]{1,10}", text):
        return datetime.fromtimestamp(int(text), UTC).isoformat()
    if text.startswith("{"):
        match read_shell_json(reader, START_TIME, dict):
            case {"$timestamp": {"t": int(seconds), "i": int(step)}} if 0 < seconds < 2**32 and 0 <= step < 2**32:
                return {"resumeToken": {"_data": Token.at(seconds << 32 | step).data}}
    return text
