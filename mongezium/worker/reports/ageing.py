"""What another worker takes a feed's status to be as time passes. The sender works this out too, to correct it."""

from typing import NamedTuple

from mongezium.delivery.status import Json

_LAG, _COMMIT_AGE = "lagSeconds", "lastCommitAgeSeconds"
_TOLERANCE_SECONDS = 1.0


class Told(NamedTuple):
    fields: Json
    # On this worker's monotonic clock.
    at: float

    def as_of(self, now: float) -> Json:
        """A running feed keeps its lag, and any other falls behind with the clock."""
        fields = self.fields
        growing = (_COMMIT_AGE,) if fields["state"] == "RUNNING" else (_COMMIT_AGE, _LAG)
        return fields | {
            name: round(age + now - self.at, 3) for name in growing if (age := fields.get(name)) is not None
        }

    def corrected(self, corrections: Json, now: float) -> "Told":
        return Told(self.as_of(now) | corrections, now)

    def corrections(self, actual: Json, now: float) -> Json:
        assumed = self.as_of(now)
        wrong = {name: value for name, value in actual.items() if value != assumed[name]}
        for name in (_LAG, _COMMIT_AGE):
            if wrong.get(name) is not None and assumed[name] is not None:
                # Rounded, so that feeds which committed together need the same correction.
                wrong[name] = round(wrong[name], 1)
                if abs(wrong[name] - assumed[name]) < _TOLERANCE_SECONDS:
                    del wrong[name]
        return wrong
