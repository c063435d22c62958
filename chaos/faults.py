"""The faults. Each one strikes, undoes whatever an operator would have to, and says whether it hit anything."""

import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from random import Random

from confluent_kafka import KafkaException
from pymongo import MongoClient
from pymongo.errors import OperationFailure, PyMongoError

from chaos.fleet import Seat
from chaos.scene import WORKER_APP, Scene
from chaos.servers import Document, Servers
from chaos.waiting import within
from chaos.writers import KEYS, REGIONS
from mongezium.sandbox import Kafka, KafkaCluster, Proxy, ReplicaSet, ServerProcess, ShardedCluster

Strike = Callable[[Scene, Random], bool]


@dataclass(frozen=True)
class Kind:
    """Faults that hold the same thing cannot share a round. `needs` is a class of server that it applies to."""

    strike: Strike
    holds: frozenset[str]
    weight: float
    needs: type

    @property
    def name(self) -> str:
        return self.strike.__name__

    def applies(self, servers: Servers) -> bool:
        return isinstance(servers.source, self.needs) or isinstance(servers.kafka, self.needs)


KINDS: list[Kind] = []


def fault(*holds: str, weight: float = 1, needs: type = object) -> Callable[[Strike], Strike]:
    def register(strike: Strike) -> Strike:
        KINDS.append(Kind(strike, frozenset(holds), weight, needs))
        return strike

    return register


@contextmanager
def _frozen(*processes: ServerProcess) -> Iterator[None]:
    for process in processes:
        process.freeze()
    try:
        yield
    finally:
        for process in processes:
            process.thaw()


def _cut(proxy: Proxy, chance: Random) -> bool:
    before = proxy.cuts
    proxy.cut_after(chance.randrange(1, 3000), replies=chance.random() < 0.5)
    if not within(2, lambda: proxy.cuts > before):
        proxy.cut()
    return proxy.cuts > before


@fault("workers", weight=3)
def worker_killed(scene: Scene, chance: Random) -> bool:
    seat = chance.choice(scene.fleet.taken)
    seat.kill()
    seat.start()
    return True


@fault("workers")
def worker_terminated(scene: Scene, chance: Random) -> bool:
    seat = chance.choice(scene.fleet.taken)
    seat.stop(15)
    seat.start()
    return True


@fault("workers")
def worker_frozen(scene: Scene, chance: Random) -> bool:
    # Some freezes outlast the group's 6 s session, so that the worker wakes up replaced.
    with _frozen(chance.choice(scene.fleet.taken)):
        time.sleep(chance.choice((2, 8)))
    return True


@fault("workers", weight=1.5)
def worker_joined_or_left(scene: Scene, chance: Random) -> bool:
    if vacant := [seat for seat in scene.fleet.seats if not seat.taken]:
        scene.fleet.join(vacant[0])
    else:
        seat = chance.choice(scene.fleet.seats)
        seat.taken = False
        seat.stop(chance.choice((0, 15)))
    return True


def _spoil_spool(scene: Scene, spoil: Callable[[Seat], None]) -> bool:
    """Freeze Kafka until a worker spools, then kill that worker and restart it on what `spoil` leaves."""
    with _frozen(*(broker.process for broker in scene.servers.brokers)):
        before = {each for seat in scene.fleet.taken for each in seat.spooled()}

        def spooling() -> list[Seat]:
            return [seat for seat in scene.fleet.taken if set(seat.spooled()) - before]

        within(10, spooling)
        time.sleep(0.5)
        victims = spooling()
        for seat in victims:
            seat.kill()
            spoil(seat)
            seat.start()
    return bool(victims)


@fault("workers", "kafka", weight=0.6)
def worker_killed_while_spooling(scene: Scene, chance: Random) -> bool:
    return _spoil_spool(scene, lambda seat: None)


@fault("workers", "kafka", weight=0.6)
def spool_torn(scene: Scene, chance: Random) -> bool:
    def tear(seat: Seat) -> None:
        for path in seat.spooled():
            os.truncate(path, chance.randrange(path.stat().st_size))

    return _spoil_spool(scene, tear)


@fault("workers", "kafka", weight=0.6)
def spool_deleted(scene: Scene, chance: Random) -> bool:
    return _spoil_spool(scene, lambda seat: shutil.rmtree(seat.spool))


@fault("registry")
def slices_edited(scene: Scene, chance: Random) -> bool:
    scene.slices = chance.choice([count for count in (1, 2, 3) if count != scene.slices])
    scene.configure()
    return True


@fault("pause")
def paused_and_resumed(scene: Scene, chance: Random) -> bool:
    path = f"/connectors/{chance.choice(scene.exact).name}"
    paused = scene.fleet.order("PUT", f"{path}/pause", 4)
    time.sleep(chance.uniform(0.5, 2))
    scene.fleet.ask("PUT", f"{path}/resume")
    return paused


@fault("snapshot")
def snapshot_requested(scene: Scene, chance: Random) -> bool:
    return scene.fleet.order("POST", f"/connectors/{chance.choice(scene.collections).name}/snapshot", 5)


@fault("topics", weight=0.6)
def internal_topic_deleted(scene: Scene, chance: Random) -> bool:
    topics = [f"{scene.name}.{each}" for each in chance.choice((["state"], ["control"], ["state", "control"]))]
    with suppress(KafkaException):
        for deletion in scene.servers.admin.delete_topics(topics, request_timeout=15).values():
            deletion.result()
        return True
    return False


