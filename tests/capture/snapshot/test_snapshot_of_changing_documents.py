"""A snapshot sends every document whole, even where the updates that it meets do not."""

import pytest

from tests.support.feeds import running, wait_feed, wait_streaming
from tests.support.partial import faults_in, hot, partial_mappings

pytestmark = pytest.mark.slow


def test_documents_that_never_stop_changing_are_sent_whole_and_never_go_back_across_a_kill(rig):
    feeds = partial_mappings(rig, 12, snapshotChunkSize=1)
    rig.registry([mapping for _, _, mapping in feeds.values()])
    with hot([collection for collection, _, _ in feeds.values()], in_transactions=True):
        worker = running(rig)
        wait_feed(worker, lambda feed: not feed["snapshot"] or feed["snapshot"]["copied"], "default")
        worker.kill()
        worker = running(rig)
        for name in feeds:
            wait_streaming(worker, name)
    faults = {name: faults_in(rig.records(topic), 12)[:2] for name, (_, topic, _) in feeds.items()}
    assert faults == {name: [] for name in feeds}


@pytest.mark.parametrize("name", ["default", "lookup"])
def test_a_snapshot_that_is_asked_for_sends_a_hot_document_whole_again(rig, name):
    [(collection, topic, mapping)] = partial_mappings(rig, 1, [name], snapshot="never").values()
    worker = running(rig, mapping)
    with hot([collection]):
        rig.wait_records(topic, 1)
        worker.http.post(f"/connectors/{name}/snapshot", json={}).raise_for_status()
        rig.wait_until(lambda: "the snapshot is complete" in worker.log)
    assert faults_in(rig.records(topic), 1) == []
