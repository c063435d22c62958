"""The oracle's rules, on histories spelled out in full."""

import subprocess
import sys

import pytest

from chaos.oracle import Change, Record, Verdict

HAPPENED = {Change(1, 1), Change(1, 2), Change(1, 2, deleted=True), Change(1, 3)}


def records(history):
    """For example, "c1 d1 -" is an insert of version 1, its delete, and a tombstone."""

    def value(word):
        image = {"_id": 1, "v": int(word[1:])}
        return {"op": word[0], "before": image, "after": None if word[0] == "d" else image}

    return [Record(1, None if word == "-" else value(word)) for word in history.split()]


def found(verdict):
    return {kind: len(lines) for kind, lines in verdict.findings.items() if lines}


@pytest.mark.parametrize(
    ("history", "expected"),
    [
        ("c1 u2 d2 - c3", {}),
        ("c1 r1 r2 u2 d2 - c3 r3 r3", {}),
        ("c1 d2 - c3", {"lost": 1}),
        ("c1 u2 d2 - r3", {"lost": 1}),
        ("c1 u2 d2 c3", {"lost": 1}),
        ("", {"lost": 4}),
        ("c1 u2 c1 u2 d2 - c3", {"repeated": 2}),
        ("c1 u2 d2 - - c3", {"repeated": 1}),
        ("u2 c1 d2 - c3", {"reordered": 1}),
        ("c1 u2 c3 d2 -", {"reordered": 1}),
        ("c1 u2 d2 - r2 c3", {"reordered": 1}),
        ("c1 u2 d2 - c3 u4", {"unexplained": 1}),
    ],
)
def test_each_breach_is_counted_under_its_own_name(history, expected):
    verdict = Verdict()
    verdict.check_changes("orders", HAPPENED, records(history))
    assert found(verdict) == expected


def test_a_key_that_moves_to_another_partition_has_lost_its_order():
    verdict, history = Verdict(), records("c1 u2 d2 - c3")
    verdict.check_changes("orders", HAPPENED, [*history[:-1], history[-1]._replace(partition=1)])
    assert found(verdict) == {"reordered": 1}


@pytest.mark.parametrize(
    ("history", "versions", "differing"),
    [("c1 u2", [2], 0), ("c1 d1 -", [], 0), ("c1", [2], 1), ("c1", [], 1), ("c1 d1", [1], 1)],
)
def test_a_replay_differs_by_its_stale_ghost_and_missing_keys(history, versions, differing):
    verdict = Verdict()
    verdict.check_replay("orders", [{"_id": 1, "v": version} for version in versions], records(history))
    assert len(verdict.findings["differing"]) == differing


def test_the_run_and_its_oracle_load_none_of_the_workers_code(pytestconfig):
    script = "import sys, chaos.__main__; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True, cwd=pytestconfig.rootpath).split()
    assert {name.split(".")[1] for name in loaded if name.startswith("mongezium.")} == {"sandbox", "faults"}


@pytest.mark.parametrize(("version", "expected"), [(3, {}), (1, {"reordered": 1}), (9, {"unexplained": 1})])
def test_a_moves_update_stands_for_its_delete_and_its_document_is_judged(version, expected):
    move = Record(1, {"op": "u", "before": {"v": 2, "region": 0}, "after": {"v": version, "region": 1}})
    verdict = Verdict()
    verdict.check_changes("orders", HAPPENED, [*records("c1 u2 c3"), move])
    assert found(verdict) == expected
