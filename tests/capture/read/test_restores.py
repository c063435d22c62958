"""A database that is restored, initiated again or replaced has another history, though its oplog accepts any time."""

import shutil
from dataclasses import replace
from types import SimpleNamespace

import pytest
from pymongo import MongoClient

from mongezium.capture.read import landmarks
from mongezium.mongo.catalog import inspect_server
from mongezium.position import Position, Token
from mongezium.sandbox import MongoDB, ReplicaSet, ShardedCluster
from mongezium.sandbox.process import ServerProcess
from tests.api.connect import call, path
from tests.support import wait_until
from tests.support.feeds import feed, mapped, ops, running, wait_error, wait_feed, wait_streaming
from tests.support.services import MONGODB_VERSION
from tests.verify.commands import found, key, verify

pytestmark = pytest.mark.slow


def back_up(server):
    server.stop()
    server.back_up()
    server.start()


def restore(server):
    server.restore()
    server.start()


def initiate(server):
    server.process.start()
    server.command("replSetInitiate", {"_id": server.replica_set, "members": [{"_id": 0, "host": server.address}]})
    wait_until(lambda: server.command("hello")["isWritablePrimary"])


class Rules:
    """One collection, mapped once for each rule about lost history."""

    def __init__(self, rig, **top_level):
        self.rig = rig
        documents = [{"_id": n, "v": 0} for n in range(3)]
        self.orders, self.healed, mapping = mapped(rig, documents=documents, snapshot="when_needed")
        self.gapped, self.refused = rig.topic("gapped"), rig.topic("refused")
        rig.registry(
            [
                mapping,
                mapping | {"name": "gapped", "topic": self.gapped, "snapshot": "initial"},
                mapping | {"name": "refused", "topic": self.refused, "snapshot": "initial", "onHistoryLost": "fail"},
            ],
            **top_level,
        )

    def start(self):
        worker = self.rig.start()
        self.wait_whole()
        return worker

    def write(self):
        self.orders.insert_one({"_id": 3})
        self.orders.update_one({"_id": 1}, {"$inc": {"v": 1}})
        self.orders.delete_one({"_id": 2})

    def wait_whole(self):
        for topic in (self.healed, self.gapped, self.refused):
            self.rig.assert_mirrors(self.orders, topic)

    def assert_followed(self, worker):
        gap = wait_feed(worker, lambda feed: feed["gap"], "gapped", timeout=60)["gap"]
        assert "mongezium snapshot refused" in wait_error(worker, "history_lost", "refused")["error"]["cure"]
        # The test's own client may hold a cluster time that this server cannot check.
        with MongoClient(self.rig.mongo_uri) as client:
            client[self.rig.name].orders.insert_one({"_id": "afterwards"})
            self.rig.assert_mirrors(client[self.rig.name].orders, self.healed)
        assert "afterwards" not in [record.key["_id"] for record in self.rig.records(self.refused)]
        return gap["reason"]


@pytest.fixture
def server():
    with MongoDB(MONGODB_VERSION, test_commands=True) as server:
        yield server


def test_a_restore_under_a_running_worker_is_lost_history_for_a_user_who_may_not_read_the_oplog(kafka, make_rig):
    with MongoDB(MONGODB_VERSION, auth=True) as server:
        rig = make_rig(server.uri, kafka.bootstrap)
        roles = [{"role": role, "db": rig.name} for role in ("read", "dbAdmin")]
        rig.client.admin.command("createUser", "worker", pwd="secret", roles=roles)
        rules = Rules(rig, persistence={"url": server.uri_for("worker", "secret")})
        worker = rules.start()
        back_up(server)
        rules.write()
        rules.wait_whole()
        assert [feed(worker, name)["gaps"] for name in ("orders", "gapped")] == [0, 0]
        restore(server)
        assert "restored" in rules.assert_followed(worker)

        differences = found(verify(rig, "--mapping", "gapped")["orders"])
        assert differences == {"missing": [key(2)], "stale": [key(1)], "ghost": [key(3)]}
        call(worker, "POST", path("refused", "/snapshot"), 202)
        rig.wait_until(lambda: rig.replay(rules.refused) == rig.replay(rules.healed))


def test_a_restore_that_undoes_only_what_a_snapshot_sent_is_lost_history(server, kafka, make_rig):
    rules = Rules(make_rig(server.uri, kafka.bootstrap))
    back_up(server)
    rules.write()
    rules.start().kill()
    restore(server)
    assert "restored" in rules.assert_followed(rules.rig.start())


def test_a_set_that_is_initiated_again_is_lost_history(server, kafka, make_rig):
    rules = Rules(make_rig(server.uri, kafka.bootstrap))
    rules.start().kill()
    rules.write()
    server.stop()
    standalone = [server.process.command[0], "--dbpath", server.directory / "data", "--bind_ip", "127.0.0.1"]
    process = ServerProcess("mongod", [*standalone, "--port", str(server.port)], server.directory / "alone.log")
    process.start()
    try:
        with MongoClient(server.address, directConnection=True, serverSelectionTimeoutMS=90_000) as client:
            client.drop_database("local")
            # mongod crashes if it finds pre-images and no oplog.
            client.drop_database("config")
    finally:
        process.stop()
    initiate(server)
    assert "restored" in rules.assert_followed(rules.rig.start())


