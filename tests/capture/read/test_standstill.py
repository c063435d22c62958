"""Which endings of a cursor count as standing still."""

from types import SimpleNamespace

import pytest

from mongezium.capture.read.pool import _Route, _standstill
from mongezium.errors.retry import Retries
from mongezium.position import Token


def ended_reader(feed_ends):
    return SimpleNamespace(
        fault=None,
        feeds=[SimpleNamespace(ending=feed_ends)],
        token=Token.at(1_700_000_000 << 32),
        freshness=SimpleNamespace(current_at=1.0),
    )


@pytest.mark.parametrize(
    ("feed_ends", "neighbours", "codes"),
    [
        pytest.param(True, 1, set(), id="a failing feed beside another cursor"),
        pytest.param(True, 0, {"cursor_stuck"}, id="a failing feed alone"),
        pytest.param(False, 1, {"cursor_stuck"}, id="a healthy feed"),
    ],
)
def test_a_cursor_that_keeps_ending_at_one_place_slows_its_route_unless_that_hurts_only_others(
    feed_ends, neighbours, codes
):
    route = _Route(Retries("Reading"), readers=[object()] * neighbours)
    faults = [_standstill(route, ended_reader(feed_ends)) for _ in range(50)]
    assert {fault.code for fault in faults if fault} == codes
