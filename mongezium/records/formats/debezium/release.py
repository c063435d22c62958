"""How the records of one release of Debezium differ from another's."""

from dataclasses import dataclass
from typing import Self

from mongezium.registry.formats.versions import Numbers, numbers_of

_NEWEST: Numbers = (3, 6, 3)
# In these lines a patch changed the records, and a version such as `2.6` means the last patch.
_LAST_PATCHES = {"2.6": (2, 6, 2), "3.0": (3, 0, 8), "3.6": _NEWEST}
# Fields of the envelope and of its `source`: the first release that has one, and the first that has lost it.
_ADDED = {"before": (2, 0), "wallTime": (2, 2), "ts_us": (2, 6), "ts_ns": (2, 6)}
_REMOVED = {"h": (2, 0), "tord": (2, 0), "stxnid": (2, 0), "patch": (2, 2), "filter": (2, 2), "rs": (2, 6)}


@dataclass(frozen=True)
class Release:
    numbers: Numbers = _NEWEST

    @classmethod
    def of(cls, version: str | None) -> Self:
        """Where no version is named, the newest is meant."""
        return cls(_LAST_PATCHES.get(version.removeprefix("v")) or numbers_of(version)) if version else cls()

    def is_before(self, *release: int) -> bool:
        return self.numbers < release

    def has(self, field: str) -> bool:
        """For the name of a field of the envelope, or of its `source`."""
        removed = _REMOVED.get(field)
        return not self.is_before(*_ADDED.get(field, ())) and (removed is None or self.is_before(*removed))

    @property
    def label(self) -> str:
        """`source.version`: in the shape that consumers parse, and still honest about the writer."""
        return "{}.{}.{}.Mongezium".format(*self.numbers)

    @property
    def cuts_keys(self) -> bool:
        """Whether a change's key is the text of the whole `documentKey`, less its first eight characters."""
        return self.is_before(2, 5)

    @property
    def whole_seconds(self) -> bool:
        """Whether `source.ts_ms` is the cluster time, rather than the wall time."""
        return self.is_before(3, 4)

    @property
    def bare_exponents(self) -> bool:
        """Whether its driver writes `1.0E7`, rather than `1.0E+7`."""
        return self.is_before(3, 6, 2)
