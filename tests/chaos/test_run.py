"""Short runs on real servers. One test holds them all, so that the servers start once however tests are spread."""

import pytest

from chaos.run import run
from chaos.servers import Servers

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]


def test_an_honest_worker_survives_twelve_faults_and_each_sabotaged_one_is_caught(tmp_path):
    with Servers("replica-set", brokers=1) as servers:
        for sabotage, breach in {"lose": "lost", "repeat": "repeated", "reorder": "reordered"}.items():
            report = run(servers, tmp_path / sabotage, seed=1, faults=0, sabotage=sabotage)
            counts = {kind: report.summary()[kind] for kind in ("lost", "repeated", "reordered")}
            assert counts == dict.fromkeys(counts, 0) | {breach: 1}, report.text()
            assert report.text().endswith("FAILED") and not report.failure

        report = run(servers, tmp_path / "honest", seed=1, faults=12)
        assert report.passed, f"{report.text()}\nThe workers' logs are in {tmp_path}"
        assert report.survived.total() == 12
        assert report.verdict.changes > 200 and report.writes["transactions"] and report.writes["large"]
