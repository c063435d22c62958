"""Many feeds are opened a part at a time."""

from contextlib import closing

import pytest

from mongezium.capture.spec import FeedSpec
from mongezium.capture.start import opening
from mongezium.capture.start.opening import Opener, Opening
from mongezium.capture.stats import FeedStats
from mongezium.errors import Fault
from mongezium.kafka import cluster
from mongezium.kafka.settings import KafkaSettings
from mongezium.mongo.connection import Connections
from mongezium.registry import CreateTopics, Mapping, MongoSettings
from mongezium.state import checkpoint_store, kinds
from mongezium.state.checkpoint_store import CheckpointStore


@pytest.fixture
def opener(rig, monkeypatch):
    monkeypatch.setattr(opening, "_INSTALMENT", 3)
    monkeypatch.setattr(cluster, "_TOPICS_PER_REQUEST", 2)
    monkeypatch.setattr(cluster, "_PARTITIONS_PER_REQUEST", 2)
    monkeypatch.setattr(checkpoint_store, "_PARTITIONS_PER_CONSUMER", 3)
    store = CheckpointStore(cluster.Cluster(KafkaSettings(rig.name, False, rig.kafka_config, rig.kafka_config)))
    connections = Connections()
    with closing(store.state):
        yield Opener(connections, store, "", 1, {})
    connections.keep_only(set())


def wanting(rig, name, topic, last_fault=None):
    mapping = Mapping(name="all", namespacePattern=".*", topic="{collection}")
    mongo, create = MongoSettings(url=rig.mongo_uri), CreateTopics(partitions=1)
    spec = FeedSpec(mapping, mongo, rig.name, name, f"{rig.name}.{topic}", create_topics=create)
    return Opening(spec, FeedStats(), None, None, last_fault)


@pytest.mark.slow
def test_an_instalment_has_every_feed_that_resumes_and_all_of_a_topic_and_leaves_failing_feeds_to_the_last(rig, opener):
    failing = wanting(rig, "failing", "failing", Fault("topic_missing", "", ""))
    alone, later, resuming = (wanting(rig, name, name) for name in ("alone", "later", "resuming"))
    sharing = [wanting(rig, f"shares{n}", "shared") for n in range(10)]
    view = wanting(rig, "view", "shared")
    for each in (failing, alone, later, resuming, *sharing):
        rig.db.create_collection(each.spec.collection)
    rig.db.create_collection("view", viewOn="alone")
    opener.open([resuming])
    opener.store.state.write({kinds.POSITION.key(resuming.spec.id): resuming.feed.checkpoint.encode()})
    resuming.feed = None

    opener.open([failing, alone, *sharing[:5], later, *sharing[5:], view, resuming])
    assert all(each.feed for each in (alone, resuming, *sharing)) and view.fault.code == "not_streamable"
    assert not any(each.feed or each.fault for each in (failing, later))
    assert all(rig.db[each.spec.collection].options()["changeStreamPreAndPostImages"]["enabled"] for each in sharing)
    opener.open([failing, later])
    assert failing.feed and later.feed
