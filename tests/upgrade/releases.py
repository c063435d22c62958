"""The releases that today's code must upgrade from, run beside and roll back to."""

import io
import os
import subprocess
import sys
import tarfile
from pathlib import Path

# By version: its commit. After adding one, record its files with `python -m tests.upgrade.record <version>`.
RELEASES = {
    "0.1.0": "fe1dc15e515cb0379886801e171404f5b23141ee",
}

ROOT = Path(__file__).parents[2]
GOLDEN = Path(__file__).parent / "golden"


def install(version, folder):
    """Unpack a release from git's history. Returns the environment in which `python -m mongezium` is that release."""
    archive = subprocess.run(["git", "archive", RELEASES[version], "mongezium"], cwd=ROOT, capture_output=True)
    assert archive.returncode == 0, (
        f"Release {version} is commit {RELEASES[version]}, which git cannot find: {archive.stderr.decode().strip()}. "
        "Use a full clone, or run `git fetch --unshallow`."
    )
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extraction_filter = getattr(tarfile, "data_filter", None)
        files.extractall(folder)
    # A safe path leaves out the working directory, where today's code is. Both encoders give the same bytes.
    env = {"PYTHONPATH": str(folder), "PYTHONSAFEPATH": "1", "MONGEZIUM_ENCODER": "python"}
    found = run_python(env, "-c", "import mongezium; print(mongezium.__version__, mongezium.__file__)")
    assert found == f"{version} {folder}/mongezium/__init__.py"
    return env


def run_python(env, *arguments):
    return subprocess.check_output([sys.executable, *arguments], env=os.environ | env, text=True).strip()
