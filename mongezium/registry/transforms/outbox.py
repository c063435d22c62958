"""A mapping's `outbox`, and the settings of the Debezium transform for which it stands."""

from mongezium.registry.transforms.base import TransformSettings
from mongezium.registry.values import Settings


class Outbox(Settings):
    """Each inserted document is a message, which says where it goes."""

    @property
    def transforms(self) -> tuple[TransformSettings, ...]:
        return ()


OutboxOption = Outbox | None
MODELS: tuple[type[TransformSettings], ...] = ()
