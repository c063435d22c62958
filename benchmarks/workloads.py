"""What is written to MongoDB before the clock starts."""

import random
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import cycle, islice
from typing import Any

import bson
from bson.raw_bson import RawBSONDocument
from pymongo.collection import Collection

Orders = Collection[dict[str, Any]]

# Every document holds this once, so counting it in a record counts the images.
IMAGE_MARK = b"@example.com"
# Documents repeat after this many bytes, which is further than any producer batch reaches.
_POOL_BYTES = 10_000_000


@dataclass(frozen=True)
class Workload:
    events: int
    size: int = 1000
    updates: bool = False
    # Whether each order is the payload of an outbox's message.
    outbox: bool = False
    # Collections in the same database, the busy one included.
    collections: int = 1


@dataclass(frozen=True)
class Backlog:
    orders: Orders
    workload: Workload
    # The second at which the events begin. Any number of readers can start there.
    start: int
    document_bytes: int

    @property
    def events(self) -> int:
        return self.workload.events

    @property
    def quiet_namespaces(self) -> list[str]:
        return [f"{self.orders.database.name}.quiet{number}" for number in range(1, self.workload.collections)]


def order(number: int, rng: random.Random, size: int = 1000) -> dict[str, Any]:
    """About `size` bytes of BSON, of mixed types, with random text so that compression has real work."""
    document = {
        "number": number,
        "placedAt": datetime.fromtimestamp(1_700_000_000 + number, UTC),
        "status": rng.choice(("new", "paid", "sent")),
        "gift": rng.random() < 0.1,
        "customer": {"id": rng.randrange(10**6), "email": rng.randbytes(6).hex() + IMAGE_MARK.decode()},
        "lines": [
            {"sku": rng.randbytes(6).hex(), "quantity": rng.randint(1, 9), "price": rng.randrange(10**5) / 100}
            for _ in range(size * 6 // 1000)
        ][: max(0, size - 200)],
        "note": "",
    }
    id_bytes = 17
    return document | {"note": rng.randbytes(max(0, size - id_bytes - len(bson.encode(document))) // 2).hex()}


def message(number: int, rng: random.Random, size: int = 1000) -> dict[str, Any]:
    routing = {"aggregatetype": "order", "aggregateid": str(number), "type": "OrderPlaced"}
    return routing | {"payload": order(number, rng, size)}


def insert(orders: Orders, count: int, size: int = 1000, outbox: bool = False) -> None:
    """Documents are encoded once and given their ids by the server, so loading costs the client little."""
    rng, batch = random.Random(0), min(count, _POOL_BYTES // size)
    make = message if outbox else order
    pool = [RawBSONDocument(bson.encode(make(number, rng, size))) for number in range(batch)]
    documents = islice(cycle(pool), count)
    while some := list(islice(documents, batch)):
        orders.insert_many(some)


def create(orders: Orders) -> Orders:
    return orders.database.create_collection(orders.name, changeStreamPreAndPostImages={"enabled": True})


def load(orders: Orders, workload: Workload) -> Backlog:
    db = orders.database
    for number in range(1, workload.collections):
        create(db[f"quiet{number}"])
    create(orders)
    if workload.updates:
        insert(orders, workload.events, workload.size)
    # A start time is a whole second, and must come after all of the above.
    start = db.command("ping")["operationTime"].time + 1
    time.sleep(max(0, start + 0.05 - time.time()))
    if workload.updates:
        orders.update_many({}, {"$set": {"status": "done"}, "$inc": {"number": 1}})
    else:
        insert(orders, workload.events, workload.size, workload.outbox)
    # Otherwise some contestant would pay for the checkpoint.
    db.client.admin.command("fsync")
    return Backlog(orders, workload, start, db.command("collStats", orders.name)["avgObjSize"])
