import time

import pytest

from mongezium.delivery.record import Record
from mongezium.stages import routing
from mongezium.stages.base import Environment
from mongezium.state.delays import DELAY_PARTITIONS


def test_set_key_changes_only_the_key_and_rejects_a_message_without_one(run):
    result = run([{"$setKey": {"$concat": ["$shop", "$till"]}}], [b'{"shop": "a",  "till": "7"}', {"shop": "b"}])
    assert [(each.key, each.value) for each in result.outcome.outputs] == [(b"a7", b'{"shop": "a",  "till": "7"}')]
    assert list(result.rejected) == [1]
    assert run([{"$setKey": "$n"}], [{"n": 5}]).keys == [b"5"]


def test_a_sent_message_leaves_the_pipeline_and_an_illegal_topic_is_rejected_unquoted(run):
    illegal = ["top secret", "", 7, None, "..", "{db}", "x" * 250, "app.state", "__consumer_offsets"]
    result = run([{"$send": {"topic": "$to"}}], [{"to": each} for each in ["north", *illegal]])
    assert (result.values, result.sent) == ([], [("north", {"to": "north"})])
    assert list(result.rejected) == list(range(1, 10))
    assert "secret" not in str(result.rejected[1])


def test_a_delayed_message_goes_to_the_delay_topic_with_its_time_and_destination(run):
    before = time.time() * 1000
    old = (("mine", b"1"), (routing.DUE_HEADER, b"0"))
    waits = [{"ms": each} for each in (routing.LONGEST_DELAY_MS, 0, -1, "5", True, routing.LONGEST_DELAY_MS + 1)]
    result = run([{"$delay": {"duration": "$ms", "topic": "again"}}], [Record(b"k", b'{"ms":5000}', old, 0), *waits])
    assert [(topic, each.partition) for topic, each in result.outcome.sent] == [
        ("app.delay", each) for each in (13, DELAY_PARTITIONS - 1, 0)
    ]
    first = result.outcome.sent[0][1]
    headers = dict(first.headers)
    assert (first.key, len(first.headers), headers["mine"], headers[routing.TOPIC_HEADER]) == (b"k", 4, b"1", b"again")
    assert before + 5000 <= int(headers[routing.DUE_HEADER]) <= time.time() * 1000 + 5001
    assert (result.values, list(result.rejected)) == ([], [3, 4, 5, 6])


def test_a_throttle_waits_as_long_as_its_batch_is_worth(opened, monkeypatch):
    pauses = []
    monkeypatch.setattr(Environment, "pause", lambda _, seconds: pauses.append(seconds))
    batch = opened([{"$throttle": {"maxPerSecond": 1}}])
    assert len(batch([{}] * 1000).values) == 1000
    assert batch([]).values == []
    assert pauses == [pytest.approx(1000, abs=100)]


@pytest.mark.parametrize(
    ("stage", "words"),
    [
        ({"$send": {"topic": "a b"}}, "Kafka allows"),
        ({"$send": {"topik": "a"}}, "Did you mean"),
        ({"$delay": {"topic": "a", "duration": -1}}, "7 days"),
        ({"$delay": {"topic": "a"}}, "required"),
        ({"$throttle": {"maxPerSecond": 0}}, "greater than"),
        ({"$setKey": None}, "needs an expression"),
    ],
)
def test_bad_options_are_refused_at_load(opened, stage, words):
    with pytest.raises(ValueError, match=words):
        opened([stage])
