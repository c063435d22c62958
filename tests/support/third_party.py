"""Test data that others published, which is kept outside the repository."""

import os
from pathlib import Path

import pytest

VARIABLE = "MONGEZIUM_TESTDATA"
NOT_SET = f"{VARIABLE} is not set"


def is_configured() -> bool:
    return bool(os.environ.get(VARIABLE))


def find(name: str, *contents: str) -> Path:
    """The file or folder `name`. The test fails unless it exists, and each glob of `contents` matches in it."""
    root = Path(os.environ[VARIABLE])
    if not root.is_dir():
        pytest.fail(f"{VARIABLE} names {root}, which is not a folder. Correct it, or unset it to skip.", pytrace=False)
    path = root / name
    missing = [f"{name}/{each}" for each in contents if not any(path.glob(each))] if path.exists() else [name]
    if missing:
        pytest.fail(f"{VARIABLE} names {root}, which lacks {', '.join(missing)}.", pytrace=False)
    return path
