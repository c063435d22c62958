"""The table of faults, which the `fault` decorator fills."""

from collections.abc import Callable
from dataclasses import dataclass
from random import Random

from chaos.scene import Scene

Strike = Callable[[Scene, Random], bool]

# A fault that holds all of this has its round to itself.
EVERYTHING = ("workers", "kafka", "mongodb", "registry", "pause", "snapshot", "topics", "collections")


@dataclass(frozen=True)
class Kind:
    """Faults that hold the same thing cannot share a round. `needs` is a class of server that it applies to."""

    strike: Strike
    holds: frozenset[str]
    weight: float
    needs: type
    when: Callable[[Scene], bool]

    @property
    def name(self) -> str:
        return self.strike.__name__

    def applies(self, scene: Scene) -> bool:
        return any(isinstance(each, self.needs) for each in (scene.servers.source, scene.servers.kafka)) and self.when(
            scene
        )


KINDS: list[Kind] = []


def fault(
    *holds: str, weight: float = 1, needs: type = object, when: Callable[[Scene], bool] = lambda scene: True
) -> Callable[[Strike], Strike]:
    def register(strike: Strike) -> Strike:
        KINDS.append(Kind(strike, frozenset(holds), weight, needs, when))
        return strike

    return register
