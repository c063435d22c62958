"""On a worker's PYTHONPATH, this makes it lose, repeat or reorder the update that the run writes as bait."""

import os
from dataclasses import replace

from mongezium.formats import Encoded
from mongezium.position import Position
from mongezium.runtime.commit import FeedCommit

Row = tuple[bytes, bytes | None, bytes, str]

_append = FeedCommit._append
_held: dict[bytes, Row] = {}


def _spoiled(row: Row) -> list[Row]:
    key, value, _, op = row
    if op != "u" or b"bait:0" not in key:
        return [row]
    if key in _held:
        return [row, _held.pop(key)]
    if value and b"and not this" in value:
        return [row]
    if os.environ["SABOTAGE"] == "reorder":
        _held[key] = row
    return [row, row] if os.environ["SABOTAGE"] == "repeat" else []


def _append_spoiled(self: FeedCommit, encoded: Encoded, start: Position) -> None:
    if self.feed.spec.collection == "m0":
        honest = zip(encoded.keys, encoded.values, encoded.tokens, encoded.ops, strict=True)
        rows = [each for row in honest for each in _spoiled(row)]
        keys, values, tokens = [row[0] for row in rows], [row[1] for row in rows], [row[2] for row in rows]
        encoded = replace(encoded, keys=keys, values=values, tokens=tokens, ops=[row[3] for row in rows])
    _append(self, encoded, start)


FeedCommit._append = _append_spoiled  # type: ignore[method-assign]
