"""On a worker's PYTHONPATH, this makes it lose, repeat or reorder the update that the run writes as bait."""

import os

from mongezium.failpoints import Failpoint, arm
from mongezium.records import Encoded

Row = tuple[bytes, bytes | None, bytes, str]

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


def _spoil(collection: str, encoded: Encoded) -> None:
    if collection == "m0":
        honest = zip(encoded.keys, encoded.values, encoded.tokens, encoded.ops, strict=True)
        rows = [each for row in honest for each in _spoiled(row)]
        encoded.keys, encoded.values = [row[0] for row in rows], [row[1] for row in rows]
        encoded.tokens, encoded.ops = [row[2] for row in rows], [row[3] for row in rows]


arm(Failpoint.ENCODED, _spoil)
