"""The settings of Debezium's transforms."""

from mongezium.registry.transforms.base import TransformSettings

MODELS: tuple[type[TransformSettings], ...] = ()
