import json
import re

import httpx
import pytest

from mongezium.sandbox.schema_registry import Apicurio
from tests.support.feeds import mapped, running, wait_error, wait_streaming
from tests.verify.commands import mongezium, verify

from .support import deserialized, record, store

SHAPES = [1, "x", None, [], [1, {"a": 2}]]


def values(rig, url, topic, count):
    return deserialized(url, [each.value_bytes for each in rig.wait_records(topic, count)])


def test_an_outage_is_waited_out_and_no_shape_of_a_field_changes_the_schema(rig, registry):
    orders, topic, mapping = mapped(rig, documents=[{"_id": -1}], encoding="avro")
    rig.registry([mapping], schemaRegistry={"url": registry.url})
    registry.status = 503
    worker = rig.start()
    wait_error(worker, "schema_registry_unreachable")
    registry.status = None
    wait_streaming(worker)
    documents = [{"_id": number, "f": each} for number, each in enumerate(SHAPES)]
    orders.insert_many(documents)
    assert [json.loads(each["after"]) for each in values(rig, registry.url, topic, 6)] == [{"_id": -1}, *documents]
    assert len(registry.schemas) == 1
    assert verify(rig)["orders"]["outcome"] == "equal"


def test_odd_names_give_legal_topics_and_avro_names_and_a_collision_is_an_error(rig, registry):
    db = rig.client[f"{rig.name}-app"]
    for name in ("a.b", "a_b", "a b", "2024_x"):
        db[name].insert_one({"_id": name})
    common = {"format": "debezium", "encoding": "avro", "avro": {"key": True}}
    literal = {
        name: {"namespace": f"{db.name}.{name}", "topic": f"{rig.name}.{number}.{{db}}.{{collection}}", **common}
        for number, name in enumerate(("a.b", "a_b", "a b"))
    }
    pattern = {"name": "all", "namespacePattern": rf"{db.name}\..*", "topic": "{db}.{collection}", **common}
    rig.registry([*literal.values(), pattern], schemaRegistry={"url": registry.url}, createTopics=True)
    worker = rig.start()
    rig.wait_until(lambda: "topic_collision" in json.dumps(worker.mapping("all")), what="the collision to be reported")
    topics = {
        name: each["topic"].format(db=db.name, collection=name.replace(" ", "_")) for name, each in literal.items()
    } | {"2024_x": f"{db.name}.2024_x"}
    subjects = {f"{topic}-{part}" for topic in topics.values() for part in ("key", "value")}
    rig.wait_until(lambda: set(registry.subjects) == subjects, what="each topic's schemas, and no others")
    for name, topic in topics.items():
        [found] = values(rig, registry.url, topic, 1)
        assert (found["source"]["collection"], json.loads(found["after"])) == (name, {"_id": name})
    namespaces = {json.loads(each)["namespace"] for each in registry.schemas}
    assert all(re.fullmatch(r"[A-Za-z_]\w*", part, re.ASCII) for each in namespaces for part in each.split("."))
    assert any(each.endswith("_app._2024_x") for each in namespaces)


def test_a_proposed_schema_fits_what_is_sent_and_a_misfit_is_dead_lettered(rig, registry):
    documents = [{"_id": 1, "kind": "a", "card": 7, "first name": "x"}, {"_id": 2, "kind": "b", "other": 1}]
    orders, topic, mapping = mapped(rig, documents=documents, filter={"kind": "a"}, fields={"exclude": ["card"]})
    done = mongezium("avro-schema", "orders", "--file", rig.registry([mapping]))
    assert done.returncode == 0, done.stderr
    dead = rig.topic("dead")
    mapping |= {"encoding": "avro", "avro": {"schema": done.stdout, "key": True}}
    mapping |= {"onError": "dead_letter", "deadLetterTopic": dead}
    wait_streaming(running(rig, mapping, schemaRegistry={"url": registry.url}))
    orders.insert_many([{"_id": 3, "kind": "a", "surprise": "s3cret"}, {"_id": 4, "kind": "a"}])
    assert [each["after"] for each in values(rig, registry.url, topic, 2)] == [
        {"_id": 1, "kind": "a", "first_name": "x"},
        {"_id": 4, "kind": "a", "first_name": None},
    ]
    [letter] = rig.wait_records(dead, 1)
    assert b"surprise" in letter.value_bytes
    assert b"s3cret" not in letter.value_bytes
    assert "first_name" in mongezium("tail", "orders", "--file", rig.registry_path, "--from-beginning", "-n", 1).stdout
    printed = json.loads(mongezium("avro-schema", "orders", "--file", rig.registry_path, "--subjects").stdout)
    assert printed == {subject: json.loads(schema) for subject, (schema,) in registry.subjects.items()}


