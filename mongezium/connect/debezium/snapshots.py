"""Where a Debezium connector starts, and which documents it copies first."""

import re

from mongezium.connect.debezium.filters import COLLECTIONS, Captured, add_override, any_of, patterns_in
from mongezium.connect.mongo_kafka.lenient_json import read_shell_json
from mongezium.connect.reading import Reader
from mongezium.position import Token
from mongezium.registry import expressions
from mongezium.registry.problems import quoted

MODE, START = "snapshot.mode", "capture.start.op.time"
INCLUDED, FILTERS = "snapshot.include.collection.list", "snapshot.collection.filter.overrides"
BY_PARTS = "snapshot.mode.configuration.based."
MODES = ("initial", "when_needed", "no_data", "never", "initial_only", "always", "configuration_based")


def read_start(reader: Reader, captured: Captured) -> None:
    mode = _mode(reader)
    reader.set("snapshot", mode, MODE)
    if mode != "never":
        _read_included(reader, captured, mode)
    _read_filters(reader, captured)
    # Debezium, too, stops when its position has left the oplog.
    reader.set("onHistoryLost", "fail", MODE)
    if size := reader.number("snapshot.fetch.size"):
        reader.set("snapshotChunkSize", size, "snapshot.fetch.size")
    if 2**32 <= (start := reader.number(START, -1)) < 2**63:
        reader.set("startAt", {"resumeToken": {"_data": Token.at(start).data}}, START)
    elif start != -1:
        reader.refuse(START, "This is not a BSON timestamp. Multiply the seconds since 1970 by 4294967296.")


def _mode(reader: Reader) -> str:
    if reader.text(MODE).lower() == "custom":
        reader.refuse(MODE, f"A Java class cannot run here. Use `{INCLUDED}` and `{FILTERS}`.")
        return "initial"
    mode = reader.choice(MODE, *MODES)
    if mode != "configuration_based":
        return mode.replace("no_data", "never")
    copies = reader.flag(f"{BY_PARTS}snapshot.data")
    if reader.flag(f"{BY_PARTS}start.stream"):
        healing = "when_needed" if reader.flag(f"{BY_PARTS}snapshot.on.data.error") else "initial"
        return healing if copies else "never"
    if not copies:
        reader.refuse(f"{BY_PARTS}start.stream", "With no snapshot either, nothing would be sent. Set this to true.")
    return "initial_only"


def _read_included(reader: Reader, captured: Captured, mode: str) -> None:
    patterns = patterns_in(reader, INCLUDED, literal=False)
    if not patterns or ".*" in patterns or set(reader.items(INCLUDED)) == set(reader.items(COLLECTIONS)):
        return
    pattern, mapping = f"(?i:{any_of(patterns)})", reader.draft.mapping
    verdicts = {bool(expressions.fullmatch(pattern, each)) for each in captured.namespaces or ()}
    if verdicts == {True}:
        return
    if mode != "initial_only":
        mapping["snapshot"] = "never"
        if verdicts != {False}:
            add_override(reader, pattern, {"snapshot": mode}, INCLUDED)
    elif verdicts == {False}:
        reader.refuse(INCLUDED, "This holds no captured collection, so `initial_only` would send nothing.")
    elif "namespacePattern" in mapping:
        # The others are neither copied nor streamed.
        mapping["namespacePattern"] = f"(?={pattern}$){mapping['namespacePattern']}"


def _read_filters(reader: Reader, captured: Captured) -> None:
    listed = reader.items(FILTERS)
    for namespace in reader.under(f"{FILTERS}."):
        if namespace not in listed:
            reader.warn_ignored(f"{FILTERS}.{namespace}", f"`{FILTERS}` does not list this collection.")
    for namespace in listed:
        name = f"{FILTERS}.{namespace}"
        if not reader.text(name):
            reader.warn(FILTERS, f"`{name}` gives no query, so all of {quoted(namespace)} is copied.")
        elif not (query := read_shell_json(reader, name, dict)):
            continue
        elif captured.namespaces == [namespace]:
            reader.set("snapshotFilter", query, name)
        elif captured.namespaces is None or namespace.lower() in map(str.lower, captured.namespaces):
            add_override(reader, re.escape(namespace), {"snapshotFilter": query}, name)
        else:
            reader.warn_ignored(name, f"{quoted(namespace)} is not captured.")
