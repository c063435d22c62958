"""The rules under "Snapshots" in docs/internals/architecture.md, on a stand-in for MongoDB."""

from contextlib import ExitStack, closing

import bson
import pytest
from pymongo.errors import OperationFailure

from mongezium.capture.read.filter import EventFilter
from mongezium.capture.snapshot.changed import ChangedKeys
from mongezium.capture.snapshot.chunks import Chunk
from mongezium.capture.snapshot.reader import SnapshotReader
from mongezium.capture.snapshot.scratch import Scratch
from mongezium.codec.transcode import Style, extract
from mongezium.errors import Fault
from mongezium.position import Snapshot, Token
from tests.capture.builders import change, make_mapping, time_at, token_at

DEAD_LETTERS = {"onError": "dead_letter", "deadLetterTopic": "stubs"}
PARTIAL_UPDATES = {"format": "change_stream", "changeStream": {"fullDocument": "default"}}


def versioned(operation, key, tick, version=None, **members):
    image = {"fullDocument": {"_id": key, "version": version}} if version else {}
    return change(operation, key, tick, **image, **members)


def update(tick, version=None, **members):
    return versioned("update", 1, tick, version, **members)


class StandInSource:
    """Gives these chunks of keys, each document as "copied". A document that is read again tells as of when."""

    db, name = "shop", "orders"

    def __init__(self, chunks=((1, 2),), sharded=False, exact=True, reply_at=0, gone=()):
        self.event_filter, self.sharded, self.exact = EventFilter(), sharded, exact
        self.chunks, self.reply_at, self.gone = chunks, reply_at, gone
        self.errors = []
        self.uuids_tried = 0

    def copy(self, snapshot, token):
        self.fail_if_told()
        following = snapshot.copied + 1
        events = [versioned("read", key, 0, "copied") for key in self.chunks[snapshot.copied]]
        remaining = Snapshot(copied=following) if following < len(self.chunks) else None
        return Chunk(events, remaining, token.time - 1, time_at(self.reply_at))

    def read_again(self, events, at):
        self.fail_if_told()
        keys = [bson.decode(event)["documentKey"]["_id"] for event in events]
        return [versioned("read", key, 0, f"as of {at - time_at(0)}") for key in keys if key not in self.gone]

    def try_next_uuid(self):
        self.uuids_tried += 1

    def fail_if_told(self):
        if self.errors:
            code, message = self.errors.pop()
            raise OperationFailure(message, code, {"errmsg": message})


def versions(chunk):
    documents = [bson.decode(event)["fullDocument"] for event in chunk.events]
    return {document["_id"]: document["version"] for document in documents}


@pytest.fixture
def open_reader():
    with closing(Scratch()) as scratch, ExitStack() as cleanup:
        yield lambda source, **options: cleanup.enter_context(
            closing(SnapshotReader(source, make_mapping(**options), Snapshot(), None, scratch))
        )


@pytest.mark.parametrize(
    ("options", "events", "expected"),
    [
        pytest.param({}, [], "copied", id="unchanged"),
        pytest.param({}, [update(9, "new")], "copied", id="changed at the time of the read"),
        pytest.param({}, [versioned("insert", 3, 10, "new")], "copied", id="another key changed"),
        pytest.param({}, [update(10, "new")], None, id="updated with its whole document"),
        pytest.param({}, [versioned("replace", 1, 10, "new")], None, id="replaced"),
        pytest.param({}, [versioned("delete", 1, 10)], None, id="deleted"),
        pytest.param({}, [update(10)], "as of 10", id="updated without a document"),
        pytest.param({}, [update(10), update(12)], "as of 12", id="updated twice without a document"),
        pytest.param({}, [update(10, "new"), update(12)], None, id="whole and then partial"),
        pytest.param({}, [update(9, "new"), update(12)], "as of 12", id="whole only before the read"),
        pytest.param(PARTIAL_UPDATES, [update(10, "new")], "new", id="the format leaves the post-image out"),
        pytest.param(PARTIAL_UPDATES, [update(10, "ahead", incomplete=1)], "as of 10", id="a looked-up image"),
        pytest.param(DEAD_LETTERS, [update(10, "new")], "new", id="the update may be a dead letter"),
        pytest.param(DEAD_LETTERS, [update(10, "old"), update(12, "new")], "new", id="the last of two post-images"),
        pytest.param(DEAD_LETTERS, [update(10, "new"), versioned("delete", 1, 12)], None, id="updated then deleted"),
        pytest.param({"format": "full_document"}, [update(10)], None, id="the format sends the update as a delete"),
    ],
)
def test_a_changed_key_is_left_out_or_sent_as_its_last_event_left_it(open_reader, options, events, expected):
    reader = open_reader(StandInSource(sharded=True, reply_at=15), **options)
    assert reader.next_chunk(token_at(10)) is None
    reader.observe(events, token_at(20))
    assert versions(reader.next_chunk(token_at(20))) == ({1: expected} if expected else {}) | {2: "copied"}


def test_a_key_that_is_gone_when_read_again_is_left_out(open_reader):
    reader = open_reader(StandInSource(gone=[1]))
    reader.observe([update(10)], token_at(10))
    assert versions(reader.next_chunk(token_at(10))) == {2: "copied"}


