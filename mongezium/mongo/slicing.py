"""Has MongoDB itself pick out one slice of a collection, by a hash of `_id`."""

from dataclasses import dataclass
from typing import Any

from mongezium.position import FeedId, Token


@dataclass(frozen=True)
class Share:
    """The keys that one feed is responsible for."""

    slice: int = 0
    slices: int = 1
    # Feeds of another slicing, and how far each had got: their changes up to there are on the topic already.
    inherited: tuple[tuple[FeedId, Token], ...] = ()

    def of_documents(self) -> list[dict[str, Any]]:
        """Conditions that a document must all meet."""
        return [_in_slice("$_id", self.slice, self.slices)] if self.slices > 1 else []

    def of_events(self) -> dict[str, Any] | None:
        wanted = [_in_slice("$documentKey._id", self.slice, self.slices)] if self.slices > 1 else []
        sent = [
            {"_id._data": {"$lte": token.data}, **_in_slice("$documentKey._id", feed.slice, feed.slices)}
            for feed, token in self.inherited
        ]
        if sent:
            wanted.append({"$nor": sent})
        # Drops and renames have no key, and concern every slice.
        return {"$or": [{"documentKey": {"$exists": False}}, {"$and": wanted}]} if wanted else None

    def skips_all_of(self, other: "Share") -> bool:
        """Whether what was read for this share leaves out every change that `other` knows to be on the topic."""
        known = {(feed, token.data) for feed, token in self.inherited}
        return all((feed, token.data) in known for feed, token in other.inherited)

    def is_past_inheritance(self, token: Token) -> bool:
        """Until then a snapshot could send a document older than what another slice has sent."""
        return all(token.time > inherited.time for _, inherited in self.inherited)


def _in_slice(path: str, index: int, count: int) -> dict[str, Any]:
    return {"$expr": {"$eq": [{"$abs": {"$mod": [{"$toHashedIndexKey": path}, count]}}, index]}}
