"""Judges a topic's records against what happened in the collection. It uses nothing of Mongezium's."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

FINDINGS = ("lost", "repeated", "reordered", "unexplained", "differing")


class Change(NamedTuple):
    """`version` rises with each write to a key. A delete has the version that it removed."""

    key: int
    version: int
    deleted: bool = False


class Record(NamedTuple):
    key: int
    value: dict[str, Any] | None
    partition: int = 0
    offset: int = 0


@dataclass
class Verdict:
    """`findings` holds a line for each breach, by its kind."""

    changes: int = 0
    records: int = 0
    findings: dict[str, list[str]] = field(default_factory=lambda: {kind: [] for kind in FINDINGS})

    def check_changes(self, name: str, happened: set[Change], records: Sequence[Record]) -> None:
        """Every change once, in order per key. A snapshot's record may restate a key, and never take it back."""
        self.changes += len(happened)
        by_key: dict[int, list[Record]] = defaultdict(list)
        for record in records:
            by_key[record.key].append(record)
        sent: Counter[Change] = Counter()
        for history in by_key.values():
            self._check_key(name, history, happened, sent)
            self._check_tombstones(name, history)
        self.findings["lost"] += [f"{name}: {change}" for change in sorted(happened - sent.keys())]

    def check_replay(self, name: str, documents: Iterable[Mapping[str, Any]], records: Sequence[Record]) -> None:
        self.records += len(records)
        replay = {record.key: record.value and record.value["after"] for record in records}
        actual = {document["_id"]: document for document in documents}
        self.findings["differing"] += [
            f"{name}: key {key} replays to {replay.get(key)!s:.200} and is {actual.get(key)!s:.200}"
            for key in sorted(replay.keys() | actual.keys())
            if replay.get(key) != actual.get(key)
        ]

    def _check_key(self, name: str, history: list[Record], happened: set[Change], sent: Counter[Change]) -> None:
        newest = Change(history[0].key, 0)
        for record in history:
            if record.value is None:
                continue
            op = record.value["op"]
            moved = _move_in(record, happened)
            image = record.value["before" if op == "d" else "after"]
            change = Change(record.key, image.get("v", -1), op == "d")
            preloaded = op == "r" and change.version == 0
            if op != "r":
                sent[moved or change] += 1
            if change not in happened and not preloaded:
                self._note("unexplained", name, record, f"{op} {change}")
            elif op != "r" and sent[moved or change] > 1:
                self._note("repeated", name, record, f"{op} {change}")
            elif record.partition != history[0].partition or (
                change < newest and not _moved_and_written_again(history, record)
            ):
                self._note("reordered", name, record, f"{op} {change} after {newest}")
            newest = max(newest, change)

    def _check_tombstones(self, name: str, history: list[Record]) -> None:
        ops = [record.value["op"] if record.value else "-" for record in history]
        for record, before, op, after in zip(history, ["", *ops], ops, [*ops[1:], ""], strict=False):
            if op == "-" and before != "d":
                self._note("repeated", name, record, f"a tombstone of key {record.key} that follows no delete")
            if op == "d" and after != "-":
                self._note("lost", name, record, f"the tombstone of key {record.key}")

    def _note(self, kind: str, name: str, record: Record, what: str) -> None:
        self.findings[kind].append(f"{name}[{record.partition}]@{record.offset}: {what}")


def _moved_and_written_again(history: list[Record], record: Record) -> bool:
    """Whether the record's transaction moved its key and wrote it again. MongoDB orders those only by shard."""
    transaction = _transaction(record)
    together = [each.value for each in history if each.value and transaction and _transaction(each) == transaction]
    regions = {image.get("region") for each in together for image in (each["before"], each["after"]) if image}
    return len(together) > 2 and len(regions) > 1


def _transaction(record: Record) -> tuple[object, object] | None:
    source = (record.value or {}).get("source", {})
    return (source["lsid"], source["txnNumber"]) if "lsid" in source else None


def _move_in(record: Record, happened: set[Change]) -> Change | None:
    """The delete that this record stands for: the old shard's half of a move may be sent as an update."""
    value = record.value
    if value is None or value["op"] != "u" or "updateDescription" in value:
        return None
    delete = Change(record.key, value["before"].get("v", -1), deleted=True)
    return delete if delete in happened and value["before"].get("region") != value["after"].get("region") else None
