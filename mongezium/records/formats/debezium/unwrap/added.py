"""The fields of Debezium's envelope that `addFields` puts beside a document's own."""

import time

from mongezium.codec.transcode import Column, Style, extract
from mongezium.records.base import Binding
from mongezium.records.formats.debezium.format import VERSION, server_name
from mongezium.records.formats.debezium.unwrap.values import text

_COLUMNS: list[Column] = [
    (("clusterTime",), Style.INT),
    (("wallTime",), Style.INT),
    (("lsid",), Style.DEBEZIUM_STRICT_QUOTED),
    (("txnNumber",), Style.INT),
]
_STRING, _INT64 = '"type":"string","optional":true', '"type":"int64","optional":true'
_SNAPSHOT_STATES = "true,first,first_in_data_collection,last_in_data_collection,last,false,incremental"
_SCHEMAS = {
    **dict.fromkeys(("ts_ms", "ts_us", "ts_ns", "txnNumber", "wallTime"), _INT64),
    "ord": '"type":"int32","optional":true',
    "snapshot": f'{_STRING},"name":"io.debezium.data.Enum","version":1,"parameters":{{"allowed":"{_SNAPSHOT_STATES}"}}',
}


class AddedFields:
    def __init__(self, binding: Binding, paths: dict[str, str]) -> None:
        self.names = paths.keys()
        self.schemas = [
            f'{{{_SCHEMAS.get(path.removeprefix("source."), _STRING)},"field":{text(name)}}}'
            for name, path in paths.items()
        ]
        self._members = [(text(name), path) for name, path in paths.items()]
        self._constants = {
            "source.version": text(VERSION),
            "source.connector": '"mongodb"',
            "source.name": text(server_name(binding)),
            "source.db": text(binding.db),
            "source.collection": text(binding.collection),
        }

    def members(self, event: bytes, op: str) -> str:
        """The JSON members for one event."""
        [(cluster, wall, lsid, txn)] = extract([event], _COLUMNS)
        ms = (cluster >> 32) * 1000 if wall is None or op == "r" else wall
        known = self._constants | {
            "op": f'"{op}"',
            "ts_ms": time.time_ns() // 1_000_000,
            "source.ts_ms": ms,
            "source.ts_us": ms * 1000,
            "source.ts_ns": ms * 1_000_000,
            "source.ord": cluster & 0xFFFFFFFF,
        }
        if op == "r":
            known |= {"source.snapshot": '"true"', "source.ord": -1}
        elif wall is not None:
            known["source.wallTime"] = wall
        if lsid is not None and txn is not None:
            known |= {"source.lsid": lsid.decode(), "source.txnNumber": txn}
        return ",".join([f"{name}:{known.get(path, 'null')}" for name, path in self._members])
