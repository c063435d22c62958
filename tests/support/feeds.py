"""Short ways to set up a mapping and to look at it."""

from pathlib import Path

from confluent_kafka import Producer
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from tests.support.waiting import wait_until


def mapped(rig, name="orders", documents=(), partitions=1, config=None, **options):
    """Create a collection and a topic. Returns the collection, the topic and their mapping."""
    collection = rig.db.create_collection(name)
    if documents:
        collection.insert_many(documents)
    topic = rig.topic(name, partitions, config)
    return collection, topic, {"name": name, "namespace": collection.full_name, "topic": topic, **options}


def running(rig, *mappings, **top_level):
    """Start a worker, on a new registry if mappings are given, and wait until every mapping runs."""
    if mappings:
        rig.registry(list(mappings), **top_level)
    worker = rig.start()
    worker.wait_running()
    return worker


def feed(worker, name="orders"):
    return worker.mapping(name)["feeds"][0]


def wait_feed(worker, predicate, name="orders", timeout=120):
    def satisfying():
        feeds = (worker.mapping(name) or {}).get("feeds")
        return feeds[0] if feeds and predicate(feeds[0]) else None

    return wait_until(satisfying, timeout, lambda: f"feed {name} to change; it is {worker.mapping(name)}")


def wait_streaming(worker, name="orders"):
    return wait_feed(worker, lambda feed: feed["phase"] == "streaming", name)


def wait_error(worker, code, name="orders"):
    return wait_feed(worker, lambda feed: (feed["error"] or {}).get("code") == code, name)


def ops(records):
    return "".join(record.value["op"] if record.value else "-" for record in records)


def produce(rig, topic, *records):
    """Write records, given as arguments of `Producer.produce`, as another tool would."""
    producer = Producer(rig.kafka_config)
    for record in records:
        producer.produce(topic, **record)
    assert producer.flush(30) == 0


def delete_topics(rig, *topics):
    for deletion in rig.admin.delete_topics(list(topics)).values():
        deletion.result(30)
    wait_until(lambda: not set(topics) & set(rig.admin.list_topics(timeout=10).topics), what="topics to go")


def set_size_limit(rig, topic, limit):
    entry = ConfigEntry("max.message.bytes", str(limit), incremental_operation=AlterConfigOpType.SET)
    for change in rig.admin.incremental_alter_configs(
        [ConfigResource("topic", topic, incremental_configs=[entry])]
    ).values():
        change.result(30)


def tripwire(point):
    """The environment of a worker that goes wrong at this point of `tripwire/sitecustomize.py`."""
    return {"PYTHONPATH": str(Path(__file__).parent / "tripwire"), "TRIPWIRE": point}


def nudge(rig):
    """Move the cluster time on, which an idle server does only every 10 s."""
    rig.client[f"{rig.name}_clock"].ticks.insert_one({})
    return True
