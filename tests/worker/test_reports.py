"""Workers tell each other what has changed about their feeds, and never end up believing something else."""

import json
import random
import socket

import pytest

from mongezium.delivery.status import FeedStatus, PositionStatus
from mongezium.state.kinds import REPORT
from mongezium.worker.reports.receiving import PeerFeeds
from mongezium.worker.reports.sending import Sender
from tests.support.feeds import mapped, produce, running

KAFKA_LIMIT = 1 << 20


def feed(number, now=0.0, **fields):
    """A quiet feed, whose position is committed every ten seconds."""
    token = {"_data": f"82{int(now // 10):016X}2B0229296E04"}
    usual = {
        "id": f"tenant{number}.orders|tenant{number}.orders",
        **dict.fromkeys(("mapping", "group", "revision", "connection"), "tenants"),
        **dict.fromkeys(("namespace", "topic"), f"tenant{number}.orders"),
        "state": "RUNNING",
        "phase": "streaming",
        "error": None,
        "lag_seconds": now % 3 / 4,
        "last_commit_age_seconds": now % 10,
        "position": PositionStatus(resume_token=token, time="2026-01-01T00:00:00Z", generation=0, request=0),
    }
    return FeedStatus(**usual | fields)


def records(sender, feeds, now):
    pages = sender.pages(feeds, now)
    return [REPORT.encode({"worker": "a", "planned": [], "feeds": [], "changes": each}) for each in pages]


def hear(peer, stored, now):
    for each in stored:
        peer = peer.after(REPORT.decode(each, "control"), now)
    return peer


def assert_knows(peer, feeds, now):
    known = {each.id: each.describe() for each in peer.statuses(now)}
    actual = {each.id: each.describe() for each in feeds}
    for fields in actual.values():
        fields |= {age: pytest.approx(fields[age], abs=1.1) for age in ("lagSeconds", "lastCommitAgeSeconds")}
    assert known == actual


def test_quiet_feeds_cost_a_few_bytes_for_each_heartbeat_and_their_ages_stay_right():
    sender, written = Sender(), 0
    peer = hear(PeerFeeds(), records(sender, [feed(n) for n in range(100)], 0), 500)
    for now in range(1, 31):
        feeds = [feed(n, now) for n in range(90)]
        feeds += [feed(n, now, state="PAUSED", lag_seconds=now) for n in range(90, 100)]
        stored = records(sender, feeds, now)
        written += sum(map(len, stored))
        peer = hear(peer, stored, 500 + now)
        assert_knows(peer, feeds, 500 + now)
    # A single whole report is 70,000 bytes.
    assert written < 6000


def test_thousands_of_feeds_go_in_records_that_kafka_takes_and_none_goes_missing_meanwhile():
    sender, feeds = Sender(), [feed(n) for n in range(1600)]
    stored = records(sender, feeds, 0)
    assert max(map(len, stored)) < KAFKA_LIMIT / 2 and sum(map(len, stored)) > KAFKA_LIMIT
    peer = hear(PeerFeeds(), stored, 0)
    sender.start_over()
    first, *rest = records(sender, feeds[:-1], 0)
    peer = hear(peer, [first], 0)
    assert len({each.id for each in peer.statuses(0)}) == len(feeds)
    assert {each.id for each in hear(peer, rest, 0).statuses(0)} == {each.id for each in feeds[:-1]}


@pytest.mark.parametrize("seed", range(5))
def test_a_lost_or_repeated_report_never_leaves_a_wrong_status_and_is_made_up_for(seed):
    chance, sender, peer, missed = random.Random(seed), Sender(), PeerFeeds(), 0
    for now in range(80):
        states = {n: chance.choice(["RUNNING"] * 4 + ["FAILED"]) for n in chance.sample(range(6), 4)}
        feeds = [feed(n, now, state=state, records={"c": now // 3}) for n, state in states.items()]
        if chance.random() < 0.05:
            sender = Sender()
        stored = records(sender, feeds, now)
        if chance.random() < 0.15:
            missed = 0
            continue
        peer = hear(peer, stored * chance.choice([1, 2]), now)
        missed = 0 if peer.following else missed + 1
        assert missed <= 1
        assert_knows(peer, feeds if peer.following else [], now)
        if not peer.following:
            sender.heed({peer.run: peer.number})


def test_a_request_that_crossed_with_its_answer_is_not_answered_again():
    sender = Sender()
    (first,) = sender.pages([feed(0)], 0)
    sender.start_over()
    sender.pages([feed(0)], 0)
    sender.heed({first["run"]: first["number"]})
    assert not sender.owes_everything


@pytest.mark.slow
def test_a_worker_that_reads_only_whole_reports_gets_them_and_any_other_gets_what_it_lacks(rig):
    worker = running(rig, mapped(rig)[2])
    topic, own = f"{rig.name}.control", f"worker/{socket.gethostname()}-{worker.port}".encode()
    numbers = iter(range(1, 10_000))

    def answer(wanted, changes=None):
        start = len(rig.records(topic))

        def reported():
            more = {} if changes is None else {"changes": {"v": 1, "run": "other", "number": next(numbers), **changes}}
            holds = {"instance": "other", "running": [], "spooled": {}, "sending": []}
            report = {"worker": "other", "planned": [], "feeds": [], "holds": holds, **more}
            produce(rig, topic, {"key": "worker/other", "value": REPORT.encode(report)})
            reports = (json.loads(each.value_bytes) for each in rig.records(topic)[start:] if each.key_bytes == own)
            return next(filter(wanted, reports), None)

        return rig.wait_until(reported, what="a report")

    assert answer(lambda report: report["feeds"])["feeds"][0]["state"] == "RUNNING"
    answer(lambda report: report["changes"].get("begins") and report["changes"].get("set"), {})
    quiet = answer(lambda report: not report["feeds"] and "set" not in report["changes"], {})["changes"]
    assert "other" in quiet["lacks"]
    again = answer(lambda report: report["changes"].get("begins"), {"lacks": {quiet["run"]: quiet["number"]}})
    assert again["changes"]["set"][0][1]["state"] == "RUNNING"
