"""The alert rules, the dashboard and the manual, held against Prometheus's own tool and a real worker."""

import json
import re
import shutil
import subprocess
from collections import defaultdict
from pathlib import Path

import promql_parser
import pytest
from ruamel.yaml import YAML

from mongezium.worker.metrics import METRICS
from tests.monitoring.scenes import failing_late_in_its_snapshot
from tests.monitoring.scraping import scrape, value
from tests.support.feeds import mapped, running, wait_feed, wait_streaming

ROOT = Path(__file__).parents[2]
ALERTS = ROOT / "helm/files/alerts.yaml"
CASES = Path(__file__).with_name("alert_cases.yaml")
RULES = YAML(typ="safe").load(ALERTS)["groups"][0]["rules"]
DASHBOARD = json.loads((ROOT / "monitoring/grafana-dashboard.json").read_text())


def promtool(*arguments, stdin=None):
    program = shutil.which("promtool")
    assert program, "promtool is not on PATH. It comes with Prometheus; .ci/run shows how to get it on Debian."
    result = subprocess.run([program, *arguments], input=stdin, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def queries():
    yield from (rule["expr"] for rule in RULES)
    for panel in DASHBOARD["panels"]:
        yield from (target["expr"].replace("$__rate_interval", "1m") for target in panel["targets"])
    for variable in DASHBOARD["templating"]["list"]:
        if variable["type"] == "query":
            yield re.fullmatch(r"label_values\((.+), \w+\)", variable["query"])[1]


def selectors(node):
    if isinstance(node, promql_parser.VectorSelector):
        yield node
    children = [getattr(node, name, None) for name in ("expr", "lhs", "rhs", "vector_selector")]
    for child in filter(None, [*children, *getattr(node, "args", ())]):
        yield from selectors(child)


@pytest.mark.slow
def test_promtool_accepts_the_rules_and_each_alert_fires_only_when_it_should():
    assert f"{len(RULES)} rules found" in promtool("check", "rules", ALERTS)
    promtool("test", "rules", CASES)
    checks = [check for case in YAML(typ="safe").load(CASES)["tests"] for check in case["alert_rule_test"]]
    assert {check["alertname"] for check in checks if check.get("exp_alerts")} == {rule["alert"] for rule in RULES}


@pytest.mark.slow
def test_every_query_names_metrics_and_labels_that_a_real_worker_exports(tiny_rig, tiny_oplog):
    rig = tiny_rig
    mapping = mapped(rig)[2]
    worker = running(rig, mapping)
    wait_streaming(worker)
    worker.terminate()
    tiny_oplog.roll_oplog()
    rig.registry([mapping, failing_late_in_its_snapshot(rig, "stuck")])
    worker = rig.start()
    wait_feed(worker, lambda feed: feed["gap"] and (feed["oplog"] or {}).get("windowSeconds"))
    worker.wait_state("FAILED", "stuck")
    rig.registry([{}])
    rig.wait_until(lambda: value(worker, "registry_valid") == 0, what="the edit to be refused")

    exported = defaultdict(set)
    for sample in scrape(worker):
        exported[sample.name] |= sample.labels.keys()
    for query in queries():
        used = list(selectors(promql_parser.parse(query)))
        assert used, query
        for selector in used:
            assert selector.name in exported, query
            assert {matcher.name for matcher in selector.matchers.matchers} <= exported[selector.name], query
        grouped = {label for labels in re.findall(r"by \((.*?)\)", query) for label in labels.split(", ")}
        assert grouped <= set().union(*(exported[selector.name] for selector in used)), query
    promtool("check", "metrics", stdin=worker.get("/metrics").text)
    start, end = (value(worker, f"last_gap_{edge}_timestamp_seconds") for edge in ("start", "end"))
    assert start < end
    assert value(worker, "gaps_total", mapping="orders") == 1


def test_the_manual_lists_every_metric_and_alert():
    manual = (ROOT / "docs/how-to/monitoring.md").read_text()
    assert set(re.findall(r"`mongezium_(\w+)`", manual)) == set(METRICS)
    assert set(re.findall(r"`(Mongezium\w+)`", manual)) == {rule["alert"] for rule in RULES}
