"""The order of cursor groups, and how long a worker respects what a silent one holds."""

import json
import time

import pytest

from mongezium.state.kinds import PLACES
from mongezium.worker.assignment.peers import Holdings, Peers
from mongezium.worker.assignment.places import Places

KEY = b"places/groups"
PEER = b"worker/peer"


class ControlTopic:
    """Stands in for the control topic. Each group's name is one letter, so an order is a string."""

    name = "test.control"

    def __init__(self, order="", note=None, loaded=True, fault=None):
        self.records = {KEY: note or PLACES.encode({"order": list(order)})} if note or order else {}
        self.loaded, self.fault, self.written = loaded, fault, []

    def write(self, records):
        self.records |= records
        self.written.append("".join(json.loads(records[KEY])["order"]))


def places_on(control):
    return Places(control)


def arranged(places, groups, complete=True, by_name=False):
    by_group = places.arrange(set(groups), complete, by_name)
    return "".join(sorted(by_group, key=by_group.get))


@pytest.mark.parametrize(
    ("stored", "groups", "complete", "at_once", "written"),
    [
        pytest.param("", "cab", True, "abc", ["abc"], id="first groups go by name"),
        pytest.param("cab", "abc", True, "cab", [], id="nothing has changed"),
        pytest.param("cd", "abcd", True, "cdab", ["cdab"], id="new groups go last"),
        pytest.param("bcd", "abd", True, "bad", ["bad"], id="a new group takes a vacant place"),
        pytest.param("abcd", "bcd", True, "abcd", ["dbc"], id="the last group fills a gap once that is stored"),
        pytest.param("abc", "ab", True, "abc", ["ab"], id="the last group is gone"),
        pytest.param("abcde", "cde", True, "abcde", ["edc"], id="two gaps"),
        pytest.param("ab", "", True, "ab", [""], id="all are gone"),
        pytest.param("abc", "bc", False, "abc", [], id="a missing group may yet turn up"),
        pytest.param("bc", "ac", False, "bca", ["bca"], id="its place is not given away meanwhile"),
    ],
)
def test_a_group_moves_only_to_fill_a_gap(stored, groups, complete, at_once, written):
    control = ControlTopic(stored)
    places = places_on(control)
    assert arranged(places, groups, complete) == at_once
    places.store(leading=True)
    assert control.written == written
    assert arranged(places, groups, complete) == arranged(places_on(control), groups, complete)


@pytest.mark.parametrize(
    ("topic", "how", "leading", "order", "written"),
    [
        pytest.param({}, {}, True, "cba", ["cba"], id="the leader"),
        pytest.param({}, {}, False, "cba", [], id="a follower"),
        pytest.param({"loaded": False}, {}, True, "cba", [], id="topic is not read yet"),
        pytest.param({"fault": "denied"}, {}, True, "abc", [], id="topic is denied"),
        pytest.param({}, {"by_name": True}, False, "abc", ["abc"], id="anyone, beside a worker that sorts"),
        pytest.param({}, {"by_name": True, "complete": False}, True, "abc", [], id="not before all groups are known"),
    ],
)
def test_the_order_is_stored_only_by_a_worker_that_may_decide_it(topic, how, leading, order, written):
    control = ControlTopic("cb", **topic)
    places = places_on(control)
    assert arranged(places, "abc", **how) == order
    places.store(leading)
    assert control.written == written


def test_a_group_keeps_its_place_through_an_outage_until_another_order_is_stored():
    control = ControlTopic("c")
    places = places_on(control)
    assert [arranged(places, groups) for groups in ("c", "bc", "abc")] == ["c", "cb", "cba"]
    control.write({KEY: PLACES.encode({"order": list("cab")})})
    assert arranged(places, "abc") == "cab"


@pytest.mark.parametrize(
    "note",
    [
        pytest.param(b"{", id="not JSON"),
        pytest.param(b'{"v": 99, "order": ["b", "a"]}', id="unknown version"),
        pytest.param(b'{"v": 1}', id="no order"),
        pytest.param(b'{"v": 1, "order": 5}', id="not a list"),
    ],
)
def test_an_unreadable_order_is_reported_and_left_alone_until_it_is_removed(note):
    control = ControlTopic(note=note)
    places = places_on(control)
    assert arranged(places, "ba") == "ab"
    places.store(leading=True)
    assert (places.fault.code, control.written) == ("state_version", [])
    control.records.clear()
    arranged(places, "ba")
    assert places.fault is None


