"""The cases are what they claim to be, and none can reach a server that is not ours."""

import json

import pytest

from mongezium.registry.transforms.kafka import MODELS
from peers.addresses import Addresses, ForeignAddress, pointed
from peers.case import AVRO, DEBEZIUM, MONGO_KAFKA, transforms_of
from peers.cases import chains, debezium, mongo_kafka, samples
from peers.naming import place_of, tagged
from peers.run import batches

AT = Addresses("127.0.0.1:1001", "127.0.0.1:1002", "127.0.0.1:1003")
OWN = [*debezium.CASES, *mongo_kafka.CASES]
CHAINS = [chains.draw(1, number) for number in range(chains.USUAL_COUNT)]


def test_every_host_registry_and_provider_becomes_ours():
    config = {
        "connector.class": DEBEZIUM,
        "mongodb.connection.string": "mongodb+srv://me:${dir:/run:password}@db.example.invalid/?tlsCAFile=/ca.pem",
        "mongodb.hosts": "set/a.example.invalid:1,b.example.invalid",
        "mongodb.password": "${file:/run/secrets:password}",
        "producer.override.bootstrap.servers": "kafka.example.invalid:9092",
        "value.converter.schema.registry.url": "https://registry.example.invalid",
        "config.providers": "file",
    }
    text = json.dumps(pointed(config, AT))
    assert not any(each in text for each in ("example", "${", "/run", "ca.pem", "providers"))
    assert all(each in text for each in (AT.mongo, AT.kafka, AT.registry))


def test_a_server_that_a_config_leaves_to_a_default_is_named():
    config = pointed({"connector.class": MONGO_KAFKA, "key.converter": AVRO}, AT)
    assert AT.mongo in config["connection.uri"] and AT.registry in config["key.converter.schema.registry.url"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("hook", "https://hook.example.invalid/x"),
        ("signal.brokers", "kafka.example.invalid:9092"),
        ("database.hostname", "db.example.invalid"),
        ("topic.prefix", "${env:PREFIX}"),
        ("mongodb.ssl.keystore", "store.p12"),
    ],
)
def test_a_config_with_an_address_that_is_not_understood_is_not_run(name, text):
    with pytest.raises(ForeignAddress, match=name):
        pointed({"connector.class": DEBEZIUM, name: text}, AT)


def check_runnable(cases):
    assert len({case.name for case in cases}) == len(cases)
    for case in cases:
        config = pointed(tagged(case.config, "k0001"), AT)
        assert "example.invalid" not in json.dumps(config), case.name
        assert "k0001" in config.get("topic.prefix", "") + config.get("mongodb.name", "") + place_of(config).database
    shared_out = list(batches(cases))
    assert sorted(case.name for batch in shared_out for case in batch) == sorted(case.name for case in cases)
    for batch in shared_out:
        assert len({(case.connector, case.version) for case in batch}) == len({case.connector for case in batch})


def test_each_of_our_cases_runs_once_on_our_servers_under_names_of_its_own():
    check_runnable([*OWN, *CHAINS])


def test_each_sample_is_a_case_or_the_twin_of_one(third_party):
    folder = third_party("connectors", "*.json", "*.yaml", "*.properties")
    cases = samples.load(folder)
    check_runnable(cases)
    files = {f"sample-{path.stem}" for path in folder.iterdir() if path.suffix != ".tsv"}
    assert {name for case in cases for name in (case.name, *case.twins)} == files


def test_configs_that_differ_only_in_names_are_one_case(tmp_path):
    (tmp_path / "a.properties").write_text(f"connector.class={MONGO_KAFKA}\ndatabase=a\ncopy.existing=true")
    config = {"connector.class": MONGO_KAFKA, "database": "b", "copy.existing": True}
    (tmp_path / "b.json").write_text(json.dumps({"name": "b", "config": config}))
    (tmp_path / "c.json").write_text(json.dumps(config | {"copy.existing": False}))
    assert [(case.name, case.twins) for case in samples.load(tmp_path)] == [
        ("sample-a", ("sample-b",)),
        ("sample-c", ()),
    ]


def test_a_chain_is_drawn_again_from_its_name():
    assert [chains.named(case.name) for case in CHAINS] == CHAINS
    assert chains.draw(2, 0).config != CHAINS[0].config


def test_a_whole_run_uses_every_stock_transform_and_predicate():
    cases = [*OWN, *CHAINS]
    used = {each["type"].rpartition(".")[2].partition("$")[0] for case in cases for each in transforms_of(case.config)}
    assert used >= {model.__name__ for model in MODELS}
    text = json.dumps([case.config for case in CHAINS])
    assert all(each in text for each in ("RecordIsTombstone", "TopicNameMatches", "HasHeaderKey", "negate"))