def test_another_cluster_at_the_same_address_is_lost_history(kafka, make_rig):
    with MongoDB(MONGODB_VERSION, auth=True) as server:
        rules = Rules(make_rig(server.uri, kafka.bootstrap))
        worker = rules.start()
        worker.freeze()
        server.kill()
        shutil.rmtree(server.directory / "data")
        (server.directory / "data").mkdir()
        initiate(server)
        server.command("createUser", server.username, pwd=server.password, roles=["root"])
        with MongoClient(server.uri) as client:
            client[rules.rig.name].orders.insert_one({"_id": "of another cluster"})
        worker.thaw()
        rules.assert_followed(worker)


def test_a_restore_of_a_shard_is_lost_history(kafka, make_rig):
    with ShardedCluster(MONGODB_VERSION, shards=1) as cluster:
        rules = Rules(make_rig(cluster.uri, kafka.bootstrap))
        worker = rules.start()
        [shard] = cluster.shards
        back_up(shard)
        rules.write()
        rules.wait_whole()
        restore(shard)
        assert "restored" in rules.assert_followed(worker)


def test_a_member_that_was_just_synced_costs_no_history_while_another_has_it(kafka, make_rig):
    with ReplicaSet(MONGODB_VERSION, size=2, election_ms=10_000) as members:
        rig = make_rig(members.uri, kafka.bootstrap)
        orders, topic, mapping = mapped(rig, onHistoryLost="fail")
        worker = running(rig, mapping)
        wait_streaming(worker)
        worker.terminate()
        orders.insert_many({"_id": n} for n in range(20))
        rig.db.other.insert_one({})
        [synced] = members.secondaries()
        synced.stop()
        shutil.rmtree(synced.directory / "data")
        (synced.directory / "data").mkdir()
        members.heal()
        assert members.primary() is synced or members.step_down() is synced

        worker = rig.start()
        rig.assert_mirrors(orders, topic, timeout=60)
        orders.insert_one({"_id": 20})
        assert ops(rig.wait_records(topic, 21)) == "c" * 21
        assert wait_streaming(worker)["gaps"] == 0


def test_a_refused_stream_fails_with_its_cure_and_a_restart_asks_for_lost_history_again(server, kafka, make_rig):
    rig = make_rig(server.uri, kafka.bootstrap)
    orders, topic, mapping = mapped(rig, onHistoryLost="fail")
    worker = running(rig, mapping)

    def refuse(code):
        data = {"failCommands": ["aggregate", "getMore"], "errorCode": code, "appName": "mongezium"}
        server.command("configureFailPoint", "failCommand", mode="alwaysOn", data=data)

    refuse(280)
    failed = wait_error(worker, "stream_refused")
    assert failed["state"] == "FAILED" and "offsets" in failed["error"]["cure"]
    refuse(286)
    wait_error(worker, "history_lost")
    server.command("configureFailPoint", "failCommand", mode="off")
    orders.insert_one({"_id": 1})
    call(worker, "POST", path("orders", "/restart"), 204)
    assert ops(rig.wait_records(topic, 1, timeout=60)) == "c"


def test_the_search_for_landmarks_works_under_any_read_concern_that_a_url_names(rig):
    levels = ["local", "available", "snapshot", "linearizable"]
    feeds = [mapped(rig, level, connection=level) for level in levels]
    url = rig.mongo_uri + ("&" if "?" in rig.mongo_uri else "?")
    connections = {each: {"type": "mongodb", "config": {"url": f"{url}readConcernLevel={each}"}} for each in levels}
    for number in range(2):
        worker = running(rig, *(mapping for _, _, mapping in feeds), connections=connections)
        for collection, topic, _ in feeds:
            collection.insert_one({"_id": number})
            rig.assert_mirrors(collection, topic, timeout=30)
        worker.kill()


def test_a_point_between_two_oplog_entries_is_no_landmark(rig, monkeypatch):
    """Before 8.0, a member that does not wait for its journal reports such points as held by a majority."""
    rig.db.orders.insert_one({})
    server = inspect_server(rig.client)
    between = server.committed._replace(time=server.committed.time | 0xFFFFFF)
    tracker = landmarks.LandmarkTracker(rig.client)
    new = SimpleNamespace(position=Position(Token.at(0), None), spec=SimpleNamespace(db="shop", collection="orders"))
    for reported in (server.committed, between):
        monkeypatch.setattr(landmarks, "inspect_server", lambda *_, at=reported: replace(server, committed=at))
        tracker.look()
        tracker.observe({})
        assert tracker.of(new).entry == server.committed
