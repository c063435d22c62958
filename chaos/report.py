"""The result of a run, for people and as JSON."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from chaos.oracle import Verdict

_EXAMPLES = 5


@dataclass
class Report:
    seed: int
    topology: str
    brokers: int
    survived: Counter[str] = field(default_factory=Counter)
    # Faults that found nothing to hit, such as a cursor to kill. They do not count.
    missed: Counter[str] = field(default_factory=Counter)
    writes: Counter[str] = field(default_factory=Counter)
    verdict: Verdict = field(default_factory=Verdict)
    # Why the run ended early.
    failure: str | None = None
    # False if the oracle could not read its evidence. Its counts then mean nothing, and are left out.
    judged: bool = False
    seconds: float = 0

    @property
    def passed(self) -> bool:
        return not self.failure and not any(self.verdict.findings.values())

    def summary(self) -> dict[str, Any]:
        findings = self.verdict.findings
        return {
            "passed": self.passed,
            "seed": self.seed,
            "topology": self.topology,
            "brokers": self.brokers,
            "seconds": round(self.seconds),
            "faults_survived": self.survived.total(),
            "by_kind": dict(sorted(self.survived.items())),
            "missed": dict(self.missed),
            "writes": dict(self.writes),
            "changes": self.verdict.changes,
            "records": self.verdict.records,
            **{kind: len(lines) if self.judged else None for kind, lines in findings.items()},
            "replay_equals_collection": not findings["differing"] if self.judged else None,
            "examples": {kind: lines[:_EXAMPLES] for kind, lines in findings.items() if lines},
            "failure": self.failure,
        }

    def text(self) -> str:
        facts = self.summary()
        rows = [
            ("Faults survived", facts["faults_survived"]),
            *((f"  {kind.replace('_', ' ')}", count) for kind, count in facts["by_kind"].items()),
            ("Faults that hit nothing", self.missed.total()),
            ("Changes made", facts["changes"]),
            *((f"  {kind}", facts[kind]) for kind in ("lost", "repeated", "reordered")),
            ("Records that no write explains", facts["unexplained"]),
            ("Replay equals the collection", {True: "yes", False: "NO"}.get(facts["replay_equals_collection"])),
        ]
        return "\n".join(
            [
                f"Seed {self.seed}, {self.topology}, {self.brokers} broker(s), {facts['seconds']} s",
                *(f"{label:<34}{'unknown' if value is None else value:>7}" for label, value in rows),
                *(f"{kind}: {line}" for kind, lines in facts["examples"].items() for line in lines),
                *filter(None, [self.failure]),
                "PASSED" if self.passed else "FAILED",
            ]
        )
