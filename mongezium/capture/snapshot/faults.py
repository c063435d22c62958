"""Why MongoDB refuses a snapshot's read, and whether moving the stream on can cure that."""

from typing import NamedTuple, Self

from pymongo.errors import OperationFailure

from mongezium.errors import Fault, TransientFault

_MISSING, _INVALID_OPTIONS, _TOO_OLD, _UNAVAILABLE, _OTHER_UUID = 26, 72, 239, 246, 361
# The time is not readable yet, or no longer, or the collection was another one or elsewhere then.
_CODES = frozenset({_MISSING, _INVALID_OPTIONS, 175, _TOO_OLD, _UNAVAILABLE, 250, 272, _OTHER_UUID})


class ReadFault(NamedTuple):
    code: int
    message: str

    @classmethod
    def of(cls, error: OperationFailure) -> Self | None:
        message = str((error.details or {}).get("errmsg", "")).rpartition(" :: ")[2]
        return cls(error.code, message[:200].rstrip(". ")) if error.code and error.code in _CODES else None

    @property
    def other_collection(self) -> bool:
        return self.code in (_MISSING, _OTHER_UUID)

    @property
    def capped(self) -> bool:
        """Before 8.0, a capped collection cannot be read at a past time."""
        return self.code == _UNAVAILABLE and "capped" in self.message

    @property
    def lasting(self) -> bool:
        """Two codes stand both for a time that is wrong and for a read that is not possible at all."""
        if self.code == _INVALID_OPTIONS:
            return "current clustertime" not in self.message.lower()
        return self.code == _UNAVAILABLE and "not supported" in self.message and not self.capped

    def as_failure(self, namespace: str) -> Fault:
        return Fault(
            "snapshot_refused",
            f"{namespace}: MongoDB refuses the snapshot's reads: {self.message} (code {self.code}).",
            "Snapshots need read concern `snapshot`. Allow that on the server, then restart the mapping.",
        )

    def as_stall(self, namespace: str) -> TransientFault:
        if self.code == _TOO_OLD:
            cure = "Check that minSnapshotHistoryWindowInSeconds is at least 60"
        elif self.capped:
            cure = "A document that keeps changing needs its post-images for this format: set `images: enable`"
        else:
            cure = "This passes once the collection is no longer being moved, replaced or altered"
        cause = f"{namespace}: MongoDB keeps refusing the snapshot's reads: {self.message} (code {self.code})."
        return TransientFault("snapshot_stalled", cause, f"{cure}; the worker keeps trying.")
