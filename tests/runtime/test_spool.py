"""The spool keeps the oplog from outrunning a worker whose Kafka is down."""

import shutil

import pytest

from mongezium.sandbox import Kafka
from tests.support.feeds import delete_topics, feed, mapped, ops, running, wait_error, wait_feed, wait_streaming


@pytest.fixture(scope="module")
def broker():
    with Kafka() as kafka:
        yield kafka


@pytest.fixture
def outage(broker, tiny_oplog, make_rig):
    yield Outage(make_rig(tiny_oplog.uri, broker.bootstrap), broker, tiny_oplog)
    broker.thaw()


class Outage:
    def __init__(self, rig, broker, oplog):
        self.rig, self.broker, self.oplog = rig, broker, oplog
        self.orders, self.topic, self.mapping = mapped(rig, partitions=2)
        self.folder = rig.tmp_path / "spool"
        self.written = 0

    def begin(self, max_bytes=1 << 30):
        worker = running(
            self.rig, self.mapping, spool={"directory": str(self.folder), "maxBytes": max_bytes}, heartbeatSeconds=0.5
        )
        wait_streaming(worker)
        self.write(10)
        wait_feed(worker, lambda feed: feed["records"]["c"] == 10)
        assert self.files() == []
        self.broker.freeze()
        return worker

    def write(self, count, size=100):
        self.orders.insert_many({"_id": n, "x": "x" * size} for n in range(self.written, self.written + count))
        self.written += count

    def write_to_spool(self, count):
        self.write(count)
        self.orders.insert_one({"_id": (marker := f"marker {self.written}")})
        self.written += 1
        self.rig.wait_until(lambda: any(marker.encode() in each.read_bytes() for each in self.files()))

    def files(self):
        return sorted(self.folder.glob("*/*.spool"))

    def assert_whole(self, worker):
        self.rig.assert_mirrors(self.orders, self.topic)
        assert ops(self.rig.records(self.topic)) == "c" * self.written
        self.rig.wait_until(lambda: not self.files() and worker.status()["groups"][0]["spoolBytes"] == 0)
        assert wait_streaming(worker)["gaps"] == 0


def test_it_outlasts_the_oplog_through_a_kill_and_a_restart_while_kafka_is_still_down(outage):
    worker = outage.begin()
    outage.write_to_spool(500)
    outage.oplog.roll_oplog()
    outage.write_to_spool(10)
    worker.kill()
    worker = outage.rig.start()
    outage.write_to_spool(500)
    outage.oplog.roll_oplog()
    second = outage.rig.start()
    assert second.wait(30) == 1 and "Another worker is using the spool" in second.log
    outage.broker.thaw()
    outage.assert_whole(worker)


@pytest.mark.slow
@pytest.mark.parametrize("harm", ["torn", "corrupt", "lost", "stale"])
def test_a_harmed_spool_means_reading_the_oplog_again(outage, harm):
    worker = outage.begin()
    outage.write_to_spool(200), outage.write_to_spool(200)
    worker.kill()
    outage.broker.thaw()
    [path] = outage.files()
    content = path.read_bytes()
    if harm == "torn":
        path.write_bytes(content[: len(content) * 3 // 4])
    elif harm == "corrupt":
        path.write_bytes(content.replace(b"marker", b"MARKER", 1))
    elif harm == "lost":
        shutil.rmtree(outage.folder)
    else:
        worker = outage.rig.start()
        outage.write(5)
        outage.assert_whole(worker)
        worker.kill()
        path.write_bytes(content)
    outage.write(5)
    outage.assert_whole(outage.rig.start())


@pytest.mark.slow
def test_a_torn_spool_and_a_rolled_oplog_are_a_recorded_gap(outage):
    worker = outage.begin()
    outage.write_to_spool(200), outage.write_to_spool(200)
    worker.kill()
    outage.broker.thaw()
    [path] = outage.files()
    path.write_bytes(path.read_bytes().partition(b"marker 411")[0])
    outage.oplog.roll_oplog()
    wait_feed(outage.rig.start(), lambda feed: feed["gaps"] == 1)
    assert 211 <= len(outage.rig.records(outage.topic)) < outage.written


@pytest.mark.slow
def test_at_its_cap_reading_pauses_and_status_says_so(broker, mongo, make_rig):
    outage = Outage(make_rig(mongo.uri, broker.bootstrap), broker, None)
    worker = outage.begin(max_bytes=40 << 20)
    try:
        outage.write(1000, size=100_000)
        assert "maxBytes" in wait_error(worker, "spool_full")["error"]["cure"]
        assert worker.status()["groups"][0]["spoolFull"]
        assert 20 << 20 < sum(each.stat().st_size for each in outage.files()) <= 40 << 20
    finally:
        broker.thaw()
    wait_feed(worker, lambda feed: feed["records"]["c"] == outage.written)
    assert feed(worker)["gaps"] == 0


@pytest.mark.slow
def test_a_disk_that_takes_no_writes_loses_nothing(outage):
    worker = outage.begin()
    shutil.rmtree(outage.folder)
    outage.folder.write_text("not a folder")
    outage.write(100)
    assert "cannot be written" in wait_error(worker, "spool_full")["error"]["cause"]
    outage.broker.thaw()
    outage.assert_whole(worker)


@pytest.mark.slow
def test_a_spool_made_for_another_topic_of_the_same_name_is_not_sent(outage):
    worker = outage.begin()
    outage.write_to_spool(20)
    worker.kill()
    outage.broker.thaw()
    delete_topics(outage.rig, outage.topic)
    outage.rig.topic("orders", 2)
    outage.rig.start()
    outage.rig.assert_mirrors(outage.orders, outage.topic)
    assert ops(outage.rig.records(outage.topic)) == "r" * outage.written
