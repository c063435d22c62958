"""What is read from the end of topics, with Kafka held in memory."""

import json
from base64 import b64encode
from dataclasses import dataclass

import pytest

from mongezium.errors import TransientFault
from mongezium.kafka.cluster import Topic
from mongezium.kafka.headers import CHECKPOINT_HEADER
from mongezium.kafka.reader import Unfinished
from mongezium.position import Position, Token
from mongezium.state.checkpoint import Checkpoint
from mongezium.state.tails import Tail, read_tails

FEED, NEIGHBOUR = "orders|shop.orders", "orders|shop.users"
# From docs/reference/guarantees.md: how far back a topic is read before it counts as another tool's, and the size of a
# step.
REACH = 250_000
TOKEN, LATER = Token.at(100 << 32), Token.at(200 << 32)


@dataclass(slots=True)
class Record:
    place: tuple[str, int]
    number: int
    carried: list | None

    def topic(self):
        return self.place[0]

    def partition(self):
        return self.place[1]

    def offset(self):
        return self.number

    def headers(self):
        return self.carried


class Broker:
    """Stands in for the cluster and the reader. A partition is a list of each record's headers."""

    def __init__(self, first=0, held_up=(), **topics):
        self.topics, self.first, self.held_up = topics, first, set(held_up)
        self.records_read = 0

    def offsets(self, partitions):
        return {(topic, n): (self.first, len(self.topics[topic][n])) for topic, n in partitions}

    def read(self, ranges):
        for (topic, n), (start, end) in ranges.items():
            if topic not in self.held_up:
                for offset in range(start, end):
                    self.records_read += 1
                    yield Record((topic, n), offset, self.topics[topic][n][offset])
        if unfinished := self.held_up & {topic for topic, _ in ranges}:
            raise Unfinished(unfinished)


def checkpoint(number, feed=FEED, generation=0, cluster="here", topic_id="id", saved_ms=0):
    position = Position(TOKEN, b"u" * 16, generation, number)
    return Checkpoint(feed, position, "writer", 1, cluster, topic_id, saved_ms)


def ours(*args, **fields):
    return [(CHECKPOINT_HEADER, checkpoint(*args, **fields).encode())]


def theirs(token):
    return [("resumeToken", json.dumps({"_data": token.data}).encode())]


def plain(count):
    return [None] * count


def search(broker, *, known=None, after=None, newcomer=False, in_steps=False):
    """A tail for each topic. `known` is the state topic's checkpoint, and `after` an earlier search."""
    tails = []
    for name, partitions in broker.topics.items():
        topic = Topic(name, "id", len(partitions), None)
        tail = after.again(topic) if after else Tail(topic, "here")
        tail.feeds.add(FEED)
        if newcomer:
            tail.newcomers.add(FEED)
        if known:
            tail.offer(known)
        tails.append(tail)
    read_tails(broker, broker, tails, lambda: None, in_steps)
    return tails


def number_in(tail):
    return tail.checkpoints[FEED].position.number if FEED in tail.checkpoints else None


@pytest.mark.parametrize(
    ("partitions", "known", "expected"),
    [
        pytest.param([[]], None, None, id="empty topic"),
        pytest.param([[ours(1), ours(2)]], None, 2, id="last of a partition"),
        pytest.param([[ours(1)], [ours(3)], [], [ours(2)]], None, 3, id="across partitions"),
        pytest.param([[ours(1)], [ours(2), *plain(500)]], None, 2, id="buried in another partition"),
        pytest.param([[ours(1), *[ours(9, NEIGHBOUR)] * 200]], None, 1, id="under a neighbour's"),
        pytest.param([[ours(9, NEIGHBOUR)]], None, None, id="only a neighbour's"),
        pytest.param([[ours(9)], [ours(1, generation=1)]], None, 1, id="a reset outranks the count"),
        pytest.param([[ours(1, saved_ms=9000)], [ours(2, saved_ms=1)]], None, 2, id="the count outranks the clock"),
        pytest.param([[ours(2)]], checkpoint(5), 5, id="state topic is newer"),
        pytest.param([[ours(7)]], checkpoint(5), 7, id="header is newer"),
        pytest.param([[]], checkpoint(5), 5, id="emptied by retention"),
        pytest.param(
            [[ours(7, saved_ms=101_000), *[ours(1, NEIGHBOUR, saved_ms=70_000)] * 50]],
            checkpoint(5, saved_ms=100_000),
            7,
            id="under a neighbour whose clock is slow",
        ),
    ],
)
def test_the_newest_checkpoint_wins(partitions, known, expected):
    (tail,) = search(Broker(orders=partitions), known=known)
    assert (number_in(tail), tail.fault, tail.pending) == (expected, None, {})


