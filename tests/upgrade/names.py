"""The names and digests that are derived from mappings. As a script, it prints those of the release that runs it."""

import json
from functools import partial

from mongezium import __version__
from mongezium.kafka.settings import KafkaSettings
from mongezium.registry.connector import file_connectors

if __version__ == "0.1.0":
    from mongezium.runtime.plan import make_plan as desired_feeds

    from mongezium.registry import parse
else:
    from mongezium.worker.desired import feeds
    from mongezium.worker.desired.grouping import Grouping
    from mongezium.worker.loading import parse

    desired_feeds = partial(feeds.desired_feeds, grouping=Grouping(beside_first_release=True))

OPTIONS = {
    "default": {},
    "plain": {"jsonMode": "plain", "tombstone": True, "key": "documentKey"},
    "selected": {"filter": {"paid": True}, "fields": {"exclude": ["card"]}},
    "debezium": {"format": "debezium", "debezium": {"serverName": "prod", "valueSchema": True}},
    "unwrapped": {"format": "debezium", "debezium": {"unwrap": {"flatten": True, "addFields": ["op"]}}},
    "change_stream": {"format": "change_stream", "changeStream": {"formatter": "SimplifiedJson", "tokenAsKey": True}},
    "full_document": {"format": "full_document"},
    "avro": {"encoding": "avro"},
    "piped": {"pipeline": [{"$match": {"op": "c"}}]},
    "labelled": {"cursorGroup": "hot"},
    "sliced": {"slices": 2, "connection": "west"},
    "pattern": {"namespace": None, "namespacePattern": r"shop\..*", "topic": "cdc.{db}.{collection}"},
}


def names():
    mappings = ({"name": name, "namespace": "shop.orders", "topic": name} | own for name, own in OPTIONS.items())
    settings = {
        "name": "app",
        "persistence": {"url": "mongodb://127.0.0.1"},
        "connections": {"west": {"type": "mongodb", "config": {"url": "mongodb://127.0.0.2"}}},
        "stream": {"producer": {"bootstrap.servers": "127.0.0.1:9092"}},
        "schemaRegistry": {"url": "http://127.0.0.1:8081"},
        "collectionMappings": [{key: value for key, value in each.items() if value} for each in mappings],
    }
    registry = parse(settings, "the sample")
    plan = desired_feeds(file_connectors(registry), {registry.mongo(None): [("shop", "orders")]}, registry.name)
    writer = KafkaSettings.of(registry).transactional_id
    return {
        spec.id: {"shape": spec.shape, "revision": spec.revision, "group": spec.group, "writer": writer(spec.group)}
        for spec in plan.specs()
    }


if __name__ == "__main__":
    print(json.dumps(names()))
