"""Installs the project as a user would, away from the checkout."""

import os
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

from mongezium import __version__

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

ROOT = Path(__file__).parents[2]
BEST_ENCODER = "native" if shutil.which("cargo") else "python"
ENV = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
ENV["CARGO_PROFILE_RELEASE_OPT_LEVEL"] = "0"  # these builds only have to load, and optimising takes minutes


def run(*command, cwd, env=ENV):
    result = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=800)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout.strip()


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A git repository of the working tree, so that uncommitted work is tested too."""
    copy = tmp_path_factory.mktemp("source")
    for name in run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    run("git", "init", cwd=copy)
    run("git", "add", ".", cwd=copy)
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
    run("git", *identity, "commit", "--message", "Working tree", cwd=copy)
    return copy


def encoder_after_installing(requirement, folder, env=ENV):
    """Install with only the declared dependencies, at their pinned versions, and run the command."""
    programs = folder / "venv/bin"
    run(sys.executable, "-m", "venv", "--without-pip", "venv", cwd=folder)
    pip = (sys.executable, "-m", "pip", "--python", programs / "python", "install", "--no-compile")
    run(*pip, "--constraint", ROOT / "requirements-dev.txt", requirement, cwd=folder, env=env)
    assert __version__ in run(programs / "mongezium", "--version", cwd=folder)
    script = "from mongezium.codec.transcode import ENCODER; print(ENCODER)"
    return run(programs / "python", "-c", script, cwd=folder)


def test_the_sdist_builds_an_abi3_wheel_that_has_every_file_and_runs(source, tmp_path):
    package_files = set(run("git", "ls-files", "mongezium", cwd=source).splitlines())
    rust_files = set(run("git", "ls-files", "native", ":!native/fuzz", cwd=source).splitlines())
    # With neither --sdist nor --wheel, `build` makes the wheel from the sdist.
    run(sys.executable, "-m", "build", "--outdir", "dist", source, cwd=tmp_path)
    (sdist,), (wheel,) = tmp_path.glob("dist/*.tar.gz"), tmp_path.glob("dist/*.whl")

    with tarfile.open(sdist) as archive:
        in_sdist = {name.partition("/")[2] for name in archive.getnames()}
    assert "native/Cargo.lock" in rust_files
    assert (package_files | rust_files) - in_sdist == set()
    with zipfile.ZipFile(wheel) as archive:
        assert package_files - set(archive.namelist()) == set()
    assert "-cp311-abi3-" in wheel.name
    assert encoder_after_installing(wheel, tmp_path) == BEST_ENCODER


@pytest.mark.long
def test_a_git_url_installs_and_runs(source, tmp_path):
    # pip would otherwise reuse a wheel that was built for the same commit without Rust.
    env = {**ENV, "PIP_NO_CACHE_DIR": "1"}
    assert encoder_after_installing(f"git+{source.as_uri()}", tmp_path, env) == BEST_ENCODER


def test_without_rust_it_installs_and_uses_the_python_encoder(source, tmp_path):
    (only_git := tmp_path / "path").mkdir()
    (only_git / "git").symlink_to(shutil.which("git"))
    env = {key: value for key, value in ENV.items() if key not in ("CARGO", "RUSTC")}
    env |= {"PATH": str(only_git), "PIP_NO_CACHE_DIR": "1"}
    assert encoder_after_installing(f"git+{source.as_uri()}", tmp_path, env) == "python"
