"""Another commit's package, built beside today's so that one run can measure both."""

import subprocess
import sys
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from mongezium.errors import Fault
from mongezium.sandbox.cache import cached
from mongezium.sandbox.process import run_tool
from mongezium.sandbox.rust import rust_environment

RELEASE = "fe1dc15"
_ROOT = Path(__file__).parents[1]


@dataclass(frozen=True)
class Baseline:
    commit: str

    @cached_property
    def folder(self) -> Path:
        """Built on first use, with its own native encoder, for today's dependencies."""
        command = ["git", "-C", str(_ROOT), "rev-parse", "--verify", "--end-of-options", f"{self.commit}^{{commit}}"]
        if not (found := subprocess.run(command, capture_output=True, text=True).stdout.strip()):
            cure = "Name a commit or a tag of this repository. In a shallow clone, run `git fetch --unshallow`."
            raise Fault("benchmark", f"There is no commit {self.commit}.", cure)
        return cached(f"mongezium-{found[:12]}", partial(_build, found)) / "installed"

    @property
    def environment(self) -> list[str]:
        """A safe path leaves out the working directory, where today's code is."""
        return [f"PYTHONPATH={self.folder}", "PYTHONSAFEPATH=1"]


def _build(commit: str, folder: Path) -> None:
    archive, target = folder / "source.tar.gz", folder / "installed"
    cure = "Correct what it names."
    run_tool(f"read commit {commit}", ["git", "-C", _ROOT, "archive", "--prefix=source/", "-o", archive, commit], cure)
    run_tool(
        f"build commit {commit}",
        [sys.executable, "-m", "pip", "install", "--no-deps", "--no-build-isolation", "--target", target, archive],
        cure,
        rust_environment(),
    )
    # For pip the encoder is optional, and a build without it must not be kept.
    if not any(target.glob("mongezium/*/_native*.so")):
        raise Fault("benchmark", f"The native encoder of {commit} did not build.", "See why with `cargo build` there.")
