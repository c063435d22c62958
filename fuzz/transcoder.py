"""Builds native/fuzz with coverage counters, and runs it under libFuzzer. Needs cargo and a C++ compiler."""

import os
import shutil
import subprocess
from datetime import UTC, datetime
from pathlib import Path

import bson
from bson import Binary, Code, Decimal128, Int64, MaxKey, MinKey, ObjectId, Regex, Timestamp

from mongezium.errors import Fault

_CRATE = Path(__file__).parent.parent / "native" / "fuzz"
# What `cargo fuzz` passes, less the sanitizer, which needs nightly Rust: the crate forbids unsafe code.
_COVERAGE = (
    "--cfg fuzzing -Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-level=4 "
    "-Cllvm-args=-sanitizer-coverage-inline-8bit-counters -Cllvm-args=-sanitizer-coverage-pc-table "
    "-Cllvm-args=-sanitizer-coverage-trace-compares -Ccodegen-units=1"
)
_VALUES = (
    *(None, True, 7, Int64(1 << 60), 0.1, 1e300, float("nan"), Decimal128("1.50E+20"), Decimal128("-Inf")),
    *('"é\n\U0001f600\\', b"bytes", Binary(b"old", 2), Binary(bytes(16), 4), ObjectId(bytes(12)), Regex("a+", "im")),
    *(datetime(2024, 2, 29, tzinfo=UTC), Timestamp(1, 2), Code("f"), Code("f", {"x": 1}), MinKey(), MaxKey()),
    *({"_id": 1.0, "b": [1, [2]]}, [{"_id": 1}, {"a": {}}]),
)


def _seeds() -> list[bytes]:
    deep: list[object] = []
    for _ in range(254):
        deep = [deep]
    return [bson.encode({"a": deep}), *(bson.encode({"_id": value, "a": [value]}) for value in _VALUES)]


def build() -> Path:
    if not shutil.which("cargo"):
        raise Fault("fuzz", "cargo is not on PATH.", "Install Rust, or name only the `spool` target.")
    host = subprocess.check_output(["rustc", "--print", "host-tuple"], text=True).strip()
    # With --target, the flags stay away from build scripts, which are not linked to libFuzzer.
    command = ["cargo", "build", "--quiet", "--locked", "--release", "--target", host, "--target-dir", "target"]
    subprocess.run(command, cwd=_CRATE, env=os.environ | {"RUSTFLAGS": _COVERAGE}, check=True)
    return _CRATE / "target" / host / "release" / "transcode"


def run(seconds: int, seed: int) -> bool:
    """A failing input is left in native/fuzz/target. Give it to the program as an argument to see it fail again."""
    program, corpus = build(), _CRATE / "target" / "corpus"
    corpus.mkdir(exist_ok=True)
    for number, document in enumerate(_seeds()):
        (corpus / f"seed-{number}").write_bytes(document)
    limits = [f"-max_total_time={seconds}", f"-seed={seed}", "-timeout=10", "-verbosity=0", "-print_final_stats=1"]
    return subprocess.run([program, *limits, f"-artifact_prefix={corpus.parent}/", corpus]).returncode == 0
