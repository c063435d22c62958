"""A Rust toolchain: this machine's if that can build the encoder, and otherwise conda-forge's.

Run as a module, it runs the command that follows with that toolchain on PATH.
"""

import logging
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from mongezium.errors import Fault
from mongezium.sandbox.conda import conda_prefix

# The `rust-version` of native/Cargo.toml.
OLDEST = (1, 87)
# A fixed release, since each new one brings new lints.
_FETCHED = "1.95"


def rust_environment(*subcommands: str) -> dict[str, str]:
    """This process's environment, with a cargo that also has `subcommands`, such as "clippy"."""
    if _version() >= OLDEST and shutil.which("cc") and all(map(_version, subcommands)):
        return dict(os.environ)
    try:
        prefix = conda_prefix(f"rust-{_FETCHED}", f"rust {_FETCHED}.*")
    except Fault as fault:
        raise Fault(
            "rust_missing",
            f"The native encoder needs Rust {OLDEST[0]}.{OLDEST[1]} or later and a C linker. "
            f"They are not on PATH, and could not be fetched. {fault.cause}",
            f"{fault.cure} Or install them yourself. "
            "To choose the Python encoder, which is over ten times slower, set MONGEZIUM_ENCODER=python.",
        ) from fault
    # Unless it is on PATH, cargo looks in this folder first, where another toolchain's subcommands may be.
    home = Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo") / "bin"
    path = os.pathsep.join(map(str, (prefix / "bin", *os.get_exec_path(), home)))
    inherited = {name: text for name, text in os.environ.items() if name not in ("CARGO", "RUSTC")}
    return inherited | {"PATH": path} | _linker(prefix)


def _version(*subcommand: str) -> tuple[int, ...]:
    """Empty if it does not run, as when rustup is installed without a toolchain."""
    try:
        said = subprocess.run(["cargo", *subcommand, "--version"], capture_output=True, text=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        return ()
    return tuple(map(int, re.findall(r"\d+", said)[:2]))


def _linker(prefix: Path) -> dict[str, str]:
    """The toolchain brings a C compiler of its own, under a name that cargo does not look for."""
    return {
        f"CARGO_TARGET_{target.name.upper().replace('-', '_')}_LINKER": str(compiler)
        for target in prefix.glob("lib/rustlib/*-linux-gnu")
        for compiler in prefix.glob("bin/*-conda-linux-gnu-gcc")
    }


def _main(command: list[str]) -> None:
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    try:
        environment = rust_environment(*{"clippy", "fmt"}.intersection(command[1:2]))
    except Fault as fault:
        sys.exit(str(fault))
    os.execvpe(command[0], command, environment)


if __name__ == "__main__":
    _main(sys.argv[1:])
