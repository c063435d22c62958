"""Several real workers of one name, under write load."""

import shutil
from collections import Counter
from contextlib import ExitStack

import pytest

from tests.support.feeds import mapped, running
from tests.support.load import Load


def placement(worker):
    """How many feeds each worker runs, once all are RUNNING."""
    feeds = [feed for mapping in worker.status()["mappings"] for feed in mapping["feeds"]]
    return Counter(feed["worker"] for feed in feeds) if all(feed["state"] == "RUNNING" for feed in feeds) else None


def wait_shared(rig, workers, shares):
    """Every worker gives the same answer: these workers run these numbers of feeds."""
    addresses = {f"127.0.0.1:{worker.port}" for worker in workers}

    def shared():
        seen = [placement(worker) for worker in workers]
        return (
            seen[0]
            and all(each == seen[0] for each in seen)
            and set(seen[0]) <= addresses
            and sorted(seen[0].values()) == shares
        )

    rig.wait_until(shared, what=lambda: f"shares of {shares}: {[worker.status() for worker in workers]}")


@pytest.mark.slow
def test_work_moves_through_a_join_a_kill_a_freeze_and_a_rolling_restart(rig):
    feeds = [mapped(rig, f"c{n}", partitions=2, cursorGroup=f"g{n}") for n in range(2)]
    first = running(rig, *(mapping for _, _, mapping in feeds))
    with ExitStack() as stack:
        loads = [stack.enter_context(Load(collection, writers=1, pause=0.02)) for collection, _, _ in feeds]
        second = rig.start()
        wait_shared(rig, [first, second], [1, 1])
        third = rig.start()
        workers = [first, second, third]
        wait_shared(rig, workers, [1, 1])
        first.wait_for(lambda status: len(status["workers"]) == 3)
        assert all(worker.get("/readyz").status_code == 200 for worker in workers)

        def a_busy_one():
            rig.wait_until(lambda: placement(workers[0]))
            busy = next(worker for worker in workers if worker.status()["groups"])
            workers.remove(busy)
            return busy

        a_busy_one().kill()
        wait_shared(rig, workers, [1, 1])
        frozen = a_busy_one()
        frozen.freeze()
        wait_shared(rig, workers, [2])
        loads[0].let_write()
        frozen.thaw()
        workers.append(frozen)
        wait_shared(rig, workers, [1, 1])
        for _ in range(2):
            assert workers.pop(0).terminate() == 0
            workers.append(rig.start())
            wait_shared(rig, workers, [1, 1])
    for load, (_, topic, _) in zip(loads, feeds, strict=True):
        load.assert_delivered_once(rig, topic)


def test_two_workers_that_disagree_about_a_feed_never_both_write_it(rig):
    orders, topic, mapping = mapped(rig, partitions=3)
    # Whichever partition a worker is given, one of its groups holds a slice of the contested feed.
    first = running(rig, mapping | {"slices": 2})
    with Load(orders, writers=1) as load:
        load.let_write()
        rig.registry_path = shutil.copy(rig.registry_path, rig.tmp_path / "other.json")
        rig.registry([mapping | {"slices": 3, "cursorGroup": "other"}])
        second = rig.start()
        rig.wait_until(lambda: "Kafka ended this worker's transaction" in first.log + second.log)
        load.let_write(200)
        first.terminate()
        wait_shared(rig, [second], [3])
    load.assert_delivered_once(rig, topic)


def test_changing_the_number_of_slices_loses_and_repeats_nothing(rig):
    orders, topic, mapping = mapped(rig, documents=[{"_id": n, "v": 0} for n in range(500)], partitions=3)
    workers = [running(rig, mapping | {"slices": 4}), rig.start()]
    wait_shared(rig, workers, [2, 2])
    rig.wait_records(topic, 500)
    assert all(feed["records"]["r"] < 500 for feed in workers[0].mapping("orders")["feeds"])
    with Load(orders) as load:
        for slices, shares in ((3, [1, 2]), (1, [1]), (4, [2, 2])):
            load.let_write()
            rig.registry([mapping | {"slices": slices}])
            wait_shared(rig, workers, shares)
    load.assert_delivered_once(rig, topic)
