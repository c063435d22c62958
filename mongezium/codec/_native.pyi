from collections.abc import Sequence
from typing import Any

from mongezium.codec.style import Column

def split(document: bytes, path: tuple[str, ...]) -> list[bytes]: ...
def extract(documents: list[bytes], columns: Sequence[Column]) -> list[tuple[Any, ...]]: ...
