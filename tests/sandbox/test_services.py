import pytest
from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient, NewTopic
from pymongo import MongoClient
from pymongo.errors import OperationFailure

from mongezium.sandbox import Kafka, MongoDB


@pytest.mark.server
def test_a_secured_mongodb_refuses_strangers_and_keeps_its_data_through_a_crash():
    with MongoDB(auth=True, tls=True) as server:
        with MongoClient(server.uri, journal=True) as client:
            client.shop.orders.insert_one({"_id": 1})
        server.kill()
        server.start()
        with MongoClient(server.uri) as client:
            assert client.shop.orders.find_one() == {"_id": 1}
        with (
            MongoClient(server.uri_for()) as stranger,
            pytest.raises(OperationFailure, match="authentication"),
        ):
            stranger.shop.orders.find_one()
    assert not server.process.running
    assert not server.directory.exists()


@pytest.mark.slow
@pytest.mark.parametrize("version", ["6.0", "8.0"])
def test_a_standalone_mongodb_has_the_version_asked_for_and_no_replica_set(version):
    with MongoDB(version, standalone=True) as server, MongoClient(server.uri) as client:
        assert client.server_info()["version"].startswith(version)
        assert "setName" not in client.admin.command("hello")


@pytest.mark.slow
@pytest.mark.parametrize(("sasl", "tls"), [("SCRAM-SHA-256", True), ("PLAIN", False)])
def test_a_secured_kafka_enforces_acls_and_keeps_its_topics_through_a_crash(sasl, tls):
    with Kafka(sasl=sasl, tls=tls, acl=True, users=["guest"]) as broker:
        admin, guest = AdminClient(broker.client_config()), AdminClient(broker.client_config("guest"))
        admin.create_topics([NewTopic("orders", 2)])["orders"].result(60)
        with pytest.raises(KafkaException) as refusal:
            guest.create_topics([NewTopic("other", 1)])["other"].result(60)
        assert refusal.value.args[0].code() == KafkaError.TOPIC_AUTHORIZATION_FAILED
        broker.kill()
        broker.start()
        assert list(admin.list_topics(timeout=60).topics) == ["orders"]