@pytest.mark.slow
def test_a_real_registry_takes_every_schema_and_refuses_an_incompatible_one(rig):
    order = record(_id="long", n="string")
    forms = {
        "fixed": {"avro": {"key": True}},
        "typed": {"avro": {"schema": order}},
        "debezium": {"format": "debezium", "avro": {"key": True}},
        "flat": {"format": "full_document", "avro": {"schema": order}},
    }
    feeds = {name: mapped(rig, name, [{"_id": 1, "n": "a"}], encoding="avro", **form) for name, form in forms.items()}
    mappings = {name: mapping for name, (_, _, mapping) in feeds.items()}
    with Apicurio() as registry:
        top_level = {"schemaRegistry": {"url": registry.url}}
        worker = running(rig, *mappings.values(), **top_level)
        found = {name: values(rig, registry.url, topic, 1)[0] for name, (_, topic, _) in feeds.items()}
        assert json.loads(found["fixed"]["after"]) == json.loads(found["debezium"]["after"]) == found["typed"]["after"]
        assert found["flat"].items() >= found["typed"]["after"].items() == {"_id": 1, "n": "a"}.items()

        worker.kill()
        for collection, _, _ in feeds.values():
            collection.update_one({"_id": 1}, {"$set": {"n": "b"}})
        worker = running(rig)
        for _, topic, _ in feeds.values():
            assert len({each.key_bytes for each in rig.wait_records(topic, 2)}) == 1
        assert {name: feed["outcome"] for name, feed in verify(rig).items()} == dict.fromkeys(forms, "equal")

        rule = f"{registry.url}/config/{feeds['typed'][1]}-value"
        httpx.put(rule, json={"compatibility": "BACKWARD"}, trust_env=False).raise_for_status()
        mappings["typed"]["avro"] = {"schema": record(_id="long", n="boolean")}
        rig.registry(list(mappings.values()), **top_level)
        wait_error(worker, "schema_incompatible", "typed")


def test_the_schemas_of_inferred_records_can_be_registered_beforehand(rig, registry):
    inferred = {"formatter": "DefaultJson", "documentOnly": True, "valueWrapping": "struct", "inferSchema": True}
    options = {"format": "change_stream", "changeStream": inferred, "encoding": "avro", "avro": {"autoRegister": False}}
    _, topic, mapping = mapped(rig, documents=[{"_id": 1, "n": ["a"]}], **options)
    top_level = {"schemaRegistry": {"url": registry.url}}
    done = mongezium("avro-schema", "orders", "--file", rig.registry([mapping], **top_level), "--subjects")
    assert (done.returncode, registry.requests) == (0, []), done.stderr
    for subject, schema in json.loads(done.stdout).items():
        store(registry.url).register(subject, json.dumps(schema, separators=(",", ":")))
    running(rig, mapping, **top_level)
    assert values(rig, registry.url, topic, 1) == [{"_id": 1, "n": ["a"]}]


def test_a_new_shape_waits_out_an_outage_and_an_incompatible_one_is_dead_lettered(rig, registry):
    inferred = {"formatter": "DefaultJson", "documentOnly": True, "valueWrapping": "struct", "inferSchema": True}
    options = {"format": "change_stream", "changeStream": inferred, "encoding": "avro", "onError": "dead_letter"}
    orders, topic, mapping = mapped(rig, documents=[{"_id": 1}], deadLetterTopic=(dead := rig.topic("dead")), **options)
    worker = running(rig, mapping, schemaRegistry={"url": registry.url})
    rig.wait_records(topic, 1)
    registry.status = 409
    orders.insert_many([{"_id": "text"}, {"_id": 2}])
    [letter] = rig.wait_records(dead, 1)
    assert b"compatibility rule" in letter.value_bytes
    registry.status = 503
    orders.insert_many([{"_id": 3}, {"_id": 4, "n": 1.5}])
    wait_error(worker, "schema_registry_unreachable")
    registry.status = None
    assert values(rig, registry.url, topic, 4) == [{"_id": 1}, {"_id": 2}, {"_id": 3}, {"_id": 4, "n": 1.5}]
