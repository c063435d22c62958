import json
import signal
import subprocess
import sys
from contextlib import contextmanager

from confluent_kafka import ConsumerGroupTopicPartitions, Producer


@contextmanager
def tail(rig, *args):
    command = [sys.executable, "-m", "mongezium", "tail", "--file", rig.registry_path, *args]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def test_a_pattern_shows_only_new_changes_and_collections_created_later(rig):
    rig.db.orders.insert_one({"_id": 1, "status": "new"})
    pattern = {"namespacePattern": rf"{rig.name}\..*", "topic": "{db}.{collection}"}
    rig.registry([pattern], createTopics=True)
    rig.start().wait_running()
    rig.assert_mirrors("orders", f"{rig.name}.orders")
    with tail(rig, "-n", "2") as process:
        assert process.stderr.readline() == f"Following {rig.name}.orders.\n"
        rig.db.orders.update_one({}, {"$set": {"status": "paid"}})
        assert process.stdout.readline().endswith('update   1 status: "new" -> "paid"\n')
        rig.db.later.insert_one({"_id": 2, "text": "[red]\x9b"})
        assert process.stdout.readline().endswith('2 {"text":"[red]\\x9b"}\n')
        assert process.wait(30) == 0
    groups = rig.admin.list_consumer_groups().result(30).valid
    assert [group.group_id for group in groups if group.group_id.startswith(rig.name)] == [rig.name]
    [offsets] = rig.admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(rig.name)]).values()
    assert not offsets.result(30).topic_partitions


def test_aborted_records_are_hidden_and_every_way_to_stop_is_quiet(rig):
    topic = rig.topic("orders")
    rig.registry([{"name": "orders", "namespace": f"{rig.name}.orders", "topic": topic}])
    producer = Producer(rig.kafka_config | {"transactional.id": rig.name})
    producer.init_transactions(60)
    for value, end in ((b"aborted", producer.abort_transaction), (b"not JSON", producer.commit_transaction)):
        producer.begin_transaction()
        producer.produce(topic, value)
        producer.flush(60)
        end(60)
    with tail(rig, topic, "--from-beginning", "--json") as process:
        assert json.loads(process.stdout.readline())["value"] == "not JSON"
        process.send_signal(signal.SIGINT)
        assert (process.wait(30), process.stderr.read()) == (0, f"Following {topic}.\n")
    with tail(rig, "orders", "--from-beginning") as process:
        process.stdout.close()
        assert (process.wait(30), process.stderr.read()) == (0, f"Following {topic}.\n")
    with tail(rig, "odrers") as process:
        assert process.wait(30) == 2
        assert "odrers" in process.stderr.read()
