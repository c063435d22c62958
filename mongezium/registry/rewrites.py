"""Rewrites of a topic's name."""

import re
from collections.abc import Iterable

from mongezium.registry.values import Settings, Text


class Rewrite(Settings):
    """If the whole of a topic's name matches `pattern`, it becomes `replacement`."""

    pattern: Text
    replacement: Text


def rewritten(topic: str, rewrites: Iterable[Rewrite]) -> str:
    for each in rewrites:
        if match := re.fullmatch(each.pattern, topic):
            topic = match.expand(each.replacement)
    return topic
