"""A small shop that counts the changes it makes."""

import random
from typing import Any

from pymongo.collection import Collection

Order = dict[str, Any]

_ITEMS = ("kettle", "lamp", "mug", "rug", "stool", "teapot", "vase")


class Shop:
    def __init__(self, orders: Collection[Order]) -> None:
        self.orders = orders
        self.loaded = 0
        self.changes = 0
        self.last_deleted = 0
        self._random = random.Random(0)
        self._last_id = 0

    def load(self, count: int) -> None:
        self.orders.insert_many([self._new_order("sent") for _ in range(count)])
        self.loaded += count

    def trade(self) -> None:
        """Take an order, have it paid, and delete the oldest."""
        order = self._new_order("new")
        self.orders.insert_one(order)
        paid = self.orders.update_one({"_id": order["_id"]}, {"$set": {"status": "paid"}})
        self.last_deleted += 1
        deleted = self.orders.delete_one({"_id": self.last_deleted})
        self.changes += 1 + paid.modified_count + deleted.deleted_count

    def _new_order(self, status: str) -> Order:
        self._last_id += 1
        item, quantity = self._random.choice(_ITEMS), self._random.randint(1, 5)
        return {"_id": self._last_id, "item": item, "qty": quantity, "status": status}
