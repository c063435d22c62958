"""What is written to MongoDB before the clock starts. A new workload is a function and a line in `WORKLOADS`."""

import random
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from pymongo.collection import Collection

Orders = Collection[dict[str, Any]]

_BATCH = 2000


@dataclass(frozen=True)
class Workload:
    title: str
    # Makes exactly this many change events.
    write: Callable[[Orders, int], None]


def order(number: int, rng: random.Random) -> dict[str, Any]:
    """About 1 KB of BSON, of mixed types, with random text so that compression has real work."""
    return {
        "number": number,
        "placedAt": datetime.fromtimestamp(1_700_000_000 + number, UTC),
        "status": rng.choice(("new", "paid", "sent")),
        "gift": rng.random() < 0.1,
        "customer": {"id": rng.randrange(10**6), "email": f"{rng.randbytes(6).hex()}@example.com"},
        "lines": [
            {"sku": rng.randbytes(6).hex(), "quantity": rng.randint(1, 9), "price": rng.randrange(10**5) / 100}
            for _ in range(6)
        ],
        "note": rng.randbytes(250).hex(),
    }


def _insert(orders: Orders, events: int) -> None:
    rng = random.Random(0)
    for start in range(0, events, _BATCH):
        orders.insert_many([order(number, rng) for number in range(start, min(start + _BATCH, events))])


WORKLOADS = {"inserts": Workload("inserts", _insert)}
