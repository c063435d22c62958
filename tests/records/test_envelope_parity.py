"""The default format's native plan against its Python reference, on seeded random events."""

from random import Random

import pytest
from bson import DatetimeMS, Int64, Timestamp

from mongezium.codec.rawbson import document, raw
from mongezium.records import Binding, Encoded, format_for
from mongezium.records.base import OPS
from mongezium.registry import Mapping

from .values import random_value


def random_event(rng):
    def image():
        return b"\x03" + document({"_id": raw(1), "a": random_value(rng)})

    members = {
        "_id": raw({"_data": f"82{rng.randrange(3)}"}),
        "operationType": raw(rng.choice(list(OPS))),
        "clusterTime": raw(Timestamp(rng.randrange(2**32), rng.randrange(2**32))),
        "wallTime": raw(DatetimeMS(rng.randrange(-(2**50), 2**50))),
        "documentKey": b"\x03" + document({"region": raw("eu"), "_id": random_value(rng)}),
        "fullDocument": image(),
        "fullDocumentBeforeChange": image(),
    }
    rare = {"updateDescription": image(), "lsid": image(), "txnNumber": raw(Int64(7)), "incomplete": raw(True)}
    members |= {name: value for name, value in rare.items() if rng.random() < (0.05 if name == "incomplete" else 0.3)}
    spoiled = rng.choice(["fullDocument", "fullDocumentBeforeChange", "wallTime", *[None] * 9])
    members |= {spoiled: raw(None)} if spoiled else {}
    return document(members)


@pytest.mark.parametrize("key", ["id", "documentKey"])
@pytest.mark.parametrize("mode", ["relaxed", "canonical", "plain"])
def test_the_plan_gives_the_references_bytes_or_declines(native, mode, key):
    options = {"jsonMode": mode} | ({"key": key} if key == "documentKey" else {})
    mapping = Mapping.model_validate({"name": '100% "é"', "namespace": "shop.orders", "topic": "t", **options})
    envelope, rng, written = format_for(Binding(mapping, "shop", "{orders}", "t")), Random(1), []
    for event in (random_event(rng) for _ in range(300)):
        if columns := envelope._plan.write([event], 12345):
            assert Encoded(*columns) == envelope.encode_in_python([event], 12345)
            written.append(event)
    assert len(written) > 40
    assert Encoded(*envelope._plan.write(written, 1)) == envelope.encode_in_python(written, 1)