IDLE = {"holds": {"instance": "peer", "running": [], "spooled": {}, "sending": []}}
RUNNING = {"holds": IDLE["holds"] | {"running": ["a"]}}
SPOOLING = {"holds": RUNNING["holds"] | {"spooled": {"a": True}}}


class Listener:
    """A roster on a clock that the test moves."""

    def __init__(self):
        self.now, self.changes = 0.0, []
        self.roster = Peers(lambda: self.changes.append(self.now))

    def echo_after(self, seconds):
        self.now += seconds
        self.roster.echo()

    def seconds_until_forgotten(self):
        for seconds in range(60):
            if not self.roster.holdings():
                return seconds
            self.echo_after(1)
        return None


@pytest.fixture
def listener(monkeypatch):
    made = Listener()
    monkeypatch.setattr(time, "monotonic", lambda: made.now)
    return made


@pytest.mark.parametrize(
    ("how", "report", "seconds", "stale"),
    [
        pytest.param("hear", IDLE, 5, [], id="idle"),
        pytest.param("hear", {}, 5, [], id="release without holdings"),
        pytest.param("hear", RUNNING, 5, [PEER], id="running"),
        pytest.param("hear", SPOOLING, 15, [PEER], id="spooling"),
        pytest.param("recall", RUNNING, 15, [PEER], id="running before this worker started"),
        pytest.param("recall", IDLE, 0, [], id="idle before this worker started"),
    ],
)
def test_a_silent_worker_is_waited_for_longer_if_it_may_have_spooled(listener, how, report, seconds, stale):
    getattr(listener.roster, how)(PEER, report)
    assert (listener.seconds_until_forgotten(), listener.roster.stale) == (seconds, stale)


@pytest.mark.parametrize(
    "late", [pytest.param([], id="stays silent"), pytest.param([RUNNING], id="a report from before it arrives")]
)
def test_an_outage_does_not_count_as_silence_and_leaves_time_to_reconnect(listener, late):
    listener.roster.hear(PEER, RUNNING)
    listener.echo_after(3600)
    for report in late:
        listener.roster.hear(PEER, report)
    assert 10 < listener.seconds_until_forgotten() <= 15


def test_repeated_outages_do_not_keep_a_dead_worker_for_ever(listener):
    listener.roster.hear(PEER, SPOOLING)
    for _ in range(10):
        listener.echo_after(30)
    assert listener.roster.holdings() == []


def test_a_worker_that_keeps_reporting_is_never_forgotten(listener):
    for _ in range(60):
        listener.roster.hear(PEER, RUNNING)
        listener.echo_after(1)
    assert listener.changes == [0]


@pytest.mark.parametrize(
    ("reports", "changes", "peers"),
    [
        pytest.param([RUNNING, RUNNING], 1, 1, id="repeated"),
        pytest.param([RUNNING, SPOOLING], 2, 1, id="starts to spool"),
        pytest.param([SPOOLING, None], 2, 0, id="says goodbye"),
        pytest.param([None], 0, 0, id="a stranger says goodbye"),
    ],
)
def test_each_change_of_holdings_is_announced_once(listener, reports, changes, peers):
    for report in reports:
        listener.roster.hear(PEER, report)
    assert (len(listener.changes), len(listener.roster.holdings()), listener.roster.stale) == (changes, peers, [])


@pytest.mark.parametrize(
    ("report", "expected"),
    [
        pytest.param(SPOOLING, SPOOLING["holds"], id="complete"),
        pytest.param({"holds": IDLE["holds"] | {"later": 1}}, IDLE["holds"], id="field of a later release"),
        pytest.param({}, None, id="none"),
        pytest.param({"holds": IDLE["holds"] | {"running": "a"}}, None, id="wrong type"),
    ],
)
def test_holdings_are_read_as_reported_or_not_at_all(report, expected):
    holdings = Holdings.of(report)
    assert (holdings and holdings.describe()) == expected
