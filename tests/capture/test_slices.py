"""Edits of `slices` after the state topic was lost, when only headers are left."""

import pytest

from mongezium.capture.start.slices import resumable, share_of
from mongezium.kafka.cluster import Cluster, Topic
from mongezium.kafka.settings import KafkaSettings
from mongezium.mongo.slicing import Share
from mongezium.position import FeedId, Position, Token
from mongezium.state.checkpoint import Checkpoint
from mongezium.state.checkpoint_store import CheckpointStore, StoredState
from tests.support.feeds import produce

BASE = "orders|shop.orders"


def checkpoint(feed, seconds, number, writer=""):
    return Checkpoint(feed, Position(Token.at(seconds << 32), b"u" * 16, number=number), writer, 1, "cluster", None)


@pytest.mark.parametrize("own", [None, checkpoint(BASE, 10, 5), checkpoint(BASE, 30, 5)], ids=["none", "old", "new"])
def test_a_feed_counts_on_from_every_other_slicing_so_that_no_old_header_outranks_it(own):
    stored = [checkpoint(f"0/2|{BASE}", 20, 70), checkpoint(f"1/2|{BASE}", 21, 90), *filter(None, [own])]
    found = StoredState(Topic("orders", None, 1, None), own, False, None, {each.feed: each for each in stored})
    start = resumable(FeedId.parse(BASE), found).position
    assert start.number == 90
    assert start.token.time >> 32 == max(20, own.position.token.time >> 32 if own else 0)


@pytest.mark.parametrize(("own_seconds", "fenced"), [(None, {"a", "b"}), (10, {"a", "b"}), (30, set())])
def test_the_writers_of_a_later_slicing_are_fenced_though_their_claims_are_gone(rig, own_seconds, fenced):
    topic = rig.topic("orders", 1)
    base = f"{topic}|shop.orders"
    stored = [checkpoint(base, own_seconds, 1, "me")] if own_seconds else []
    stored += [checkpoint(f"0/2|{base}", 20, 2, "a"), checkpoint(f"1/2|{base}", 20, 2, "b")]
    ordered = sorted(stored, key=lambda each: each.position.token.time)
    produce(rig, topic, *({"value": b"{}", "headers": {"mongezium.checkpoint": each.encode()}} for each in ordered))
    ledger, asked = CheckpointStore(Cluster(KafkaSettings(rig.name, True, rig.kafka_config, rig.kafka_config))), set()
    ledger.fence = asked.add
    ledger.read_fenced({base: ledger.topics({topic}, None)[topic]}, "me")
    assert asked == fenced


@pytest.mark.parametrize(("seconds", "usable"), [(10, True), (40, False)], ids=["an old header", "a new commit"])
def test_parked_changes_stay_usable_unless_another_slicing_has_got_past_their_start(seconds, usable):
    own, other = checkpoint(BASE, 30, 5), checkpoint(f"0/2|{BASE}", seconds, 3)
    found = StoredState(Topic("orders", None, 1, None), own, False, None, {each.feed: each for each in (own, other)})
    assert Share().skips_all_of(share_of(FeedId.parse(BASE), found, own.position)) == usable
