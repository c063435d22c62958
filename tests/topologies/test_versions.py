"""The core of the promise on each release series other than the default."""

import pytest

from mongezium.sandbox import MongoDB
from tests.support.feeds import feed, mapped, running, wait_feed, wait_streaming
from tests.support.load import Load

pytestmark = pytest.mark.slow


@pytest.fixture(params=["6.0", "7.0", "8.3"])
def server(request):
    with MongoDB(request.param) as server:
        assert server.command("buildInfo")["version"].startswith(f"{request.param}.")
        yield server


def test_snapshot_kill_resume_a_split_event_and_a_drop_keep_the_topic_equal(server, kafka, make_rig):
    rig = make_rig(server.uri, kafka.bootstrap)
    documents = [{"_id": n, "v": 0} for n in range(1500)]
    orders, topic, mapping = mapped(rig, documents=documents, snapshot="when_needed", snapshotChunkSize=1)
    files, files_topic, files_mapping = mapped(rig, "files", config={"max.message.bytes": 40 << 20})
    worker = running(rig, mapping, files_mapping)
    with Load(orders) as load:
        wait_feed(worker, lambda feed: feed["records"]["r"])
        assert feed(worker)["phase"] == "snapshot"
        worker.kill()
        load.let_write()
        worker = running(rig, mapping | {"snapshotChunkSize": None}, files_mapping)
        wait_streaming(worker)
    load.assert_delivered_once(rig, topic)

    # With both images and its description, this update is larger than the 16 MB that one event may be.
    files.insert_one({"_id": 1, "text": "a" * 6_000_000})
    files.update_one({"_id": 1}, {"$set": {"text": "b" * 6_000_000}})
    update = rig.wait_records(files_topic, 2)[1].value
    assert (update["before"]["text"], update["after"]["text"]) == ("a" * 6_000_000, "b" * 6_000_000)

    orders.drop()
    orders.insert_one({"_id": "anew"})
    rig.assert_mirrors(orders, topic)
    worker.wait_running()