@pytest.mark.parametrize(
    ("last", "known"),
    [
        pytest.param(ours(1), None, id="its own checkpoint"),
        pytest.param(ours(1, NEIGHBOUR), checkpoint(5, saved_ms=3_600_000), id="one much older than the state topic's"),
    ],
)
def test_the_search_ends_as_soon_as_nothing_newer_can_lie_further_back(last, known):
    broker = Broker(orders=[[*plain(10_000), last]])
    (tail,) = search(broker, known=known)
    assert broker.records_read < 100
    assert not tail.whole


def test_offsets_that_retention_has_removed_are_not_asked_for():
    (tail,) = search(Broker(first=1, orders=[[ours(1), None]]))
    assert (number_in(tail), tail.whole) == (None, True)


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        pytest.param(json.dumps({"_data": TOKEN.data}).encode(), TOKEN.data, id="JSON"),
        pytest.param(TOKEN.raw, TOKEN.data, id="BSON"),
        pytest.param(b64encode(TOKEN.raw), TOKEN.data, id="BSON in base64"),
        pytest.param(TOKEN.data.encode(), TOKEN.data, id="hexadecimal"),
        pytest.param(TOKEN.data.lower().encode(), TOKEN.data, id="lower-case hexadecimal"),
        pytest.param(f'"{TOKEN.data}"'.encode(), TOKEN.data, id="quoted hexadecimal"),
        pytest.param(None, None, id="null"),
        pytest.param(b"", None, id="empty"),
        pytest.param(b"\xff\xfe\x00", None, id="not text"),
        pytest.param(b"8204", None, id="a number"),
        pytest.param(b"82" + b"ab" * 15, None, id="a trace id that starts like a token"),
        pytest.param(b'{"_data": "soon"}', None, id="JSON with other data"),
        pytest.param(b'{"user": 1}', None, id="other JSON"),
        pytest.param(b'{"$binary": {}}', None, id="incomplete Extended JSON"),
        pytest.param(b'{"$numberDecimal": "x"}', None, id="wrong Extended JSON"),
    ],
)
def test_another_tools_token_is_read_in_any_spelling_and_nothing_else_passes_for_one(header, expected):
    (tail,) = search(Broker(orders=[[[("any-name", header)]]]))
    assert (tail.has_records, tail.has_checkpoints, tail.fault) == (True, False, None)
    assert (tail.token and tail.token.data) == expected


@pytest.mark.parametrize(
    ("partitions", "expected"),
    [
        pytest.param([[theirs(TOKEN)], [theirs(LATER)], [theirs(TOKEN)]], LATER, id="highest of all partitions"),
        pytest.param([[theirs(LATER), *plain(50), theirs(TOKEN)]], TOKEN, id="only the last record counts"),
        pytest.param([[theirs(TOKEN), None]], None, id="last record has none"),
        pytest.param([[theirs(LATER)], [ours(1, NEIGHBOUR)]], None, id="topic has a checkpoint"),
    ],
)
def test_a_foreign_topic_offers_the_highest_token_of_its_last_records(partitions, expected):
    assert search(Broker(orders=partitions))[0].token == expected


@pytest.mark.parametrize(
    ("above", "foreign"),
    [pytest.param(REACH - 1, False, id="just within reach"), pytest.param(2 * REACH, True, id="far beyond it")],
)
def test_a_topic_is_foreign_only_if_its_last_250_000_records_hold_no_checkpoint(above, foreign):
    (tail,) = search(Broker(orders=[[ours(1), *plain(above)]]))
    assert tail.has_checkpoints != foreign


