import json
import random
from contextlib import closing
from uuid import UUID

import pytest
from bson import Binary, json_util
from bson.binary import BinaryVectorDtype

from mongezium.delivery.record import Record
from mongezium.errors import Fault, TransientFault
from mongezium.position import Token
from mongezium.registry.options.pipelines import written
from mongezium.worker.loading import CHECKS
from tests.support.feeds import mapped, running
from tests.support.turbopuffer import FILTERABLE_BYTES, KEY, LocalTurbopuffer

# Beyond 2**53, where a float could not tell one tick from the next.
NOW = 1_800_000_000 << 32
TITLE = {"title": "string"}
HUGE = "private" * FILTERABLE_BYTES


@pytest.fixture
def service():
    with closing(LocalTurbopuffer()) as service:
        yield service


def change(op, tick, id_, source=None, **fields):
    envelope = {"op": op, "before" if op == "d" else "after": {"_id": id_, **fields}, "source": source or {}}
    token = json.dumps({"_data": Token.at(NOW + tick).data}).encode()
    return Record(b"k", json_util.dumps(envelope).encode(), (("resumeToken", token),), 0)


def test_fields_arrive_as_their_declared_types_and_the_envelope_passes_on(run, service):
    fields = {
        "title": {"type": "string", "fullTextSearch": True},
        "price": {"type": "float", "from": "offer.price"},
        **{"stock": "int", "tags": "[]string", "seen": "datetime", "owner": "uuid", "sold": "bool"},
        **{"vector": "[2]f32", "packed": "[2]f16"},
    }
    record = change(
        "c",
        1,
        {"$oid": "ab" * 12},
        title="lamp",
        offer={"price": {"$numberDecimal": "9.5"}},
        stock=2**62 + 1,
        tags=["a"],
        seen={"$date": "2024-05-06T07:08:09Z"},
        owner=Binary.from_uuid(UUID(int=5)),
        vector=[1, 0.5],
        packed=Binary.from_vector([0.25, 2.0], BinaryVectorDtype.FLOAT32),
        unmapped=1,
    )
    assert run([service.stage(fields)], [record]).outcome.outputs == [record]
    assert service.rows["ab" * 12] == {
        **{"id": "ab" * 12, "mongezium_version": NOW + 1, "title": "lamp", "price": 9.5, "stock": 2**62 + 1},
        **{"tags": ["a"], "seen": "2024-05-06T07:08:09.000+00:00", "owner": str(UUID(int=5)), "sold": None},
        **{"vector": [1, 0.5], "packed": [0.25, 2]},
    }
    assert service.schema["title"] == {"type": "string", "full_text_search": True}
    assert service.requests[0]["distance_metric"] == "cosine_distance"


def test_an_older_change_never_replaces_or_deletes_a_newer_row(opened, service):
    send = opened([service.stage(TITLE)])
    send([change("c", 5, each, title="new") for each in "abc"])
    send([change("u", 4, "a", title="old"), change("d", 4, "b"), change("d", 9, "c")])
    assert service.column("title") == {"a": "new", "b": "new"}


def test_the_later_of_two_writes_in_one_transaction_wins(opened, service):
    send = opened([service.stage(TITLE)])
    send([change("c", 5, "a", title="1"), change("u", 5, "a", title="2"), change("c", 5, "b")])
    assert service.column("title") == {"a": "2", "b": None}
    send([change("u", 5, "a", title="3"), change("d", 5, "b")])
    assert service.column("title") == {"a": "3"}


def test_a_snapshot_yields_to_a_change_at_its_own_token(opened, service):
    send = opened([service.stage(TITLE)])
    send([change("u", 5, "a", title="changed")])
    send([change("r", 5, "a", title="copied")])
    send([change("d", 5, "a", {"ord": 4})])
    assert service.column("title") == {"a": "changed"}


def test_the_stub_of_a_vanished_document_is_no_row(opened, service):
    send, incomplete = opened([service.stage({"vector": "[1]f32"})]), {"incomplete": True}
    send([change("c", 1, "a", vector=[1])])
    assert not send([change("u", 2, "a", incomplete), change("u", 3, "b", incomplete, vector=[2])]).rejected
    assert service.column("vector") == {"b": [2]}


