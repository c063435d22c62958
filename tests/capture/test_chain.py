"""What a commit makes of a feed's batches: the chain, records that are too large, tombstones and gaps."""

import json
from dataclasses import replace

import pytest

from mongezium.codec.rawbson import raw
from mongezium.kafka.headers import GAP_HEADER
from mongezium.kafka.writer import Records
from mongezium.position import Gap, Snapshot
from tests.capture.builders import (
    ROOMY,
    delete,
    fault_code,
    insert,
    is_discarded,
    keys_of,
    make_batch,
    make_batches,
    make_commit,
    make_feed,
    make_snapshot_batch,
    publish,
    read,
    sent_keys,
    stored_checkpoint,
    token_at,
)

LIMIT = 4000
DEAD_LETTERS = {"onError": "dead_letter", "deadLetterTopic": "stubs"}
GAP = Gap(0, 60, "history lost")


def inserts(keys, large=()):
    return [insert(key, LIMIT if key in large else 0) for key in keys]


@pytest.mark.parametrize(
    ("committed", "offered", "sent", "discarded"),
    [
        pytest.param([], [1, 2, 3], [1, 2, 3], False, id="in order"),
        pytest.param([1], [2, 3], [2, 3], False, id="after a commit"),
        pytest.param([1, 2], [1, 2, 3], [3], False, id="some already committed"),
        pytest.param([1, 2, 3], [1, 2, 3], [], False, id="all already committed"),
        pytest.param([], [1, 1, 2], [1, 2], False, id="one offered twice"),
        pytest.param([], [2, 3], [], True, id="the first is missing"),
        pytest.param([], [1, 3], [1], True, id="one in the middle is missing"),
    ],
)
def test_a_batch_is_sent_only_if_it_starts_at_the_last_checkpoint(committed, offered, sent, discarded):
    feed = make_feed()
    batches = dict(enumerate(make_batches(feed, 1, 2, 3), 1))
    publish(feed, [batches[key] for key in committed])
    commit = make_commit(feed, [batches[key] for key in offered])
    assert (sent_keys(commit), is_discarded(feed)) == (sent, discarded)
    assert commit.checkpoint.position.token == token_at(max(committed + sent, default=0))


@pytest.mark.parametrize(
    "number", [pytest.param(10, id="at the same count"), pytest.param(50, id="further than all that was read")]
)
def test_a_checkpoint_of_another_reader_discards_the_feed_without_a_fault(number):
    feed = make_feed()
    batches = make_batches(feed, 1, 2)
    feed.sending.checkpoint = replace(feed.checkpoint, position=replace(batches[0].start, run="other", number=number))
    assert make_commit(feed, batches).empty
    assert (is_discarded(feed), fault_code(feed)) == (True, None)


def test_a_heartbeat_moves_the_checkpoint_once_it_is_committed_and_sends_no_record():
    feed = make_feed()
    heartbeat = make_batch(feed, token=token_at(7))
    commit = make_commit(feed, [heartbeat])
    assert (sent_keys(commit), stored_checkpoint(commit).position) == ([], heartbeat.end)
    assert feed.checkpoint.position == heartbeat.start
    commit.committed()
    assert feed.checkpoint.position == heartbeat.end


@pytest.mark.parametrize(
    ("large", "sent"),
    [
        pytest.param([1], [], id="the very first"),
        pytest.param([2], [1], id="in the middle of a part"),
        pytest.param([3], [1, 2], id="the last of a part"),
        pytest.param([4], [1, 2, 3], id="the first of a later part"),
        pytest.param([2, 3], [1], id="the earlier of two"),
    ],
)
def test_a_feed_halts_just_before_a_record_that_is_too_large(large, sent):
    feed = make_feed(limit=LIMIT)
    batches = [make_batch(feed, *inserts(keys, large)) for keys in ([1, 2, 3], [4, 5])]
    commit = make_commit(feed, batches)
    position = stored_checkpoint(commit).position
    assert (sent_keys(commit), position.token) == (sent, token_at(len(sent)))
    assert position.mark not in [batch.end.mark for batch in batches]
    assert not is_discarded(feed)
    commit.committed()
    assert (is_discarded(feed), fault_code(feed)) == (True, "record_too_large")


def test_a_halt_never_falls_between_two_events_with_one_token():
    feed = make_feed(limit=LIMIT)
    commit = make_commit(feed, [make_batch(feed, insert(1), delete(2), insert(3, LIMIT, tick=2))])
    assert (sent_keys(commit), stored_checkpoint(commit).position.token) == ([1], token_at(1))


