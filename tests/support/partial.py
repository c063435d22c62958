"""Mappings whose updates do not reach the topic whole, and a writer that keeps some keys changing."""

import json
import threading
from collections import defaultdict
from contextlib import contextmanager

from tests.support.feeds import mapped

_EVENTS = {"format": "change_stream", "changeStream": {"fullDocument": "default"}}
_NO_UPDATES = [{"$match": {"op": {"$ne": "u"}}}]
PARTIAL = {
    "default": _EVENTS,
    "lookup": _EVENTS | {"images": "lookup"},
    "imageless": {"format": "change_stream", "changeStream": {"fullDocument": "whenAvailable"}}
    | {"images": "when_available"},
    "operations": {"format": "change_stream", "changeStream": {"operations": ["insert", "delete"]}},
    "debezium": {"format": "debezium", "debezium": {"after": False}},
    "unwrap": {"format": "debezium", "debezium": {"after": False, "unwrap": {}}},
    "hidden": _EVENTS | {"fields": {"exclude": ["v"]}},
    "pipeline": {"pipeline": _NO_UPDATES},
    "ahead": {"images": "lookup"},
    "piped_ahead": {"images": "lookup", "pipeline": [{"$match": {"op": {"$ne": "x"}}}]},
}


def partial_mappings(rig, count, names=PARTIAL, **options):
    """By name: a collection of `count` documents, its topic and its mapping."""
    documents = [{"_id": n, "v": 0, "whole": True} for n in range(count)]
    return {name: mapped(rig, name, documents, **PARTIAL[name], **options) for name in names}


def states(records):
    """By key, in order: whether each record holds the whole document, and the `v` that it shows."""
    found = defaultdict(list)
    for record in records:
        value = record.value
        shown = value.get("fullDocument") or value.get("after")
        shown = shown or (value.get("updateDescription") or {}).get("updatedFields", value)
        shown = json.loads(shown) if isinstance(shown, str) else shown
        assert "whole" not in shown or "_id" in shown
        found[record.key_bytes].append(("whole" in shown, shown.get("v")))
    return found


def faults_in(records, count):
    """What is wrong with a finished snapshot of `count` documents."""
    by_key = states(records)
    faults = [f"{count - len(by_key)} keys have no record"] if len(by_key) != count else []
    for key, seen in by_key.items():
        versions = [v for _, v in seen if v is not None]
        if not any(whole for whole, _ in seen):
            faults.append(f"{key} was never sent whole")
        if versions != sorted(versions):
            faults.append(f"{key} went back in time")
    return faults


@contextmanager
def hot(collections, in_transactions=False):
    """Update every document of these collections again and again. A transaction updates each twice."""
    done = threading.Event()

    def once(collection, session=None):
        for _ in range(2 if session else 1):
            collection.update_many({}, {"$inc": {"v": 1}}, session=session)

    def write():
        with collections[0].database.client.start_session() as session:
            while not done.wait(0.005):
                if in_transactions:
                    session.with_transaction(lambda session: [once(each, session) for each in collections])
                else:
                    for each in collections:
                        once(each)

    writer = threading.Thread(target=write)
    writer.start()
    try:
        yield
        assert writer.is_alive()
    finally:
        done.set()
        writer.join()
