"""What counts as the same, on records that are made up."""

from dataclasses import replace
from pathlib import Path

import pytest

from peers import report
from peers.case import DEBEZIUM, Case
from peers.differences import DIFFERENCES, Times
from peers.records import Outcome, Record
from peers.verdict import judge

NOW = 1_800_000_000_000
TIMES = Times(run=range(NOW, NOW + 60_000), writes=range(NOW + 10_000, NOW + 12_000))
CASE = Case("own-case", {"connector.class": DEBEZIUM}, "3.6.1.Final")
RECORD = Record("orders", 1, b"1", b'{"total":1}', (("op", b"c"),), NOW)


def kind(real, ours, case=CASE, failures=(None, None)):
    return judge(case, Outcome(real, failures[0]), Outcome(ours, failures[1]), TIMES).kind


def valued(text, **fields):
    return [replace(RECORD, value=text.encode(), **fields)]


@pytest.mark.parametrize(
    "change",
    [
        *({"topic": "order"}, {"partition": 2}, {"key": b'"1"'}, {"key": None}, {"timestamp": 5}),
        *({"value": b'{"total": 1}'}, {"value": None}, {"value": b""}),
        *({"headers": ()}, {"headers": (("op", None),)}, {"headers": RECORD.headers * 2}),
    ],
    ids=str,
)
def test_any_part_of_a_record_makes_a_difference(change):
    assert kind([RECORD], [RECORD]) == "same"
    assert kind([RECORD], [replace(RECORD, **change)]) == kind([replace(RECORD, **change)], [RECORD]) == "different"


def test_a_keys_records_must_come_once_and_in_order_but_other_keys_may_pass_them():
    second, other = replace(RECORD, value=None), replace(RECORD, key=b"2")
    assert kind([RECORD, second, other], [other, RECORD, second]) == "same"
    assert kind([RECORD, second], [second, RECORD]) == "different"
    assert kind([RECORD], [RECORD, RECORD]) == kind([RECORD, second], [RECORD]) == "different"


def test_records_without_a_key_may_be_anywhere_but_are_counted():
    one, two = valued("1", key=None), valued("2", key=None)
    assert kind(one + two, two + valued("1", key=None, partition=0)) == "same"
    assert kind(one + two, one + one) == "different"


def test_no_records_is_no_match_even_if_both_fail_or_the_reason_is_known():
    heartbeat = [replace(RECORD, topic="__mongodb_heartbeats")]
    assert kind([], []) == kind(heartbeat, []) == kind([], [], failures=("no", "no")) == "empty"
    assert not judge(CASE, Outcome([]), Outcome([]), TIMES).passed
    barren = judge(replace(CASE, barren="It matches nothing."), Outcome([]), Outcome([]), TIMES)
    same = judge(CASE, Outcome([RECORD]), Outcome([RECORD]), TIMES)
    assert "all: 1 of 2 the same (50%), 1 barren" in report.summary([barren, same])


def test_where_one_fails_the_other_must_fail_at_the_same_record():
    assert kind([RECORD], [RECORD], failures=("no", "no")) == "same"
    assert kind([RECORD], [RECORD], failures=("no", None)) == "different"
    assert kind([RECORD], [RECORD], failures=(None, "no")) == "different"
    assert kind([RECORD], [RECORD, RECORD], failures=("no", "no")) == "different"


@pytest.mark.parametrize(
    ("real", "ours", "expected"),
    [
        (NOW + 13_000, NOW + 11_000, "same"),
        ((NOW + 13_000) * 1000, (NOW + 14_000) * 1000, "same"),
        (NOW + 11_000, NOW + 11_001, "different"),
        (NOW + 13_000, (NOW + 13_000) * 1000, "different"),
        (NOW + 13_000, NOW - 1, "different"),
        (NOW - 2, NOW - 1, "different"),
    ],
)
def test_a_clock_is_masked_and_a_writes_time_or_a_documents_date_is_not(real, ours, expected):
    assert kind(valued(f'{{"ts":{real}}}'), valued(f'{{"ts":{ours}}}')) == expected


def test_a_mask_holds_only_for_the_cases_that_it_is_listed_for():
    told = replace(CASE, config=CASE.config | {"extended.headers.enabled": "true"})
    context = [replace(RECORD, headers=(("__debezium.context.taskId", b"0"), *RECORD.headers))]
    assert (kind(context, [RECORD]), kind(context, [RECORD], told)) == ("same", "different")
    old = replace(CASE, version="2.5.4.Final")
    reads, updates = ([valued(f'{{"ord":{n},"op":"{op}"}}') for n in (1, -1)] for op in "ru")
    assert (kind(*reads, old), kind(*reads), kind(*updates, old)) == ("same", "different", "different")


def test_only_the_delete_before_a_failing_tombstone_may_be_missing():
    others = [replace(RECORD, key=key) for key in (b"2", b"3")]
    at_a_tombstone = ("no", "its value is null, as in a tombstone")
    assert kind([RECORD, others[0]], [RECORD], failures=at_a_tombstone) == "same"
    assert kind([RECORD, *others], [RECORD], failures=at_a_tombstone) == "different"
    assert kind([RECORD, others[0]], [RECORD], failures=("no", "another cause")) == "different"


def test_an_older_debezium_may_repeat_an_end_but_ours_must_be_there():
    old, end = replace(CASE, version="2.5.4.Final"), valued('{"status":"END"}')
    assert (kind([RECORD, *end, *end], [RECORD, *end], old), kind(end + end, end)) == ("same", "different")
    assert kind([RECORD, *end], [RECORD], old) == kind([RECORD, RECORD], [RECORD], old) == "different"


def test_a_key_is_never_masked():
    assert kind(valued("1.0E21"), valued("1.0E+21")) == "same"
    assert kind([replace(RECORD, key=b"1.0E21")], [replace(RECORD, key=b"1.0E+21")]) == "different"


def test_the_docs_list_exactly_the_differences_that_are_masked():
    page = (Path(__file__).parents[2] / "docs/internals/peers.md").read_text()
    section = page.partition("## Deliberate differences")[2].partition("\n## ")[0]
    rows = [line for line in section.splitlines() if line.startswith("| ")][1:]
    assert rows == [f"| {each.name} | {each.real} | {each.ours} |" for each in DIFFERENCES]
