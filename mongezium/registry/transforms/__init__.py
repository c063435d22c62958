"""A mapping's `transforms`, which are Kafka Connect's. A module here has the settings of one family."""

from collections.abc import Iterable
from typing import Annotated, Union

from pydantic import PlainValidator, SerializeAsAny

from mongezium.registry.transforms import debezium, kafka, outbox
from mongezium.registry.transforms.base import TransformSettings
from mongezium.registry.transforms.lookup import by_type, validator

_MODELS = (*kafka.MODELS, *debezium.MODELS, *outbox.MODELS)
TRANSFORMS = by_type((each, each.PACKAGE) for each in _MODELS)

AnyTransform = Annotated[
    SerializeAsAny[TransformSettings],
    PlainValidator(validator(TRANSFORMS, "transform"), Union[_MODELS]),  # noqa: UP007 (`|` takes no tuple)
]


def routed_topic(topic: str, transforms: Iterable[TransformSettings]) -> str:
    """Where a topic's records go, up to the first transform that may give each its own topic."""
    for each in transforms:
        if each.routes_each_record:
            break
        if "topic" in each.effects and each.applies_to(topic):
            topic = each.route(topic) or topic
    return topic
