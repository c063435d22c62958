"""Reads a file of Kubernetes resources, which may hold several YAML documents."""

import re
from dataclasses import replace
from itertools import pairwise
from typing import Any

from mongezium.registry.document import Document
from mongezium.registry.problems import RegistryError
from mongezium.registry.yaml_text import read_yaml

# YAML reserves this at the start of a line, even inside quoted text.
_START = re.compile(r"^---(?=\s)", re.M)
_CONTENT = re.compile(r"^(?!---|\.\.\.|%)[ \t]*[^#\s]|^---[ \t]+[^#\s]", re.M)


def read_resources(document: Document) -> dict[str, Any]:
    """As the `List` that kubectl prints for several resources."""
    items: list[Any] = []
    starts = [0, *(each.start() for each in _START.finditer(document.text)), len(document.text)]
    lines = 0
    for start, end in pairwise(starts):
        text = document.text[start:end]
        if _CONTENT.search(text):
            piece = Document(document.source, text, values=document.values)
            try:
                items.append(read_yaml(piece))
            except RegistryError:
                _take_problems(document, piece, lines)
                raise document.error() from None
            _take_problems(document, piece, lines)
            document.offsets |= {("items", len(items) - 1, *at): start + offset for at, offset in piece.offsets.items()}
            document.values = piece.values
        lines += text.count("\n")
    return {"apiVersion": "v1", "kind": "List", "items": items}


def _take_problems(document: Document, piece: Document, lines_before: int) -> None:
    document.problems += [replace(each, line=each.line and each.line + lines_before) for each in piece.problems]
