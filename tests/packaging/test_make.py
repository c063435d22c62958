"""`make` on a machine without Rust."""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from mongezium.sandbox import rust

ROOT = Path(__file__).parents[2]
# What make's recipes and the sandbox run. There is no compiler or linker among them.
PROGRAMS = ("make", "sh", "find", "rm", "touch", "test", "echo", "sleep", "uname")


@pytest.fixture
def bare_machine(tmp_path):
    (path := tmp_path / "path").mkdir()
    for name in PROGRAMS:
        (path / name).symlink_to(shutil.which(name))
    hidden = ("CARGO", "RUSTC", "MAKEFLAGS", "MONGEZIUM_ENCODER", "PYTHONPATH")
    env = {name: text for name, text in os.environ.items() if name not in hidden}
    # The build only has to load, and optimising takes minutes.
    return env | {"PATH": str(path), "CARGO_PROFILE_RELEASE_OPT_LEVEL": "0"}


def run(*command, env, cwd=ROOT):
    return subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=1500)


def test_the_oldest_rust_that_is_used_is_the_crates():
    crate = tomllib.loads((ROOT / "native/Cargo.toml").read_text())
    assert crate["package"]["rust-version"] == ".".join(map(str, rust.OLDEST))


@pytest.mark.parametrize(
    ("cargo", "linker", "used"),
    [
        ("echo cargo 1.87.0", True, True),
        ("echo cargo 1.87.0", False, False),
        ("echo cargo 1.9.0", True, False),
        ("exit 1", True, False),
        ('test "$1" != clippy && echo cargo 1.100.0', True, False),
    ],
)
def test_the_machines_rust_is_used_only_if_it_can_do_the_work(tmp_path, monkeypatch, cargo, linker, used):
    for name in ("cargo", "cc")[: 1 + linker]:
        (tmp_path / name).write_text(f"#!/bin/sh\n{cargo}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(rust, "conda_prefix", lambda *_: tmp_path / "fetched")
    first = rust.rust_environment("clippy")["PATH"].split(os.pathsep)[0]
    assert first == str(tmp_path if used else tmp_path / "fetched/bin")


def test_a_toolchain_that_cannot_be_fetched_is_an_error_that_names_the_python_encoder(bare_machine):
    env = bare_machine | {"MONGEZIUM_CACHE": "/dev/null/cache"}
    done = run(sys.executable, "-m", "mongezium.sandbox.rust", "echo", "built", env=env)
    assert (done.returncode, done.stdout) == (1, "")
    assert "needs Rust" in done.stderr and "set MONGEZIUM_ENCODER=python" in done.stderr


def test_only_the_choice_of_the_python_encoder_does_without_rust(bare_machine):
    plan = ("make", "--dry-run", "--always-make", "lint")
    assert "mongezium.sandbox.rust" in run(*plan, env=bare_machine).stdout
    chosen = run(*plan, env=bare_machine | {"MONGEZIUM_ENCODER": "python"}).stdout
    assert "--editable" in chosen and "mongezium.sandbox.rust" not in chosen


def test_a_change_to_any_rust_file_builds_the_encoder_again(bare_machine):
    rule = "sources: ; @echo $(RUST_SOURCES)"
    listed = run("make", "--silent", "--eval", rule, "sources", env=bare_machine).stdout.split()
    assert {str(each.relative_to(ROOT)) for each in ROOT.glob("native/src/**/*.*")} <= set(listed)


@pytest.mark.slow
@pytest.mark.long
@pytest.mark.timeout(1800)
def test_without_rust_or_a_linker_make_builds_and_lints_the_native_encoder(bare_machine, tmp_path):
    clone = tmp_path / "clone"
    for name in run("git", "ls-files", "--cached", "--others", "--exclude-standard", env=None).stdout.splitlines():
        if (ROOT / name).is_file():
            (clone / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, clone / name)
    done = run("make", "lint", f"PYTHON={sys.executable}", env=bare_machine, cwd=clone)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "cargo clippy" in done.stdout
    script = "from mongezium.codec.transcode import ENCODER; print(ENCODER)"
    assert run(clone / ".venv/bin/python", "-c", script, env=bare_machine, cwd=clone).stdout == "native\n"
