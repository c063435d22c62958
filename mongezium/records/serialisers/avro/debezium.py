"""The `debezium` format as Confluent's AvroConverter writes it."""

import json
import time
from typing import Any, cast

from mongezium.codec.transcode import Style
from mongezium.records.base import OPS, Binding, Change, Encoded, not_a_change
from mongezium.records.formats.debezium.format import Debezium
from mongezium.records.formats.debezium.schemas import as_jackson
from mongezium.records.serialisers.avro.binary import (
    NULL,
    PRESENT,
    Schema,
    blocks,
    legal_full_name,
    long,
    optional_string,
    string,
)
from mongezium.records.serialisers.avro.wire import AvroFormat

_RENAMED = {"int32": "int", "int64": "long"}
_NAMELESS = "io.confluent.connect.avro.ConnectDefault"


def from_connect(schema: Schema, enclosing: str = "") -> object:
    made: Schema = {"type": _RENAMED.get(schema["type"], schema["type"])}
    notes = {key: schema[key] for key in ("version", "parameters", "default", "name") if key in schema}
    if schema["type"] == "struct":
        if "name" in schema:
            notes["name"] = legal_full_name(schema["name"])
        namespace, _, name = notes.get("name", _NAMELESS).rpartition(".")
        made = {"type": "record", "name": name} | ({} if namespace == enclosing else {"namespace": namespace})
        made["fields"] = [_field(each, namespace) for each in schema["fields"]]
    elif schema["type"] == "array":
        made["items"] = from_connect(schema["items"], enclosing)
    made |= {f"connect.{key}": value for key, value in notes.items()}
    type_ = made if len(made) > 1 else made["type"]
    if not schema["optional"]:
        return type_
    # A union's default must be of its first type.
    return [type_, "null"] if "default" in schema else ["null", type_]


def _field(schema: Schema, namespace: str) -> Schema:
    made = {"name": schema["field"], "type": from_connect(schema, namespace)}
    return made | {"default": schema.get("default")} if schema["optional"] or "default" in schema else made


class AvroDebezium(AvroFormat):
    """Follows `Debezium.encode` step by step: parsing that one's JSON would take several times as long."""

    def __init__(self, binding: Binding) -> None:
        self._namespace = binding.namespace
        self._debezium = debezium = Debezium(binding)
        value, key = (cast(Schema, from_connect(each)) for each in (debezium.value_schema(), debezium.key_schema()))
        super().__init__(binding, value, key)
        self._whole_key = len(key["fields"]) > 1
        self._with_before, self._with_after = debezium.with_before, binding.mapping.debezium.after
        self._templates = {name: (op, _template(op, debezium, binding)) for name, op in OPS.items()}
        self._columns = debezium.columns(Style.DEBEZIUM_STRICT, Style.JAVA_RELAXED)

    def _encode(self, events: list[bytes], prefix: bytes) -> Encoded:
        encoded = Encoded()
        now = long(time.time_ns() // 1_000_000)
        whole_seconds = self._debezium.release.whole_seconds
        for (
            token, operation, whole_key, identifier, before, after, updated, removed, truncated,
            cluster, wall, lsid, txn, incomplete, replica_set, _, _, damaged,
        ) in self._debezium.rows(events, self._columns):  # fmt: skip
            if operation not in self._templates or whole_key is None or token is None or cluster is None:
                raise not_a_change(self._namespace, operation)
            op, template = self._templates[operation]
            key = self._debezium.key(whole_key, identifier)
            has_before = self._with_before and op in "ud"
            has_after = op != "d" and (self._with_after or operation != "update")
            if (has_before and before is None) or (has_after and (incomplete or after is None)):
                encoded.incomplete += 1
            if damaged:
                encoded.damaged.append(key)
            if op == "r":
                wall = None
            ms = (cluster >> 32) * 1000 if wall is None or whole_seconds else wall
            parts = (
                prefix,
                optional_string(before) if has_before else NULL,
                optional_string(after) if has_after else NULL,
                NULL if updated is None else _update_description(updated, removed, truncated),
                *(long(ms), long(ms * 1000), long(ms * 1_000_000)),
                string(replica_set.encode()) if replica_set else b"\0",
                long(-1 if op == "r" else cluster & 0xFFFFFFFF),
                b"\0\0" if lsid is None or txn is None else optional_string(lsid) + PRESENT + long(txn),
                NULL if wall is None else PRESENT + long(wall),
                now,
            )
            encoded.values.append(template % parts)
            encoded.keys.append(key)
            encoded.tokens.append(token)
            encoded.ops.append(op)
        return encoded

    def _avro_key(self, key: bytes) -> bytes:
        fields = {name: text.encode() for name, text in json.loads(key.decode()).items()}
        return string(fields["id"]) + (optional_string(fields.get("documentKey")) if self._whole_key else b"")

    def _json_key(self, record: dict[str, Any]) -> str:
        fields = {name: text for name, text in record.items() if text is not None}
        return as_jackson(json.dumps(fields, ensure_ascii=False, separators=(",", ":")).encode()).decode()

    def _change(self, record: Any) -> Change:
        return self._debezium.read(json.dumps(record).encode())


def _template(op: str, debezium: Debezium, binding: Binding) -> bytes:
    """A mapping with transaction metadata is written by the converter, so here `transaction` is always null."""
    release = debezium.release

    def constant(*texts: str) -> bytes:
        return b"".join(string(each.encode()) for each in texts).replace(b"%", b"%%")

    def given(field: str, branch: bytes = b"") -> bytes:
        return branch + b"%b" if release.has(field) else b"%.0b"

    def nulls(*fields: str) -> bytes:
        return NULL * sum(map(release.has, fields))

    fine_time = b"" if release.is_before(2, 6, 2) else PRESENT
    return b"".join(
        (
            b"%b" + given("before") + b"%b" + nulls("patch", "filter") + b"%b",  # The prefix, after, updateDescription
            constant(release.label, "mongodb", debezium.server_name),
            b"%b\0" + constant(json.dumps(op == "r"), binding.db),  # ts_ms, snapshot, db
            nulls("sequence") + given("ts_us", fine_time) + given("ts_ns", fine_time) + given("rs"),
            constant(binding.collection) + b"%b" + nulls("h", "tord", "stxnid"),  # collection, ord
            b"%b" + given("wallTime"),  # lsid with txnNumber
            b"\2" + constant(op) + b"\2%b\0",  # op, ts_ms, transaction
        )
    )


def _update_description(updated: bytes, removed: bytes | None, truncated: bytes | None) -> bytes:
    names = [string(each.encode()) for each in _listed(removed)]
    arrays = [string(each["field"].encode()) + long(each["newSize"]) for each in _listed(truncated)]
    removed, truncated = (PRESENT + blocks(each) if each else NULL for each in (names, arrays))
    return b"".join((PRESENT, removed, optional_string(updated), truncated))


def _listed(array: bytes | None) -> Any:
    return () if array is None or array == b"[]" else json.loads(array)
