"""Short runs on real servers. One test holds them all, so that the servers start once however tests are spread."""

import pytest

from chaos.draw import Plan
from chaos.features import PLAIN
from chaos.run import at_random, run
from chaos.scene import Options
from chaos.servers import Servers

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

PLAN = Plan({"topology": "replica-set", "spool": "yes", "workers": "1", "writer": "unthrottled"}, [PLAIN])


def idle_round(scene, report):
    yield []


@pytest.mark.long
def test_an_honest_worker_survives_twelve_faults_and_each_sabotaged_one_is_caught(tmp_path):
    with Servers("replica-set", brokers=1) as servers:
        for sabotage, breach in {"lose": "lost", "repeat": "repeated", "reorder": "reordered"}.items():
            report = run(servers, tmp_path / sabotage, PLAN, idle_round, Options(1, sabotage=sabotage))
            counts = {kind: report.summary()[kind] for kind in ("lost", "repeated", "reordered", "stalls")}
            assert counts == dict.fromkeys(counts, 0) | {breach: 1}, report.text()
            assert report.text().endswith("FAILED") and not report.failure

        report = run(servers, tmp_path / "honest", PLAN, at_random(12), Options(1))
        assert report.passed, f"{report.text()}\nThe workers' logs are in {tmp_path}"
        assert report.survived.total() == 12
        assert report.writes["transactions"] and report.writes["large"] and report.writes["unthrottled"]
