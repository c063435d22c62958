"""Keeps two transactional ids from writing the same keys.

One id fences itself. But two workers with different registries can hold one feed in different cursor groups, or
cut it into different slices. So a writer stores a claim first, then looks for others' and fences them: of any two,
at least one sees the other.
"""

import secrets
from collections import defaultdict
from collections.abc import Callable, Iterable

from mongezium.kafka.reader import RangeReader
from mongezium.position import FeedId
from mongezium.state import kinds
from mongezium.state.compacted import CompactedTopic


def claim(
    feeds: Iterable[str], writer: str, state: CompactedTopic, reader: RangeReader, fence: Callable[[set[str]], None]
) -> None:
    survey = _Survey(state.read(reader), state.name)
    # A claim that has rivals is renewed: a rival may be about to delete the old one.
    unsure = [
        feed for feed in feeds if [owner for _, owner in survey.overlapping(feed)] != [writer] or not survey.has(feed)
    ]
    if not unsure:
        return
    fresh = {
        kinds.CLAIM.key(secrets.token_hex(8)): kinds.CLAIM.encode({"feed": feed, "writer": writer}) for feed in unsure
    }
    state.write(fresh)
    survey = _Survey(state.read(reader), state.name)
    beaten = {key: owner for feed in unsure for key, owner in survey.overlapping(feed) if key not in fresh}
    fence(set(beaten.values()) - {writer})
    if beaten:
        state.write(dict.fromkeys(beaten))


class _Survey:
    def __init__(self, records: dict[bytes, bytes], topic: str) -> None:
        self._by_base: dict[str, list[tuple[FeedId, bytes, str]]] = defaultdict(list)
        for key, stored in records.items():
            if kinds.CLAIM.subject(key) is not None:
                fields = kinds.CLAIM.decode(stored, topic)
                feed = FeedId.parse(fields["feed"])
                self._by_base[feed.base].append((feed, key, fields["writer"]))

    def has(self, feed: str) -> bool:
        wanted = FeedId.parse(feed)
        return any(claimed == wanted for claimed, _, _ in self._by_base[wanted.base])

    def overlapping(self, feed: str) -> list[tuple[bytes, str]]:
        """The key and writer of each claim that covers any of this feed's keys."""
        wanted = FeedId.parse(feed)
        return [
            (key, writer)
            for claimed, key, writer in self._by_base[wanted.base]
            if claimed.slices != wanted.slices or claimed.slice == wanted.slice
        ]