def test_replays_from_any_point_end_in_the_same_rows(opened, service):
    chance, send = random.Random(7), opened([service.stage({"n": "int"}, idType="uint")])
    history = [(chance.choice("uud"), n // 3, chance.randrange(8), n) for n in range(150)]
    at = 0
    while at < len(history):
        start = max(0, at - chance.choice([0, 0, 12]))
        at = start + chance.randint(1, 15)
        send([change(op, tick, id_, n=n) for op, tick, id_, n in history[start:at]])
    last = {id_: (op, n) for op, _, id_, n in history}
    assert service.column("n") == {id_: n for id_, (op, n) in last.items() if op != "d"}


def test_an_outage_is_shown_and_outlasted(run, service):
    service.troubles, shown = [429, 503, "drop"], []
    assert not run([service.stage(TITLE)], [change("c", 1, "a", title="x")], waiting=shown.append).rejected
    assert service.column("title") == {"a": "x"}
    assert len({each.cause for each in shown if isinstance(each, TransientFault)}) == 3
    assert shown[-1] is None


@pytest.mark.parametrize("halting", [False, True])
@pytest.mark.parametrize("title", [HUGE, ["private"]], ids=["by the service", "by the mapping"])
def test_a_rejected_row_is_singled_out_with_its_payload(run, service, title, halting):
    records = [change("c", 1, "a", title="fit"), change("u", 2, "a", title=title), change("c", 3, "b", title="later")]
    [rejection] = run([service.stage(TITLE)], records, halting).outcome.rejected
    assert rejection.record.value == records[1].value
    assert "private" not in str(rejection.fault)
    assert service.column("title") == ({"a": "fit"} if halting else {"a": "fit", "b": "later"})


def test_what_makes_no_row_is_rejected_without_a_request(run, service):
    vectors = [None, [1], [1, "2"], [1, 1e39], [1, {"$numberDouble": "NaN"}], [1, True]]
    records = [change("c", 1, "a", vector=each) for each in vectors]
    records += [change("c", 1, each, vector=[1, 2]) for each in (None, 1, "", "é" * 33, {"a": 1})]
    records += [{"no": "envelope"}, change("c", 1, "a", vector=[1, 2])._replace(headers=())]
    assert len(run([service.stage({"vector": "[2]f32"})], records).rejected) == len(records)
    assert not service.requests


@pytest.mark.parametrize(
    ("options", "words"),
    [({"apiKey": "tpuf_wrong_1"}, "refuses the key"), ({"namespace": "other"}, "404"), ({"idType": "uuid"}, "schema")],
)
def test_wrong_settings_fail_the_stage_and_blame_no_row(run, service, options, words):
    service.schema["id"] = "string"
    with pytest.raises(Fault, match=words) as raised:
        run([service.stage(TITLE, **options)], [change("c", n, str(UUID(int=n))) for n in range(4)])
    assert not isinstance(raised.value, TransientFault)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"fields": {"a": "text"}}, "is not a type"),
        ({"fields": {"id": "string"}}, "reserved"),
        ({"fields": {"vector": "[]float"}}, "for vectors"),
        ({"namespace": "a/b"}, "up to 128"),
        ({"baseUrl": None}, "either"),
        ({"apiKey": KEY + "\n"}, "line break"),
    ],
)
def test_bad_options_are_refused_at_load(service, tmp_path, options, words):
    with pytest.raises(ValueError, match=words) as raised:
        written([service.stage(**{"fields": TITLE} | options)], tmp_path, CHECKS)
    assert KEY not in str(raised.value)


def test_a_worker_killed_between_a_write_and_its_commit_leaves_an_exact_mirror(rig, service):
    dead = rig.topic("dead")
    options = {"pipeline": [service.stage(TITLE, idType="uint")], "onError": "dead_letter", "deadLetterTopic": dead}
    items, topic, mapping = mapped(rig, documents=[{"_id": n, "title": "copied"} for n in range(40)], **options)
    worker = running(rig, mapping)
    rig.wait_records(topic, 40)
    service.applied = worker.kill
    items.update_many({"_id": {"$lt": 20}}, {"$set": {"title": "changed"}})
    rig.wait_until(lambda: not worker.running, what="the kill")
    service.applied, service.troubles = lambda: None, [503]
    assert "changed" in service.column("title").values()
    items.delete_many({"_id": {"$mod": [3, 0]}})
    items.insert_many([{"_id": 99, "title": HUGE}, {"_id": 3, "title": "back"}])
    rig.start()
    [letter] = rig.wait_records(dead, 1)
    assert HUGE in json.dumps(letter.value)
    assert len(rig.wait_records(topic, 75)) == 40 + 20 + 14 + 1
    assert service.column("title") == {each["_id"]: each["title"] for each in items.find({"_id": {"$ne": 99}})}
