"""A snapshot whose filter or query matches little of its collection."""

import pytest

from tests.support.feeds import feed, mapped, running, wait_feed, wait_streaming
from tests.support.sparse import SPARSE

pytestmark = pytest.mark.slow

COUNT = 30_000


@pytest.mark.parametrize("asked", [False, True])
@pytest.mark.long
def test_a_sparse_scan_lets_neighbours_stream_and_ends_though_it_outlasts_the_history_window(tiny_rig, asked):
    rig = tiny_rig
    rig.client.admin.command("setParameter", minSnapshotHistoryWindowInSeconds=5)
    ids = [*range(COUNT // 2), *(f"s{n:05}" for n in range(COUNT // 2))]
    wanted = [ids[1], ids[-2]]
    documents = [{"_id": each, "work": 2000, "limit": 10**9 * (each in wanted)} for each in ids]
    _, topic, mapping = mapped(rig, documents=documents, **({"snapshot": "never"} if asked else {"filter": SPARSE}))
    neighbour, neighbours_topic, neighbours_mapping = mapped(rig, "neighbour", snapshot="never")
    rig.db.command("profile", 2, filter={"ns": f"{rig.name}.orders", "op": "query"})
    worker = running(rig, mapping, neighbours_mapping)
    if asked:
        worker.http.post("/connectors/orders/snapshot", json={"query": SPARSE}).raise_for_status()
        wait_feed(worker, lambda feed: feed["phase"] == "snapshot")
    neighbour.insert_one({})
    wait_feed(worker, lambda feed: feed["records"]["c"], "neighbour")
    assert feed(worker)["records"]["r"] < 2
    wait_streaming(worker)
    rig.assert_mirrors(neighbour, neighbours_topic)
    assert [record.value["after"]["_id"] for record in rig.records(topic)] == wanted
    assert max(each.get("docsExamined", 0) for each in rig.db.system.profile.find()) < COUNT / 2
