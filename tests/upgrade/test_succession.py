"""One worker stores state and is killed, and a worker of another release goes on from it."""

import pytest
from bson import Int64

from tests.conftest import RIGS
from tests.support.feeds import delete_topics, mapped, wait_feed
from tests.upgrade.scene import open_scene

pytestmark = pytest.mark.slow


@pytest.fixture(params=["upgrade", pytest.param("rollback", marks=pytest.mark.long)])
def succession(request, release):
    """The environments of the first worker and of the second."""
    return (release, None) if request.param == "upgrade" else (None, release)


@pytest.mark.timeout(900)
def test_every_kind_of_state_is_taken_up_with_nothing_lost_or_repeated(succession, mongo, tmp_path, request):
    with open_scene(mongo.uri, tmp_path) as scene:
        request.node.stash[RIGS] = [scene.rig]
        for kind in scene.kinds if succession[1] else ():
            kind.before_rollback()
        first = scene.start(succession[0])
        scene.fill(first)
        scene.kill_in_an_outage(first)
        second = scene.start(succession[1])
        for kind in scene.kinds:
            kind.check(second)
        feeds = [feed for mapping in second.wait_running()["mappings"] for feed in mapping["feeds"]]
        assert [feed["mapping"] for feed in feeds if feed["gaps"]] == ["gapped"]
        # A note would tell the operator to take a snapshot, as after a change of format.
        assert [note for feed in feeds for note in feed["notes"] if "other settings" in note] == []
        assert second.terminate() == 0


def test_headers_alone_are_enough_to_resume_from(succession, rig):
    orders, _, mapping = mapped(rig, documents=[{"_id": Int64(0)}])
    formats = ("mongezium", "debezium")
    topics = [rig.topic(each) for each in formats]
    rig.registry([mapping | {"name": each, "format": each, "topic": f"{rig.name}.{each}"} for each in formats])
    first = rig.start(succession[0])
    for name in formats:
        wait_feed(first, lambda feed: feed["phase"] == "streaming", name)
    orders.insert_one({"_id": Int64(1)})
    for topic in topics:
        rig.wait_records(topic, 2)
    assert first.terminate() == 0
    delete_topics(rig, f"{rig.name}.state")
    orders.insert_one({"_id": Int64(2)})
    rig.start(succession[1])
    for topic in topics:
        assert [each.value["op"] for each in rig.wait_records(topic, 3)] == ["r", "c", "c"]
