"""The release has a cursor group for each database, and today's code one for all. Both name ids and spool folders."""

import shutil
from contextlib import ExitStack

import pytest

from tests.conftest import RIGS
from tests.support.load import Load
from tests.upgrade.scene import open_scene
from tests.upgrade.test_rolling import feeds

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]


def tenants(rig, client, **options):
    collections = [client[f"{rig.name}_t{n}"].create_collection("orders") for n in range(2)]
    topics = [rig.topic(f"t{n}") for n in range(2)]
    mappings = [
        {"name": f"t{n}", "namespace": each.full_name, "topic": topics[n], **options}
        for n, each in enumerate(collections)
    ]
    return list(zip(collections, topics, strict=True)), mappings


def wait_groups(rig, worker, groups):
    def placed():
        return {(each["group"], each["phase"]) for each in feeds(worker)} == {(each, "streaming") for each in groups}

    rig.wait_until(placed, what=lambda: f"feeds to stream in {groups}: {feeds(worker)}")


def test_full_spools_with_the_only_copy_are_sent_before_their_databases_share_a_group(
    release, mongo, tmp_path, request
):
    with open_scene(mongo.uri, tmp_path, kinds=()) as scene:
        rig = scene.rig
        request.node.stash[RIGS] = [rig]
        sources, mappings = tenants(rig, scene.oplog.client, snapshot="never")
        rig.registry(mappings, persistence={"url": scene.oplog.uri}, spool={"directory": "spool", "maxBytes": 1 << 20})
        old = rig.start(release)
        old.wait_running()
        wait_groups(rig, old, by_database := [f"default.{each.database.name}" for each, _ in sources])

        def write(name, size=0):
            for collection, _ in sources:
                collection.insert_one({"_id": name, "text": "x" * size})

        def wait_spooled(name):
            rig.wait_until(lambda: sum(name in each.read_bytes() for each in scene.spool_files()) == 2)

        scene.broker.freeze()
        write("only in the spool", 300_000)
        wait_spooled(b"only in the spool")
        scene.oplog.roll_oplog()
        write("in the oplog too")
        wait_spooled(b"in the oplog too")
        write("beyond the spool", 300_000)
        rig.wait_until(lambda: any(each["spoolFull"] for each in old.status()["groups"]), what="a full spool")
        old.kill()

        new = rig.start()
        rig.wait_until(lambda: [each["name"] for each in new.status()["groups"]] == by_database)
        scene.broker.thaw()
        wait_groups(rig, new, ["default"])
        write("after")
        for _, topic in sources:
            sent = [each.key["_id"] for each in rig.wait_records(topic, 4)]
            assert sent == ["only in the spool", "in the oplog too", "beyond the spool", "after"]
        assert (scene.spool_files(), [each["gaps"] for each in feeds(new)]) == ([], [0, 0])


@pytest.mark.long
def test_beside_the_release_databases_keep_their_groups_and_nothing_is_repeated(rig, release):
    sources, mappings = tenants(rig, rig.client, snapshot="never")
    by_database = [f"default.{each.database.name}" for each, _ in sources]
    registry = rig.registry(mappings, spool={"directory": "spool"})

    def start(pod, env):
        (rig.tmp_path / pod).mkdir(exist_ok=True)
        rig.registry_path = shutil.copy(registry, rig.tmp_path / pod)
        worker = rig.start(env)
        worker.wait_running()
        return worker

    old = start("one", release)
    wait_groups(rig, old, by_database)
    with ExitStack() as stack:
        loads = [stack.enter_context(Load(each, writers=1, pause=0.01, seconds=500)) for each, _ in sources]
        new = start("two", None)
        for _ in range(2):
            wait_groups(rig, new, by_database)
            assert old.terminate() == 0
            wait_groups(rig, new, ["default"])
            loads[0].let_write(20)
            old = start("one", release)
        wait_groups(rig, old, by_database)
    for load, (_, topic) in zip(loads, sources, strict=True):
        load.assert_delivered_once(rig, topic)