@pytest.mark.parametrize(
    ("source", "images", "events", "token", "waits"),
    [
        pytest.param({}, "enable", [], token_at(10), False, id="replica set with post-images"),
        pytest.param({"sharded": True}, "enable", [], token_at(10), True, id="sharded before the reply"),
        pytest.param({"sharded": True}, "enable", [], token_at(15), True, id="sharded at the reply"),
        pytest.param({"sharded": True}, "enable", [], token_at(16), False, id="sharded past the reply"),
        pytest.param({}, "lookup", [], token_at(10), True, id="lookups before the reply"),
        pytest.param({}, "lookup", [], Token.at(time_at(15)), True, id="lookups just before the last write"),
        pytest.param({}, "lookup", [], token_at(15), False, id="lookups at the last write"),
        pytest.param({}, "when_available", [], token_at(10), True, id="images only when available"),
        pytest.param({}, "enable", [update(5, "ahead", incomplete=1)], token_at(10), True, id="one lookup was seen"),
        pytest.param({"exact": False}, "enable", [], token_at(10), True, id="read at majority"),
    ],
)
def test_a_chunk_waits_while_it_or_the_topic_may_be_ahead_of_the_stream(
    open_reader, source, images, events, token, waits
):
    reader = open_reader(StandInSource(reply_at=15, **source), images=images)
    reader.observe(events, token)
    chunk = reader.next_chunk(token)
    assert (chunk is None) == waits
    assert versions(chunk or reader.next_chunk(token_at(16))) == {1: "copied", 2: "copied"}


def test_chunks_that_waited_come_in_order_each_with_its_own_bound(open_reader):
    reader = open_reader(StandInSource([(1, 2), (), (3,)], sharded=True, reply_at=15))
    assert [reader.next_chunk(token_at(10)) for _ in range(4)] == [None] * 4
    assert not reader.eager
    chunks = [reader.next_chunk(token_at(16)) for _ in range(3)]
    assert [(list(versions(chunk)), chunk.remaining) for chunk in chunks] == [
        ([1, 2], Snapshot(copied=1)),
        ([], Snapshot(copied=2)),
        ([3], None),
    ]
    assert reader.next_chunk(token_at(16)) is None


def test_a_key_is_not_read_again_until_the_stream_has_left_its_transaction(open_reader):
    reader = open_reader(StandInSource())
    reader.observe([update(10, txnNumber=1)], token_at(10))
    assert (reader.next_chunk(token_at(10)), reader.waits_for_transaction) == (None, True)
    reader.observe([], token_at(11))
    assert versions(reader.next_chunk(token_at(11))) == {1: "as of 10", 2: "copied"}


@pytest.mark.parametrize(
    ("error", "exact", "uuids_tried"),
    [
        pytest.param((239, "too old"), True, 0, id="the time is too old"),
        pytest.param((246, "cannot read a capped collection"), False, 0, id="capped"),
        pytest.param((361, "another UUID"), True, 1, id="the collection was moved"),
    ],
)
@pytest.mark.parametrize("events", [pytest.param([], id="the copy"), pytest.param([update(10)], id="reading again")])
def test_a_refused_read_skips_no_document(open_reader, events, error, exact, uuids_tried):
    source = StandInSource([(1, 2), (3,)], sharded=True, reply_at=15)
    reader = open_reader(source)
    if events:
        assert [reader.next_chunk(token_at(10)) for _ in source.chunks] == [None, None]
    reader.observe(events, token_at(20))
    source.errors.append(error)
    assert reader.next_chunk(token_at(20)) is None
    assert (reader.refused[1].code, source.exact, source.uuids_tried) == (error[0], exact, uuids_tried)
    assert [list(versions(reader.next_chunk(token_at(21)))) for _ in source.chunks] == [[1, 2], [3]]
    assert reader.refused is None


@pytest.mark.parametrize(
    ("error", "raised"),
    [
        pytest.param((246, "snapshot is not supported"), Fault, id="no snapshot reads"),
        pytest.param((13, "not authorized"), OperationFailure, id="not a refusal"),
    ],
)
def test_an_error_that_waiting_cannot_cure_is_raised(open_reader, error, raised):
    source = StandInSource()
    source.errors.append(error)
    with pytest.raises(raised, match=error[1]):
        open_reader(source).next_chunk(token_at(10))


@pytest.mark.parametrize("count", [pytest.param(3, id="a few keys"), pytest.param(1200, id="more than one query")])
@pytest.mark.parametrize(
    ("horizon", "after", "skipped"),
    [
        pytest.param(0, 0, 0, id="all"),
        pytest.param(0, 2, 2, id="asked from a later time"),
        pytest.param(2, 0, 2, id="forgotten up to the horizon"),
    ],
)
def test_exactly_the_keys_that_changed_after_a_time_are_known(count, horizon, after, skipped):
    events = [versioned("update", key, key) for key in range(1, count + 2)]
    keys = [key for (key,) in extract(events, ((("documentKey",), Style.KEY),))]
    with closing(Scratch()) as scratch:
        changed, neighbour = ChangedKeys(make_mapping(), scratch), ChangedKeys(make_mapping(), scratch)
        neighbour.observe(events, time_at(0))
        changed.observe(events[:count], time_at(0))
        changed.observe([], time_at(horizon))
        assert set(changed.among(keys, time_at(after))) == set(keys[skipped:count])
        assert set(changed.among(keys[-2:], time_at(after))) == {keys[-2]}
        changed.close()
        assert set(neighbour.among(keys, time_at(0))) == set(keys)
