"""Another commit's package, built beside today's so that one run can measure both."""

import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from mongezium.sandbox.process import Scratch, run_tool

_ROOT = Path(__file__).parents[1]


@dataclass(frozen=True)
class Baseline:
    commit: str
    folder: Path

    @property
    def environment(self) -> list[str]:
        """A safe path leaves out the working directory, where today's code is."""
        return [f"PYTHONPATH={self.folder}", "PYTHONSAFEPATH=1"]


@contextmanager
def build(commit: str) -> Iterator[Baseline]:
    """With its own native encoder, and today's dependencies."""
    with closing(Scratch("baseline")) as scratch:
        archive, folder = scratch.path / "source.tar.gz", scratch.path / "installed"
        run_tool(
            f"read commit {commit}",
            ["git", "-C", _ROOT, "archive", "--prefix=source/", f"--output={archive}", "--end-of-options", commit],
            "Give --against a commit or a tag of this repository.",
        )
        run_tool(
            f"build commit {commit}",
            [sys.executable, "-m", "pip", "install", "--no-deps", "--no-build-isolation", "--target", folder, archive],
            "Correct what it names.",
        )
        yield Baseline(commit, folder)
