"""A short round on real servers. One test holds it all, so that they start once however tests are spread."""

from dataclasses import replace

import pytest

from peers import report
from peers.addresses import pointed
from peers.batch import Batch
from peers.case import JSON, Case
from peers.cases import chains, debezium, mongo_kafka
from peers.cases.parts import MONGO_KAFKA_BASE, chain, converters, step
from peers.servers import Servers
from tests.records.test_unwrap import SHAPES, TYPES
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

OWN = {case.name: case for case in (*debezium.CASES, *mongo_kafka.CASES)}
SPELLINGS = ({name: value for name, (value, _) in TYPES.items()}, *({"x": value} for value, _ in SHAPES))
FEATURES = ("debezium-outbox-expanded", "debezium-stops-at-a-delete", "debezium-renames", "mongokafka-transforms")
HONEST = [
    *(replace(case, extra=case.extra + SPELLINGS) for case in debezium.UNNAMED),
    *mongo_kafka.UNNAMED,
    *(OWN[name] for name in FEATURES),
    *(chains.draw(1, number) for number in range(3)),
]

PLAIN = MONGO_KAFKA_BASE | converters("string", "string")
TAGGED = PLAIN | chain(step("InsertHeader", {"header": "origin", "value.literal": "shop"}))
# What Mongezium alone is told, and how the finding starts.
PLANTED = {
    "partition": ({"topic.creation.default.partitions": "2"}, "Not the same partition"),
    "key": ({"key.converter": JSON}, "Only the real connector wrote"),
    "value": ({"change.stream.full.document": "updateLookup"}, "Not the same value"),
    "header": ({"transforms.t0.value.literal": "shoq"}, "Not the same headers"),
}


def test_both_write_the_same_a_planted_difference_is_noticed_and_an_offset_is_handed_over(tmp_path):
    version = mongo_kafka.UNNAMED[0].version
    planted = [Case(name, TAGGED, version, planted=settings) for name, (settings, _) in PLANTED.items()]
    empty = replace(OWN["debezium-new-record-state"], name="empty", barren=None)
    cases = [*HONEST, *planted, empty]
    with Servers(tmp_path) as servers, servers.real(cases) as real:
        verdicts = {each.case.name: each for each in Batch(servers, real, cases).run()}

        for name, (_, finding) in PLANTED.items():
            verdict = verdicts.pop(name)
            assert not verdict.passed and verdict.findings[0].startswith(finding), report.line(verdict)
        nothing = verdicts.pop("empty")
        assert (nothing.kind, nothing.passed) == ("empty", False), report.line(nothing)
        assert [report.line(each) for each in verdicts.values() if each.kind != "same"] == []
        assert len(verdicts) == len(HONEST)
        assert [name for name, each in verdicts.items() if each.real.failure][:1] == ["debezium-stops-at-a-delete"]

        assert keys_after_a_hand_over(servers, real) == [b'{"_id": "later"}']


def keys_after_a_hand_over(servers, real):
    """mongo-kafka's offset goes to Mongezium as it is. Mongezium never ran before, so it can only resume."""
    ours, name = servers.ours, "k9999"
    orders = servers.client[name].create_collection("orders")
    config = PLAIN | {"database": name}
    real.create(name, pointed(config, servers.for_real))

    def offsets_after_a_write():
        orders.insert_one({})
        return real.reached(name, orders.full_name)

    wait_until(offsets_after_a_write, 60, "the real connector to stream")
    with servers.client.start_session() as session:
        orders.insert_one({"_id": "earlier"}, session=session)
        last = session.operation_time.time << 32 | session.operation_time.inc
    wait_until(lambda: real.reached(name, orders.full_name) >= last, 60, "its offset")
    offsets = real.request("GET", f"/connectors/{name}/offsets")
    orders.insert_one({"_id": "later"})

    body = {"name": name, "config": pointed(config, servers.for_ours), "initial_state": "STOPPED"}
    ours.request("POST", "/connectors", body)
    ours.request("PATCH", f"/connectors/{name}/offsets", offsets)
    ours.request("PUT", f"/connectors/{name}/resume")
    wait_until(lambda: ours.topics.read() and ours.topics.by_tag[name], 60, "Mongezium's first record")
    return [record.key for record in ours.topics.by_tag[name]]
