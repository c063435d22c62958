"""The one place where tests without a server make feeds, batches and commits, and ask what became of a feed."""

import json
from dataclasses import replace

import bson
from bson import Timestamp

from mongezium.capture.commit import FeedCommit
from mongezium.capture.encode import Encoder
from mongezium.capture.feed import Feed, Start
from mongezium.capture.spec import FeedSpec
from mongezium.capture.start.slices import other_slicings
from mongezium.capture.stats import FeedStats
from mongezium.kafka.cluster import Topic
from mongezium.mongo.slicing import Share
from mongezium.position import Position, Token
from mongezium.registry import Mapping, MongoSettings
from mongezium.state.checkpoint import Checkpoint
from mongezium.state.checkpoint_store import StoredState
from mongezium.worker.loading import CHECKS
from tests.records.changes import COLLECTION, event, token

ROOMY = 1 << 20


def time_at(tick):
    stamp = Timestamp(100, tick)
    return stamp.time << 32 | stamp.inc


def token_at(tick):
    """The token of the event at this tick."""
    return Token.of(token(tick))


def change(operation, key, tick, **members):
    return event(operation, key, tick, _id=token(tick), **members)


def insert(key, padding=0, tick=None):
    """Unless told otherwise, document n is inserted at tick n."""
    return change("insert", key, tick or key, fullDocument={"_id": key, "padding": "x" * padding})


def delete(key):
    return change("delete", key, key)


def read(key, padding=0):
    return change("read", key, 0, fullDocument={"_id": key, "padding": "x" * padding})


def make_mapping(collection="orders", **options):
    return Mapping.model_validate(
        {"namespace": f"shop.{collection}", "topic": collection, **options}, context={"checks": CHECKS}
    )


def make_spec(collection="orders", **options):
    mongo = MongoSettings(url="mongodb://unused.invalid")
    return FeedSpec(make_mapping(collection, **options), mongo, "shop", collection, collection)


def make_feed(collection="orders", *, limit=ROOMY, position=None, checkpoint=None, from_spool=False, **options):
    """A newly opened feed. `position` and `checkpoint` hold changes to the usual ones; the rest is the mapping's."""
    spec = make_spec(collection, **options)
    topic = Topic(collection, "topic-id", 1, {"max.message.bytes": str(limit)})
    start = replace(Position(token_at(0), COLLECTION.bytes, number=10, run="earlier"), **position or {})
    stored = replace(Checkpoint(spec.id, start, "writer", 1, "cluster", topic.id, shape=spec.shape), **checkpoint or {})
    slicings = other_slicings(spec.identity, StoredState(topic, stored, False, None, {}))
    return Feed(spec, FeedStats(), Start(start, stored, topic, False, Share(), slicings, 0 if from_spool else 1))


def restore_feed(backlog, collection="orders", **options):
    return backlog.restore(make_spec(collection, **options), FeedStats())


def make_batch(feed, *events, **changes):
    """The feed's next batch, which ends at its last event. Without events it is a heartbeat."""
    if events:
        changes.setdefault("token", Token.of(bson.decode(events[-1])["_id"]))
    return feed.advance(list(events), "changes", 0.0, **changes)


def make_batches(feed, *keys, padding=0):
    """One batch for the insert of each key."""
    return [make_batch(feed, insert(key, padding)) for key in keys]


def make_snapshot_batch(feed, *events, remaining=None):
    return feed.advance(list(events), "snapshot", 0.0, snapshot=remaining)


def make_commit(feed, batches, client_limit=ROOMY):
    commit = FeedCommit(feed, Encoder(feed, client_limit))
    for batch in batches:
        commit.add(batch)
    return commit


def publish(feed, batches):
    """Commit these batches as the publisher would, and return the keys that were sent."""
    if is_discarded(feed):
        return []
    commit = make_commit(feed, batches)
    if commit.empty or is_discarded(feed):
        return []
    keys = sent_keys(commit)
    commit.committed()
    return keys


def is_discarded(feed):
    return feed.discarded


def is_drained(feed):
    return not feed.unsent


def fault_code(feed):
    return feed.ending and feed.ending.fault and feed.ending.fault.code


def keys_of(records):
    return [json.loads(key)["_id"] for key in records.keys]


def sent_keys(commit):
    return [] if commit.empty else keys_of(commit.delivery().records)


def stored_checkpoint(commit):
    """The checkpoint as Kafka would give it back."""
    return Checkpoint.decode(commit.delivery().checkpoint, "The topic")


def keys_in(batches):
    return [bson.decode(each)["documentKey"]["_id"] for batch in batches for each in batch.events]
