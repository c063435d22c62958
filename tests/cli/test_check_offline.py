"""`mongezium check --offline`, with no server, variable or secret at hand."""

import json
import os
import subprocess
import sys

import pytest

from mongezium.check.offline import check_offline
from mongezium.errors import redaction
from tests.support.worker import AMBIENT

DEBEZIUM = {
    "connector.class": "io.debezium.connector.mongodb.MongoDbConnector",
    "mongodb.connection.string": "mongodb://db.invalid/?tls=true&tlsCAFile=/run/absent/ca.pem",
    "topic.prefix": "cdc",
}
AVRO = "io.confluent.connect.avro.AvroConverter"

# Python's sockets end the process, and so does making a Kafka client, which has sockets of its own.
WITHOUT_SOCKETS = """
import sys, confluent_kafka
import urllib3  # The S3 stages import it, and it then binds a port of ::1 to learn whether there is IPv6.
def hook(event, arguments):
    if event.startswith("socket.") and event != "socket.gethostname":
        sys.exit(f"Used {event}.")
sys.addaudithook(hook)
real = confluent_kafka.Producer
confluent_kafka.Producer = lambda properties: (real(properties), sys.exit("Made a Kafka client."))
from mongezium.cli import main
main()
"""


def env(key):
    return {"type": "env", "key": key}


def secret(path):
    return {"type": "file", "path": f"/run/absent/{path}"}


def registry_of_secrets():
    stages = [
        {"$set": {"at": {"$date": "${SINCE}"}}},
        {"$signJwt": {"as": "token", "privateKey": "${file:/run/absent/key}", "ttl": "${TTL}"}},
        {
            "$http": {
                "url": "${API}/orders",
                "method": "POST",
                "headers": {"Authorization": "Bearer ${env:API_TOKEN}"},
                "sslContext": {"ca": "/run/absent/ca.pem", "keyStore": "/run/absent/a.p12", "password": "${P12}"},
            }
        },
        {"$s3Out": {"bucket": "${BUCKET}", "key": "$_id"}},
    ]
    kafka = {"bootstrap.servers": env("BROKERS"), "security.protocol": env("PROTOCOL"), "sasl.password": secret("k")}
    return {
        "persistence": {"url": secret("url")},
        "connections": {
            "kafka": {"type": "kafka", "config": kafka | {"ssl.ca.location": "/run/absent/ca.pem"}},
            "atlas": {"type": "mongodb", "config": {"url": "mongodb+srv://a.b.invalid/?tlsCAFile=/run/absent/ca"}},
        },
        "stream": {"producer": {"connectionName": "kafka", "linger.ms": env("LINGER")}},
        "schemaRegistry": {"url": env("SCHEMAS"), "token": secret("token"), "caFile": "/run/absent/ca.pem"},
        "collectionMappings": [{"namespace": "shop.orders", "topic": "orders", "connection": "atlas"}],
        "parts": [{"name": "calls", "fromTopic": "orders", "pipeline": stages}],
        "connectors": ["cdc"],
    }


@pytest.fixture(autouse=True)
def bare(monkeypatch, tmp_path):
    for name in AMBIENT:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(redaction, "_secrets", set())
    monkeypatch.setattr(redaction, "_patterns", ())


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content, indent=1))
    return path


def failures(*paths):
    found = check_offline(paths)
    return [f"{os.path.relpath(each.subject)} {each.message}" for each in found if each.outcome == "failed"]


def run(*arguments):
    command = [sys.executable, "-c", WITHOUT_SOCKETS, "check", "--offline", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=90)


def test_every_kind_of_secret_may_be_missing_and_no_socket_is_opened(tmp_path):
    save(tmp_path / "registry.json", registry_of_secrets())
    login = {"mongodb.user": "${env:USER_NAME}", "mongodb.password": "${file:/run/absent/login:password}"}
    schemas = {"value.converter": AVRO, "value.converter.schema.registry.url": "${env:SCHEMAS}"}
    brokers = {"producer.override.bootstrap.servers": "kafka.example.invalid:9092"}
    save(tmp_path / "cdc/a.json", DEBEZIUM | login | schemas | brokers)
    save(tmp_path / "cdc/b.json", DEBEZIUM | {"topic.prefix": "${env:PREFIX}", "snapshot.mode": "${env:MODE}"})
    save(tmp_path / "cdc/c.json", DEBEZIUM | {"topic.prefix": "c", "value.converter": AVRO})
    save(tmp_path / "cdc/d.json", DEBEZIUM | {"mongodb.connection.string": "${secrets:shop/mongodb:url}"})
    done = run("registry.json", "--json")
    assert done.returncode == 0, done.stdout + done.stderr
    passed = {each["subject"]: each["message"] for each in json.loads(done.stdout)["findings"] if not each["code"]}
    assert passed.keys() == {"registry.json", *(f"{name} in cdc/{name}.json" for name in "abcd")}
    assert all(each in passed["registry.json"] for each in ("BROKERS", "API_TOKEN", "/run/absent/url"))
    assert "${env:USER_NAME}" in passed["a in cdc/a.json"]


