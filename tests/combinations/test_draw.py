"""What the net draws, without servers."""

import json
from itertools import combinations, product

import pytest

from chaos.draw import plans
from chaos.features import DEPLOYMENT, ILLEGAL, MAPPING, PLAIN, settings_of
from mongezium.errors import Fault
from mongezium.worker.loading import load


def members(side):
    name, values = side.split(":")
    return [(name, value) for value in values.split()]


FORBIDDEN = {frozenset(pair) for left, right in ILLEGAL for pair in product(members(left), members(right))}


@pytest.mark.parametrize("seed", [1, 2])
def test_the_runs_hold_every_legal_pair_and_no_other(seed):
    factors = [[(name, value) for value in values] for name, values in (MAPPING | DEPLOYMENT).items()]
    every = {frozenset(pair) for one, other in combinations(factors, 2) for pair in product(one, other)}
    rows = [plan.deployment | mapping for plan in plans(seed) for mapping in plan.mappings]
    assert every > FORBIDDEN
    assert {frozenset(pair) for row in rows for pair in combinations(row.items(), 2)} == every - FORBIDDEN


def test_each_run_has_every_feature_for_its_faults_to_strike():
    every = {(name, value) for name, values in MAPPING.items() for value in values}
    for plan in plans(1):
        assert {feature for mapping in plan.mappings for feature in mapping.items()} == every


def loads(choice, folder):
    settings = {key: value for key, value in settings_of(choice).items() if key != "setup"}
    registry = {
        "persistence": {"url": "mongodb://127.0.0.1"},
        "stream": {"producer": {"bootstrap.servers": "127.0.0.1:9092"}},
        "schemaRegistry": {"url": "http://127.0.0.1"},
        "collectionMappings": [{"namespace": "shop.orders", "topic": "orders", **settings}],
    }
    (path := folder / "registry.json").write_text(json.dumps(registry))
    try:
        return bool(load(path))
    except Fault:
        return False


def test_a_pair_of_settings_is_left_out_only_if_the_worker_refuses_it(tmp_path):
    assert loads(PLAIN, tmp_path)
    settings = [dict(pair) for pair in FORBIDDEN if not dict(pair).keys() & {"made", "part", "source"}]
    assert [pair for pair in settings if loads(PLAIN | pair, tmp_path)] == []