@pytest.mark.parametrize(
    ("stage", "large", "sent", "remaining"),
    [
        pytest.param("copy", 1, [], Snapshot(), id="first of a copy"),
        pytest.param("copy", 3, [1, 2], Snapshot(last=raw(2), copied=2), id="later in a copy"),
        pytest.param("keys", 3, [], Snapshot("keys"), id="listed keys have no bound"),
    ],
)
def test_a_halted_snapshot_keeps_its_bound_at_the_last_document_sent(stage, large, sent, remaining):
    feed = make_feed(limit=LIMIT, position={"snapshot": Snapshot(stage)})
    batch = make_snapshot_batch(feed, *(read(key, LIMIT if key == large else 0) for key in (1, 2, 3)))
    commit = make_commit(feed, [batch])
    assert (sent_keys(commit), stored_checkpoint(commit).position.snapshot) == (sent, remaining)


@pytest.mark.parametrize(
    ("topic_limit", "client_limit", "setting"),
    [
        pytest.param(LIMIT, ROOMY, "max.message.bytes of topic orders", id="the topic's"),
        pytest.param(ROOMY, LIMIT, "`message.max.bytes` under `stream.producer`", id="the client's"),
    ],
)
def test_the_lower_limit_applies_and_is_named(topic_limit, client_limit, setting):
    feed = make_feed(limit=topic_limit)
    commit = make_commit(feed, [make_batch(feed, insert(1, LIMIT))], client_limit)
    assert setting in str(commit.fault)


@pytest.mark.parametrize(
    ("large", "sent"),
    [
        pytest.param([], [1, 2, 3], id="none"),
        pytest.param([2], [1, 3], id="one"),
        pytest.param([1, 3], [2], id="first and last"),
        pytest.param([1, 2, 3], [], id="all"),
    ],
)
def test_with_dead_letters_each_large_record_becomes_a_stub_and_the_feed_goes_on(large, sent):
    feed = make_feed(limit=LIMIT, **DEAD_LETTERS)
    batch = make_batch(feed, *inserts([1, 2, 3], large))
    commit = make_commit(feed, [batch])
    stubs = commit.extras.get("stubs", Records("stubs"))
    assert (sent_keys(commit), stubs.topic, keys_of(stubs)) == (sent, "stubs", large)
    assert [json.loads(stub)["resumeToken"]["_data"] for stub in stubs.values] == [token_at(key).data for key in large]
    commit.committed()
    assert (feed.checkpoint.position, feed.stats.dead_letters, is_discarded(feed)) == (batch.end, len(large), False)


@pytest.mark.parametrize(
    ("tombstone", "events", "expected"),
    [
        pytest.param(False, [insert(1), delete(2)], [(1, "c"), (2, "d")], id="off"),
        pytest.param(True, [insert(1)], [(1, "c")], id="no delete"),
        pytest.param(True, [delete(1), insert(2)], [(1, "d"), (1, None), (2, "c")], id="before the next record"),
        pytest.param(True, [delete(1), delete(2)], [(1, "d"), (1, None), (2, "d"), (2, None)], id="two deletes"),
    ],
)
def test_a_tombstone_directly_follows_each_delete_if_asked_for(tombstone, events, expected):
    feed = make_feed(tombstone=tombstone)
    records = make_commit(feed, [make_batch(feed, *events)]).delivery().records
    operations = [value and json.loads(value)["op"] for value in records.values]
    assert list(zip(keys_of(records), operations, strict=True)) == expected


@pytest.mark.parametrize(
    ("announced", "commits", "marked"),
    [
        pytest.param(0, [[[1, 2], [3]]], [1], id="one commit"),
        pytest.param(0, [[[1]], [[2]]], [1], id="two commits"),
        pytest.param(0, [[[]], [[1]]], [1], id="after a heartbeat"),
        pytest.param(0, [[[9]], [[10]]], [10], id="after a dead letter"),
        pytest.param(1, [[[1]]], [], id="announced before a restart"),
    ],
)
def test_a_gap_is_announced_once_on_the_first_record_after_it(announced, commits, marked):
    feed = make_feed(
        limit=LIMIT, position={"gap": GAP, "gaps": 1}, checkpoint={"gaps_announced": announced}, **DEAD_LETTERS
    )
    found = []
    for batches in commits:
        commit = make_commit(feed, [make_batch(feed, *inserts(keys, large=[9])) for keys in batches])
        records = commit.delivery().records
        found += [(keys_of(records)[index], headers) for index, headers in records.headers.items()]
        commit.committed()
    assert found == [(key, [(GAP_HEADER, json.dumps(GAP.describe()))]) for key in marked]
    assert feed.checkpoint.gaps_announced == 1
