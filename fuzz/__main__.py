"""Fuzzes the native transcoder and the spool reader. Exits 1 on a finding."""

import argparse
import secrets
import subprocess
import sys

from fuzz import spool_reader, transcoder
from mongezium.errors import Fault

_TARGETS = {"transcoder": transcoder.run, "spool": spool_reader.run}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m fuzz", description=__doc__)
    parser.add_argument("--target", action="append", choices=_TARGETS, help="default: both")
    parser.add_argument("--seconds", type=int, default=60, help="for each target (default: %(default)s)")
    parser.add_argument("--seed", type=int, default=1 + secrets.randbelow(1 << 30), help="default: a random one")
    options = parser.parse_args()
    # To libFuzzer, 0 means no limit and no seed.
    if options.seconds < 1 or options.seed < 1:
        parser.error("--seconds and --seed must be at least 1")
    for name in options.target or _TARGETS:
        print(f"Fuzzing the {name} for {options.seconds} s with seed {options.seed}", file=sys.stderr)
        if not _TARGETS[name](options.seconds, options.seed):
            return 1
    print("Nothing found")
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (Fault, subprocess.CalledProcessError) as fault:
        sys.exit(str(fault))
    except KeyboardInterrupt:
        sys.exit(130)