@fault("kafka")
def broker_frozen(scene: Scene, chance: Random) -> bool:
    # The longest outlasts the transaction timeout.
    with _frozen(chance.choice(scene.servers.brokers).process):
        time.sleep(chance.choice((2, 4, 11)))
    return True


@fault("kafka", weight=0.7, needs=Kafka)
def broker_killed(scene: Scene, chance: Random) -> bool:
    scene.servers.brokers[0].kill()
    scene.servers.brokers[0].start()
    return True


@fault("kafka", needs=KafkaCluster)
def leader_lost(scene: Scene, chance: Random) -> bool:
    cluster = scene.servers.kafka
    assert isinstance(cluster, KafkaCluster)
    cluster.leader(chance.choice(scene.collections).full_name).kill()
    time.sleep(5)
    cluster.heal()
    return True


@fault("kafka", weight=2, needs=Kafka)
def kafka_connections_cut(scene: Scene, chance: Random) -> bool:
    return _cut(scene.servers.brokers[0].proxy, chance)


@fault("mongodb")
def cursors_killed(scene: Scene, chance: Random) -> bool:
    # Through mongos the worker's name reaches the shards too. Only the worker has change streams during a run.
    streams = {"cursor.tailable": True, "cursor.originatingCommand.pipeline": {"$exists": True}}
    pipeline: list[Document] = [{"$currentOp": {"idleCursors": True}}, {"$match": streams}]
    killed: list[int] = []
    for server in scene.servers.mongods:
        client: MongoClient[Document]
        with MongoClient(server.address, directConnection=True) as client, suppress(OperationFailure):
            cursors: list[Document] = list(client.admin.aggregate(pipeline))
            for each in cursors:
                database, _, collection = each["ns"].partition(".")
                reply = client[database].command("killCursors", collection, cursors=[each["cursor"]["cursorId"]])
                killed += reply["cursorsKilled"]
    return bool(killed)


@fault("mongodb")
def mongodb_connections_cut(scene: Scene, chance: Random) -> bool:
    if scene.servers.router_proxy:
        return _cut(scene.servers.router_proxy, chance)
    assert isinstance(scene.servers.source, ReplicaSet)
    primary = scene.servers.source.primary()
    cut = {"failCommands": ["getMore", "aggregate", "find"], "closeConnection": True, "appName": WORKER_APP}
    before = primary.command("configureFailPoint", "failCommand", mode={"times": 3}, data=cut)["count"]
    time.sleep(2)
    return bool(primary.command("configureFailPoint", "failCommand", mode="off")["count"] > before)


@fault("mongodb", needs=ReplicaSet)
def primary_stepped_down(scene: Scene, chance: Random) -> bool:
    assert isinstance(scene.servers.source, ReplicaSet)
    scene.servers.source.step_down()
    return True


@fault("mongodb", weight=0.7)
def primary_killed(scene: Scene, chance: Random) -> bool:
    source = scene.servers.source
    if isinstance(source, ReplicaSet):
        source.primary().kill()
        source.heal()
    else:
        shard = chance.choice(source.shards)
        shard.kill()
        shard.start()
    return True


@fault("mongodb", weight=3, needs=ShardedCluster)
def chunk_moved(scene: Scene, chance: Random) -> bool:
    cluster, collection = scene.servers.source, chance.choice(scene.exact)
    assert isinstance(cluster, ShardedCluster)
    chunk = {"region": chance.randrange(REGIONS)}
    with suppress(OperationFailure):
        home = collection.find(chunk).explain()["queryPlanner"]["winningPlan"]["shards"][0]["shardName"]
        cluster.move_chunk(collection.full_name, chunk, int(home == cluster.shards[0].replica_set))
        return True
    return False


@fault("drafts", "workers", weight=0.7)
def history_lost(scene: Scene, chance: Random) -> bool:
    """Roll the oplog while no worker runs."""
    client = scene.servers.forgetful_client
    for seat in scene.fleet.taken:
        seat.kill()
    newest = client.local["oplog.rs"].find().sort("$natural", -1).limit(1).next()["ts"]
    scene.drafts.delete_many({"_id": {"$in": chance.sample(range(KEYS), 20)}})

    def rolled() -> bool:
        client.filler.filler.replace_one({"_id": 0}, {"padding": os.urandom(500_000)}, upsert=True)
        with suppress(PyMongoError):
            return bool(client.local["oplog.rs"].find().sort("$natural", 1).limit(1).next()["ts"] > newest)
        return False

    lost = within(20, rolled)
    for seat in scene.fleet.taken:
        seat.start()
    return lost


@fault("drafts", weight=0.6)
def collection_dropped(scene: Scene, chance: Random) -> bool:
    if chance.random() < 0.3:
        scene.servers.forgetful_client.drop_database(scene.drafts.database)
    else:
        scene.drafts.drop()
    return True


@fault("drafts", weight=0.6)
def collection_renamed(scene: Scene, chance: Random) -> bool:
    """Either away, or another one onto it."""
    if chance.random() < 0.4:
        scene.drafts.rename("away", dropTarget=True)
    else:
        other = scene.drafts.database.other
        other.insert_many({"_id": key, "region": 0, "v": 0} for key in chance.sample(range(3 * KEYS), KEYS))
        other.rename(scene.drafts.name, dropTarget=True)
    return True
