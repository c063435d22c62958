"""Workers of a release and of today's code share one deployment, under write load."""

import shutil
from contextlib import ExitStack

import pytest

from tests.api.connect import call, config
from tests.support.feeds import mapped, nudge, wait_feed
from tests.support.load import Load
from tests.support.parts import part, values

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


class Fleet:
    """Two pods, each with its own copy of the registry and so its own spool."""

    def __init__(self, rig):
        self.rig, self.pods, self.loads = rig, {}, []
        self._registry = rig.registry_path

    def start(self, pod, env):
        folder = self.rig.tmp_path / pod
        folder.mkdir(exist_ok=True)
        self.rig.registry_path = shutil.copy(self._registry, folder)
        self.pods[pod] = self.rig.start(env)
        self.settle()
        return self.pods[pod]

    def stop(self, pod):
        assert self.pods.pop(pod).terminate() == 0
        self.settle()

    def kill(self, pod):
        self.pods.pop(pod).kill()
        self.settle()

    def settle(self):
        """Wait until all agree that every feed runs, and where, and each has committed what it was given."""
        self.rig.wait_until(self._agreed, what=lambda: f"the workers to agree: {self._placements()}")
        before = {pod: self._sent(worker) for pod, worker in self.pods.items()}
        if self.loads:
            self.rig.wait_until(
                lambda: all(self._sent(worker) > before[pod] for pod, worker in self.pods.items()),
                what=lambda: f"every worker to send records: {self._placements()}",
            )

    def _agreed(self):
        first, *others = self._placements()
        running = {("RUNNING", f"127.0.0.1:{worker.port}") for worker in self.pods.values()}
        return set(first.values()) == running and all(each == first for each in others)

    def _placements(self):
        return [{feed["id"]: (feed["state"], feed["worker"]) for feed in feeds(each)} for each in self.pods.values()]

    def _sent(self, worker):
        return sum(sum(feed["records"].values()) for feed in feeds(worker) if feed["local"])


def feeds(worker):
    """Fails if the worker has exited."""
    return [feed for mapping in worker.status()["mappings"] for feed in mapping["feeds"]]


@pytest.mark.long
def test_a_rolling_update_and_its_rollback_lose_and_repeat_nothing_and_no_worker_exits(rig, release):
    options = {"a": {"cursorGroup": "g1"}, "b": {"cursorGroup": "g2"}, "c": {"cursorGroup": "g3"}, "d": {"slices": 2}}
    sources = {name: mapped(rig, name, [{"_id": 0, "v": 0}], 2, **own) for name, own in options.items()}
    topics, counts = [topic for _, topic, _ in sources.values()], rig.topic("counts")
    rig.registry(
        [mapping for _, _, mapping in sources.values()],
        parts=[part("counts", topics[0], counts, [{"$group": {"_id": "all", "n": {"$sum": 1}}}])],
        stages={"database": rig.name},
        spool={"directory": "spool"},
    )
    fleet = Fleet(rig)
    fleet.start("one", release)
    with ExitStack() as stack:

        def write_to(collection):
            fleet.loads.append(stack.enter_context(Load(collection, writers=1, pause=0.05, seconds=800)))

        for collection, _, _ in sources.values():
            write_to(collection)
        old = fleet.start("two", release)
        fleet.stop("one")
        new = fleet.start("one", None)

        # A group whose name sorts first, which both releases must give to the same worker.
        topics.append(rig.topic("e"))
        call(new, "PUT", "/connectors/e/config", 201, config(rig, "e", cursorGroup="a0"))
        old.wait_running("e")
        write_to(rig.db.e)
        fleet.settle()

        # Each carries out orders that the other took.
        for giver, owner in (old, new), (new, old):
            name = next(each["mapping"] for each in feeds(owner) if each["local"] and each["mapping"] in "abce")
            call(giver, "PUT", f"/connectors/{name}/pause", 202)
            giver.wait_state("PAUSED", name)
            call(giver, "PUT", f"/connectors/{name}/resume", 202)
            call(giver, "POST", f"/connectors/{name}/snapshot", 202)
            wait_feed(giver, lambda feed: nudge(rig) and feed["records"]["r"] and has_honoured_a_request(feed), name)
        fleet.settle()

        fleet.kill("two")
        fleet.start("two", None)
        fleet.kill("one")
        fleet.start("one", release)
        fleet.stop("two")

    for load, topic in zip(fleet.loads, topics, strict=True):
        load.assert_delivered_once(rig, topic, snapshots=2)
    total = len(rig.records(topics[0]))
    assert [each["n"] for each in values(rig, counts, total)] == list(range(1, total + 1))
    assert [worker.log_path.name for worker in rig.workers if "Traceback" in worker.log] == []


def has_honoured_a_request(feed):
    return feed["position"] and feed["position"]["request"] and not feed["snapshot"]