@pytest.mark.parametrize(
    ("written_for", "expected"),
    [
        pytest.param({"topic_id": "earlier"}, None, id="recreated topic"),
        pytest.param({"topic_id": "earlier", "cluster": "elsewhere"}, 1, id="mirror of another cluster"),
        pytest.param({"topic_id": None}, 1, id="broker without topic ids"),
    ],
)
def test_a_checkpoint_is_void_only_if_it_was_made_for_an_earlier_topic_of_this_cluster(written_for, expected):
    (tail,) = search(Broker(orders=[[ours(1, **written_for) + theirs(TOKEN)]]))
    assert (number_in(tail), tail.has_checkpoints, tail.token) == (expected, True, None)


@pytest.mark.parametrize(
    ("value", "code"),
    [
        pytest.param(checkpoint(2).encode()[:-9], "checkpoint_damaged", id="cut short"),
        pytest.param(None, "checkpoint_damaged", id="null"),
        pytest.param(b"[]", "checkpoint_damaged", id="not an object"),
        pytest.param(b'{"v": 1}', "checkpoint_damaged", id="fields missing"),
        pytest.param(b'{"v": 99}', "checkpoint_version", id="unknown version"),
    ],
)
def test_an_unreadable_checkpoint_fails_its_topic_and_no_other(value, code):
    bad, good = search(Broker(orders=[[ours(1), [(CHECKPOINT_HEADER, value)]]], other=[[ours(3), *plain(100)]]))
    assert bad.fault.code == code
    assert "Topic orders" in bad.fault.cause
    assert (good.fault, number_in(good)) == (None, 3)


def test_an_open_transaction_holds_up_its_topic_and_no_other():
    held, free = search(Broker(held_up={"orders"}, orders=[[ours(1)]], other=[[ours(3), *plain(100)]]))
    assert isinstance(held.fault, TransientFault)
    assert (held.fault.code, held.searched) == ("open_transaction", {})
    assert (free.fault, number_in(free)) == (None, 3)


def long_topic(first):
    return Broker(orders=[[first, *plain(REACH * 3 // 2), ours(1, NEIGHBOUR)]])


@pytest.mark.parametrize(
    ("first", "meanwhile", "expected"),
    [
        pytest.param(ours(4), [], 4, id="at the very start"),
        pytest.param(None, [], None, id="nowhere"),
        pytest.param(ours(4), plain(100), 4, id="others write between steps"),
        pytest.param(ours(4), [ours(5), *plain(100)], 5, id="it commits between steps"),
    ],
)
def test_a_long_search_goes_on_in_steps_and_reads_no_record_twice(first, meanwhile, expected):
    broker = long_topic(first)
    (tail,) = search(broker, in_steps=True)
    assert (tail.pending[FEED].code, tail.whole) == ("searching_topic", False)
    broker.topics["orders"][0] += meanwhile
    (tail,) = search(broker, after=tail, in_steps=True)
    assert (number_in(tail), tail.pending) == (expected, {})
    assert broker.records_read <= len(broker.topics["orders"][0])


@pytest.mark.parametrize(
    ("newcomer", "whole"), [pytest.param(False, True, id="unknown feed"), pytest.param(True, False, id="newcomer")]
)
def test_only_a_feed_that_is_known_to_be_new_is_spared_the_whole_topic(newcomer, whole):
    (tail,) = search(long_topic(None), newcomer=newcomer)
    assert (tail.whole, tail.pending) == (whole, {})


def test_a_topic_that_was_searched_to_its_start_is_then_read_only_from_where_it_ended():
    broker = Broker(orders=[[ours(1, NEIGHBOUR), *plain(99)]])
    (tail,) = search(broker)
    broker.topics["orders"][0] += plain(5)
    (tail,) = search(broker, after=tail)
    assert (broker.records_read, set(tail.checkpoints), tail.whole) == (105, {NEIGHBOUR}, True)
