"""The per-user folder that downloads are kept in."""

import fcntl
import logging
import os
import shutil
from collections.abc import Callable
from pathlib import Path

from mongezium.errors import Fault

log = logging.getLogger(__name__)


def cache_directory() -> Path:
    if chosen := os.environ.get("MONGEZIUM_CACHE"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "mongezium"


def cached(name: str, fill: Callable[[Path], None]) -> Path:
    """Return the cache's folder `name`, which `fill` writes once however many processes ask.

    A marker says that it is whole, not a rename, because conda packages record where they were installed.
    """
    folder = cache_directory() / name
    marker = folder / ".complete"
    if marker.exists():
        return folder
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        lock = (folder.parent / f"{name}.lock").open("w")
    except OSError as error:
        raise Fault(
            "sandbox_cache",
            f"The sandbox cannot write to {folder.parent}: {error.strerror}.",
            "Set MONGEZIUM_CACHE to a folder that you can write to.",
        ) from error
    with lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not marker.exists():
            log.info("Downloading %s into %s (first use only)", name, folder.parent)
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            fill(folder)
            marker.touch()
    return folder
