"""Snapshots of capped and clustered collections, which older versions read differently."""

import pytest

from mongezium.sandbox import MongoDB
from tests.support.feeds import running, wait_error, wait_feed, wait_streaming
from tests.support.partial import faults_in, hot
from tests.support.sparse import SPARSE

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", params=["6.0", "7.0"])
def server(request):
    with MongoDB(request.param, test_commands=True) as server:
        yield server


@pytest.fixture
def rig(server, kafka, make_rig):
    return make_rig(server.uri, kafka.bootstrap)


def mapping_of(rig, collection, suffix="orders", **options):
    return {"name": suffix, "namespace": collection.full_name, "topic": rig.topic(suffix), **options}


def test_a_capped_collection_is_copied_once_and_takes_no_changing_document_back(rig):
    quiet, busy = (rig.db.create_collection(name, capped=True, size=1 << 20) for name in ("quiet", "busy"))
    for each in (quiet, busy):
        each.insert_many([{"_id": n, "v": 0, "whole": True} for n in reversed(range(20))])
    partial = {"format": "change_stream", "changeStream": {"fullDocument": "default"}}
    mappings = [
        mapping_of(rig, quiet, "quiet", snapshotChunkSize=3),
        mapping_of(rig, busy, "busy", snapshotChunkSize=3),
        mapping_of(rig, busy, "partial", snapshotChunkSize=3, **partial),
    ]
    with hot([busy]):
        worker = running(rig, *mappings)
        rig.wait_until(lambda: worker.log.count("the snapshot is complete") == 3, 60)
    rig.assert_mirrors(busy, mappings[1]["topic"])
    assert [faults_in(rig.records(each["topic"]), 20) for each in mappings] == [[]] * 3
    assert len(rig.records(mappings[0]["topic"])) == 20


@pytest.mark.parametrize("sparse", [False, True])
def test_a_clustered_collection_is_copied_without_a_scan_for_each_chunk(rig, sparse):
    orders = rig.db.create_collection("orders", clusteredIndex={"key": {"_id": 1}, "unique": True})
    ids = [*range(5000), *(f"s{n}" for n in range(5000))]
    wanted = {ids[0], ids[-1]} if sparse else set(ids)
    orders.insert_many([{"_id": each, "work": 2000, "limit": 10**9 * (each in wanted)} for each in ids])
    mapping = mapping_of(rig, orders, snapshotChunkSize=200, **({"filter": SPARSE} if sparse else {}))
    rig.db.command("profile", 2, filter={"ns": orders.full_name, "op": "query"})
    wait_streaming(running(rig, mapping))
    assert sorted(str(each.value["after"]["_id"]) for each in rig.records(mapping["topic"])) == sorted(map(str, wanted))
    assert len(ids) <= sum(each.get("docsExamined", 0) for each in rig.db.system.profile.find()) < 5 * len(ids)


def test_a_refusal_that_will_not_pass_fails_the_mapping_by_name_until_it_is_restarted(rig):
    orders = rig.db.create_collection("orders")
    orders.insert_one({})
    mapping = mapping_of(rig, orders)
    refusal = {"failCommands": ["find"], "namespace": orders.full_name, "errorCode": 72}
    rig.client.admin.command("configureFailPoint", "failCommand", mode="alwaysOn", data=refusal)
    rig.registry([mapping])
    worker = rig.start()
    try:
        failed = wait_error(worker, "snapshot_refused")
    finally:
        rig.client.admin.command("configureFailPoint", "failCommand", mode="off")
    assert failed["state"] == "FAILED" and orders.full_name in failed["error"]["cause"]
    assert wait_feed(worker, lambda each: each["errors"])["errors"] == {"snapshot_refused": 1}
    worker.http.post("/connectors/orders/restart").raise_for_status()
    rig.assert_mirrors(orders, mapping["topic"])
