"""What a release has stored in the worker's own topics must open in every later one."""

import bson
import pytest

from mongezium.faults import Fault
from mongezium.kafka.claims import _Survey
from mongezium.position import Token
from mongezium.runtime.orders import Orders, Request, Reset

VERSION_1 = {
    b"connector/a/b": b'{"v":1,"config":{"topic":"t"}}',
    b"target/a/b": b'{"v":1,"state":"PAUSED"}',
    b"restart/a/b": b'{"v":1,"id":5}',
    b"topics/a/b": b'{"v":1,"at":1.5}',
    b"reset/t|d.c": b'{"v":1,"generation":7,'
    b'"token":"LwAAAAJfZGF0YQAfAAAAODIwMDAwMDAwMTAwMDAwMDAyMkIwMjI5Mjk2RTA0AAA="}',
    b"request/8/t|d.c": b'{"v":1,"query":"DAAAABBhAAEAAAAA"}',
    b"request/9/t|d.c": b'{"v":1,"query":null}',
}


def test_version_1_orders_open_whole():
    assert Orders.of(VERSION_1, "control") == Orders(
        configs={"a/b": {"topic": "t"}},
        targets={"a/b": "PAUSED"},
        restarts={"a/b": 5},
        topics_reset_at={"a/b": 1.5},
        resets={"t|d.c": Reset(7, Token.at(1 << 32 | 2))},
        requests={"t|d.c": [Request(8, bson.encode({"a": 1})), Request(9)]},
    )


def test_version_1_claims_open_whole():
    survey = _Survey({b"claim/00": b'{"v":1,"feed":"1/2|t|d.c","writer":"w"}'}, "state")
    assert [survey.overlapping(feed) for feed in ("0/2|t|d.c", "1/2|t|d.c", "t|d.c")] == [
        [],
        *[[(b"claim/00", "w")]] * 2,
    ]


def test_an_unknown_version_is_an_error():
    with pytest.raises(Fault, match="cannot read"):
        Orders.of({b"target/a": b'{"v":2}'}, "control")
