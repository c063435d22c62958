"""Reads a file of Kubernetes resources, which may hold several YAML documents."""

import re
from dataclasses import replace
from itertools import pairwise
from typing import Any

from mongezium.registry.problems import RegistryError
from mongezium.registry.text.document import Document
from mongezium.registry.text.yaml_text import read_yaml

# YAML reserves this at the start of a line, even inside quoted text.
_START = re.compile(r"^---(?=\s)", re.M)
_CONTENT = re.compile(r"^(?!---|\.\.\.|%)[ \t]*[^#\s]|^---[ \t]+[^#\s]", re.M)


def read_resources(document: Document) -> Any:
    """Several are given as the `List` that kubectl would print for them."""
    whole = document.text
    starts = [0, *(each.start() for each in _START.finditer(whole)), len(whole)]
    spans = [(start, end) for start, end in pairwise(starts) if _CONTENT.search(whole, start, end)]
    if len(spans) == 1:
        return read_yaml(document)
    items: list[Any] = []
    lines, counted_to = 0, 0
    for index, (start, end) in enumerate(spans):
        lines, counted_to = lines + whole.count("\n", counted_to, start), start
        piece = Document(document.source, whole[start:end], values=document.values)
        try:
            items.append(read_yaml(piece))
        except RegistryError:
            _take_problems(document, piece, lines)
            raise document.error() from None
        _take_problems(document, piece, lines)
        document.offsets |= {("items", index, *place): start + offset for place, offset in piece.offsets.items()}
        document.values = piece.values
    return {"apiVersion": "v1", "kind": "List", "items": items}


def _take_problems(document: Document, piece: Document, lines_before: int) -> None:
    document.problems += [replace(each, line=each.line and each.line + lines_before) for each in piece.problems]
