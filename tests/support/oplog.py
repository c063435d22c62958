"""Makes MongoDB forget its history."""

from dataclasses import dataclass

from pymongo import MongoClient
from pymongo.errors import OperationFailure

from mongezium.sandbox import MongoDB
from tests.support.waiting import wait_until

CAPPED_POSITION_LOST = 136


def roll_oplog(client: MongoClient, timeout: float = 120) -> None:
    """Write to an unrelated database until every entry that is in the oplog now has left it."""
    oplog = client.local["oplog.rs"]

    def edge(direction: int):
        return oplog.find_one({}, {"ts": 1}, sort=[("$natural", direction)])["ts"]

    newest = edge(-1)

    def rolled() -> bool:
        client.oplog_filler.filler.insert_many([{"padding": bytes(100_000)} for _ in range(5)])
        try:
            return edge(1) > newest
        except OperationFailure as error:
            if error.code != CAPPED_POSITION_LOST:
                raise
            return False

    wait_until(rolled, timeout, "the oplog to roll over")
    client.drop_database("oplog_filler")


@dataclass
class TinyOplog:
    """A private mongod whose oplog holds 2 MB."""

    server: MongoDB
    uri: str
    client: MongoClient

    def roll_oplog(self) -> None:
        roll_oplog(self.client)