def test_a_wrong_file_exits_2_and_is_named_with_its_line(tmp_path):
    save(tmp_path / "good.json", DEBEZIUM)
    save(tmp_path / "bad.json", DEBEZIUM | {"snapshot.mode": "sometimes"})
    done = run("good.json", "bad.json", "absent.json")
    assert done.returncode == 2, done.stderr
    assert "(bad.json:5:2): snapshot.mode:" in done.stdout and "(absent.json)" in done.stdout
    assert "1 ok" in done.stdout and "2 failed" in done.stdout


def test_missing_secrets_hide_no_mistake_beside_them(tmp_path):
    registry = registry_of_secrets()
    registry["collectionMappings"][0]["snapshto"] = "never"
    registry["parts"][0]["pipeline"][2]["$http"]["methd"] = "${METHOD}"
    registry["parts"][0]["pipeline"].append({"$sned": "${TOPIC}"})
    save(tmp_path / "cdc/a.json", DEBEZIUM | {"mongodb.password": "${vault:a:b}", "mongodb.user": "u"})
    save(tmp_path / "cdc/b.json", DEBEZIUM | {"topic.prefix": "${env:PREFIX}", "capture.mode": "all"})
    found = failures(save(tmp_path / "registry.json", registry))
    wanted = [("registry.json", each) for each in ("snapshto", "methd", "$sned")]
    wanted += [("cdc/a.json", "no provider"), ("cdc/b.json", "capture.mode")]
    assert len(found) == len(wanted), found
    assert all(any(each.startswith(file) and word in each for each in found) for file, word in wanted), found


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"stream": {"producer": {"sasl.pasword": env("PASSWORD")}}}, "sasl.password"),
        ({"persistence": {"url": {"type": "env"}}}, "the name of the variable"),
        ({"persistence": {"url": "mysql://db?tlsCAFile=a"}}, "starts with mongodb://"),
        ({"persistence": [], "stream": "kafka"}, "Expected an object"),
        ({"connectors": ["absent"]}, "No such file"),
        ({"connectors": [True, ""]}, "Expected a file"),
        ({"collections": [{"namespace": "a.b", "topic": "t", "deadLetterTopic": "n.state", "onError": "dead_letter"}]},
         "own topics"),
    ],
)  # fmt: skip
def test_what_a_worker_would_refuse_is_found(tmp_path, settings, said):
    found = failures(save(tmp_path / "registry.json", {"name": "n"} | settings))
    assert found and any(said in each for each in found) and all(each.startswith("registry.json") for each in found)


def test_a_folders_connectors_are_checked_against_each_other_and_against_the_registry_that_lists_them(tmp_path):
    save(tmp_path / "prod/registry.yaml", "name: prod\nconnectors: [.]\ndelivery: at_least_once\n")
    save(tmp_path / "prod/a.json", DEBEZIUM | {"exactly.once.support": "required"})
    save(tmp_path / "test/a.json", DEBEZIUM)
    save(tmp_path / "test/b.json", DEBEZIUM)
    found = failures(tmp_path)
    assert [each.split(".json")[0] for each in found] == ["prod/a", "test/a", "test/b"], found
    assert "at least once" in found[0] and "same collections to the same topics" in found[1]
    assert failures(tmp_path / "test/a.json", tmp_path / "test/b.json") == []


def test_a_folder_with_nothing_to_check_does_not_pass(tmp_path):
    assert "no JSON, YAML or .properties file" in failures(tmp_path)[0]


def test_a_connector_that_runs_alone_has_its_producer_checked(tmp_path):
    config = DEBEZIUM | {"producer.override.compression.type": "zip", "producer.override.linger.ms": "${env:MS}"}
    (found,) = failures(save(tmp_path / "a.json", config))
    assert "producer.override.compression.type" in found
