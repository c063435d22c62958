"""Tells a collection that `movePrimary` has copied to another shard from one that is new."""

from pymongo.errors import OperationFailure

from mongezium.source.catalog import UNAUTHORIZED, inspect_collections
from mongezium.source.connection import Client

_ATLAS_REFUSAL = 8000


def may_have_moved(client: Client, db: str, name: str, known: tuple[bytes, ...]) -> bool:
    """For a collection that was created again without a drop. That is also how another cluster's would look."""
    found = inspect_collections(client, db, [name]).get(name)
    if found and found.uuid in known:
        # The move is still under way, or was given up.
        return True
    try:
        entry = client.config.databases.find_one({"_id": db})
    except OperationFailure as error:
        if error.code not in (UNAUTHORIZED, _ATLAS_REFUSAL):
            raise
        return True
    # Only a move raises a database's version.
    return entry is not None and entry["version"]["lastMod"] > 1
