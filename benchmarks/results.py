"""Every run's figures, as one JSON document that later runs merge into."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import Any, Self

from benchmarks.measuring import Run
from mongezium.errors import Fault


@dataclass
class Results:
    setup: dict[str, Any] = field(default_factory=dict)
    scenarios: dict[str, dict[str, Any]] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            saved = json.loads(path.read_text())
            return cls(dict(saved["setup"]), dict(saved["scenarios"]))
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise Fault(
                "benchmark", f"{path} holds no benchmark results: {error!r}.", "Name a file that --out wrote."
            ) from None

    def write(self, path: Path, verdicts: list[dict[str, Any]]) -> None:
        draft = path.with_name(f"{path.name}.new")
        draft.write_text(json.dumps({**vars(self), "verdicts": verdicts}, indent=1) + "\n")
        draft.replace(path)

    def merge(self, name: str, scenario: dict[str, Any]) -> None:
        """Contestants that did not run keep their figures, as `earlier`, unless those are of another scale."""
        old = self.scenarios.get(name)
        kept = old["runs"] if old and old["scale"] == scenario["scale"] else {}
        earlier = [who for who in kept if who not in scenario["runs"]]
        self.scenarios[name] = scenario | {"runs": kept | scenario["runs"], "earlier": earlier}

    def runs(self, scenario: str) -> dict[str, list[Run]]:
        runs: dict[str, list[Run]] = self.scenarios.get(scenario, {}).get("runs", {})
        return runs

    def values(self, scenario: str, contestant: str, figure: str) -> list[float]:
        return [run[figure] for run in self.runs(scenario).get(contestant, []) if figure in run]

    def median(self, scenario: str, contestant: str, figure: str) -> float:
        """Raises `LookupError` unless the contestant ran and every run succeeded."""
        runs = self.runs(scenario).get(contestant, [])
        if not runs or any("error" in run for run in runs):
            raise LookupError(f"{contestant} {'failed' if runs else 'was not run'} in {scenario}")
        if figure in ("rate", "cpu_us") and any("one_step" in run for run in runs):
            raise LookupError(f"{contestant} had too little to time in {scenario}")
        if not self.values(scenario, contestant, figure):
            raise LookupError(f"{contestant} has no {figure} in {scenario}")
        return median(self.values(scenario, contestant, figure))
