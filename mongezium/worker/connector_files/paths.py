"""Which files the entries of a registry's `connectors` stand for."""

import glob
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice, takewhile
from pathlib import Path

SUFFIXES = (".json", ".yaml", ".yml", ".properties")
_ENDINGS = f"{', '.join(SUFFIXES[:-1])} or {SUFFIXES[-1]}"
# A folder is listed every second, so this also counts the files and folders that are passed over.
MAX_PATHS = 10_000


@dataclass
class Paths:
    files: list[Path] = field(default_factory=list)
    # By an entry's index: its file or folder, and why that cannot be listed.
    failures: dict[int, tuple[Path, str]] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def find_paths(entries: Iterable[object], folder: Path) -> Paths:
    """A file that several entries or links lead to is found once."""
    found, seen = Paths(), set[str]()
    for index, entry in enumerate(entries):
        if not isinstance(entry, str):
            continue
        path = folder / entry
        is_pattern = _has_wildcard(entry) and not os.path.lexists(path)
        start = folder.joinpath(*takewhile(lambda each: not _has_wildcard(each), Path(entry).parts))
        start = start if is_pattern else path
        try:
            start.stat()
            is_named = not (is_pattern or path.is_dir())
            files = [path] if is_named else _files(entry, folder, start, is_pattern, found.warnings)
        except OSError as error:
            cause = f"{error.filename} cannot be read: {error.strerror}. Check the path and its permissions."
            found.failures[index] = start, cause
            continue
        except ValueError as error:
            found.failures[index] = start, str(error)
            continue
        if not files:
            found.warnings.append(f"{path}: There is no connector's file here. Their names end in {_ENDINGS}.")
        for file in files:
            if (real := os.path.realpath(file)) not in seen:
                seen.add(real)
                found.files.append(file)
    return found


def _has_wildcard(text: str) -> bool:
    return glob.escape(text) != text


def _files(entry: str, folder: Path, start: Path, is_pattern: bool, warnings: list[str]) -> list[Path]:
    paths = list(islice(_matching(entry, folder, start) if is_pattern else _below(start, set()), MAX_PATHS + 1))
    if len(paths) > MAX_PATHS:
        raise ValueError(f"{start} holds more than {MAX_PATHS:,} files and folders. Name a smaller folder.")
    # A pattern that ends in a suffix of its own means it.
    suffixes = (*SUFFIXES, Path(entry).suffix.lower()) if is_pattern and Path(entry).suffix else SUFFIXES
    files = []
    for path in sorted(each for each in paths if each.suffix.lower() in suffixes):
        if str(path) != encodable(str(path)):
            warnings.append(f"{encodable(str(path))}: This name is not UTF-8, so the file is passed over. Rename it.")
        elif os.path.isfile(path):
            files.append(path)
        elif not os.path.exists(path):
            warnings.append(f"{path}: This link leads nowhere, and is passed over.")
    return files


def encodable(text: str) -> str:
    """Spells out half a surrogate pair, which no reply could hold."""
    return text.encode(errors="backslashreplace").decode()


def _matching(pattern: str, folder: Path, start: Path) -> Iterator[Path]:
    # `glob` takes a folder that it may not read for an empty one, which would stop its connectors.
    os.scandir(start).close()
    visited = set[str]()
    for match in glob.iglob(pattern, root_dir=folder, recursive=True):
        yield from _below(path, visited) if (path := folder / match).is_dir() else [path]


def _below(folder: Path, visited: set[str]) -> Iterator[Path]:
    """Hidden names are left out: those of git, of editors, and the `..data` of a Kubernetes volume."""
    if (real := os.path.realpath(folder)) in visited:
        return
    visited.add(real)
    for path in sorted(folder.iterdir()):
        if not path.name.startswith("."):
            yield path
            if path.is_dir():
                yield from _below(path, visited)
