"""The events that a snapshot makes of its documents."""

import itertools

import bson
from bson import Binary, Int64, ObjectId

from mongezium.capture.read.events import EventMaker
from mongezium.codec import rawbson
from tests.capture.builders import token_at

IDS = [ObjectId("a" * 24), ObjectId("b" * 24), 1, 2, Int64(1), 1.5, "", "ab", "cd", "abc", {"a": 1}, None]
IDS += [b"", Binary(bytes(16), 4), Binary(bytes(range(16)), 3), Binary(bytes(15), 0)]


def test_the_short_way_to_make_events_gives_the_same_bytes_for_every_pair_of_ids():
    maker = EventMaker("shop", "orders", token_at(5))
    first = [(rawbson.raw(each), bson.encode({"_id": each, "pad": "x" * n})) for n, each in enumerate(IDS)]
    last = [(value, rawbson.document({"_ie": value, "_id": value})) for value, _ in first]
    for pair in itertools.product(first + last, repeat=2):
        ids, documents = map(list, zip(*pair, strict=True))
        assert maker.copies(documents) == maker.reads(documents, ids)
    assert maker.copies([]) == []
