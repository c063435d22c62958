"""Random documents and schemas, through the real connector's classes and through Mongezium.

Maven Central does not serve Confluent's AvroData, so Apicurio's, which descends from it, stands in.
"""

import json
import subprocess
from datetime import UTC, datetime
from pathlib import Path
from random import Random

import pytest
from bson import Binary, Code, Decimal128, Int64, MinKey, ObjectId, Regex, Timestamp

from mongezium.codec.rawbson import raw
from mongezium.connect.plugin import VERSION
from mongezium.sandbox.connect import mongodb_plugin
from mongezium.sandbox.maven import java, maven_jars
from tests.avro.support import event
from tests.records.mongo_kafka import AVRO, INFERRED, ONLY, STRUCTS, Store, format_of, formatter, sent

NUMBERS = [0, -7, 2**31 - 1, Int64(3), Int64(2**40 + 5), 1.5, -2.9, 1e21, 1e300, 0.1, float("nan"), Timestamp(5, 6)]
NUMBERS += [datetime(2026, 1, 31, 9, 0, 0, 120_000, UTC), datetime(1960, 1, 1, tzinfo=UTC)]
TEXTS = ["", "a 1.0E+7, b", 'q"\\\n\x01é😀']
BINARIES = [b"\0\xff", Binary(b"\1" * 16, 4), Binary(b"old", 2)]
SCALARS = [*NUMBERS, *TEXTS, *BINARIES, None, None, True, ObjectId("65f1" * 6), Regex('a"', "i"), Code("f()"), MinKey()]
SCALARS += map(Decimal128, ("1.10", "-1.28", "1E+3", "12", "NaN"))
NAMES = ["_id", "a", "b", "B", "default", "c", "d", "a.b", "😀", "\uff21"]
FITTING = {"string": SCALARS, "bytes": [*BINARIES, *TEXTS, {"a": 1}], "boolean": [True, False]}
FITTING |= dict.fromkeys(("int", "long", "float", "double"), NUMBERS)
DEFAULTS = {"string": "none", "bytes": "\xff", "boolean": False, "int": 1, "long": 2**40, "float": 0.5, "double": 2.0}


def random_value(rng, depth):
    roll = rng.random()
    if depth and roll < 0.2:
        return random_document(rng, depth - 1)
    if depth and roll < 0.45:
        make = rng.choice([random_document, random_value])
        return [make(rng, depth - 1) for _ in range(rng.randrange(4))]
    return rng.choice(SCALARS)


def random_document(rng, depth=3):
    names = NAMES if rng.random() < 0.1 else NAMES[:7]
    return {name: random_value(rng, depth) for name in rng.sample(names, rng.randrange(5))}


def random_record(rng, depth=2):
    fields = []
    for name in rng.sample(NAMES[:8], rng.randrange(1, 5)):
        type_ = random_type(rng, depth)
        default = {"default": DEFAULTS[type_]} if isinstance(type_, str) and rng.random() < 0.4 else {}
        fields.append({"name": name, "type": type_, **default})
    namespace = rng.choice([{}, {}, {"namespace": "com.example"}, {"namespace": "other"}])
    return {"type": "record", "name": f"R{rng.randrange(10**9)}", "fields": fields, **namespace}


def random_type(rng, depth):
    type_ = rng.choice([*FITTING, *["record", "array", "map"] * bool(depth)])
    if type_ == "record":
        type_ = random_record(rng, depth - 1)
    elif type_ not in FITTING:
        type_ = {"type": type_, "items" if type_ == "array" else "values": random_type(rng, depth - 1)}
    return rng.choice([type_, type_, ["null", type_], [type_, "null"]])


def mostly_fitting(rng, type_):
    match type_:
        case [first, second]:
            return None if rng.random() < 0.2 else mostly_fitting(rng, second if first == "null" else first)
        case {"fields": fields}:
            made = {each["name"]: mostly_fitting(rng, each["type"]) for each in fields if rng.random() < 0.9}
            if "a.b" in made and "a" not in made:
                made["a"] = {"b": made.pop("a.b")}
            return made
        case {"items": items}:
            return [mostly_fitting(rng, items) for _ in range(rng.randrange(3))]
        case {"values": values}:
            return {name: mostly_fitting(rng, values) for name in rng.sample(NAMES, rng.randrange(4))}
    # No decimal: where a number is wanted, the connector's newer drivers write null for it and the older ones fail.
    return rng.choice(FITTING[type_] if rng.random() < 0.97 else [None, "text", True, []])


def cases(rng, size):
    for name in ("Default", "Extended", "Simplified"):
        style = formatter(name)
        yield style | INFERRED, [random_document(rng) for _ in range(size * 20)]
        yield style | {"value.converter": "JsonConverter"}, [random_document(rng) for _ in range(size)]
        yield style | STRUCTS, [random_document(rng) for _ in range(size)]
        for _ in range(size):
            schema = random_record(rng)
            documents = [mostly_fitting(rng, schema) for _ in range(8)]
            yield style | STRUCTS | {"output.schema.value": json.dumps(schema)}, documents


def theirs(version, given):
    plugin, others = mongodb_plugin(version), maven_jars("io.apicurio:apicurio-registry-utils-converter:2.6.13.Final")
    jars = [*map(str, plugin.glob("avro-*.jar")), f"{others}/*", f"{plugin}/*"]
    lines = [{"config": config, "documents": [raw(each)[1:].hex() for each in made]} for config, made in given]
    printed = subprocess.run(
        [
            *(java(), "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"),
            *("-cp", ":".join(jars)),
            Path(__file__).with_name("MongoKafkaOracle.java"),
        ],
        input="\n".join(map(json.dumps, lines)).encode(),
        stdout=subprocess.PIPE,
        check=True,
        timeout=300,
    ).stdout
    return map(json.loads, printed.splitlines())


def reuses_a_name(schema):
    """AvroData then gives the second struct the fields of the first, where Mongezium gives it another name."""

    def names(node):
        inner = node.get("fields") or [node[each] for each in ("items", "values") if each in node]
        return [node.get("name")] * (node["type"] == "struct") + [name for each in inner for name in names(each)]

    return len(found := names(schema)) > len(set(found))


@pytest.mark.server
@pytest.mark.parametrize(
    ("version", "size"),
    [
        pytest.param("2.0.1", 5, marks=pytest.mark.slow),
        *(pytest.param(version, 100, marks=pytest.mark.peers) for version in ("1.10.1", "2.0.1")),
    ],
)
def test_a_document_gets_the_connectors_schema_and_value_in_json_and_in_avro(version, size):
    given = list(cases(Random(f"{version} {size}"), size))
    answers, store, counts = theirs(version, given), Store(), {"json": 0, "avro": 0, "refused": 0}
    for config, documents in given:
        ours = config | ONLY | {VERSION: version}
        as_json, as_avro = format_of(ours), format_of(ours | {"value.converter": AVRO}, store)
        for document in documents:
            answer, events = next(answers), [event("insert", after=document, ns={"db": "shop", "coll": "orders"})]
            encoded, what = as_json.encode(events), (config, document, answer.get("error"))
            expected = [bytes.fromhex(answer["json"])] if "json" in answer else []
            assert [value for _, _, value in sent(encoded)] == expected, what
            assert bool(encoded.refused) != bool(expected), what
            counts["json" if expected else "refused"] += 1
            if "avro" in answer and not reuses_a_name(json.loads(expected[0])["schema"]):
                [(_, _, value)] = sent(as_avro.encode(events))
                schema = json.loads(store.fetch(int.from_bytes(value[:5])))
                assert (schema, value[5:].hex()) == (json.loads(answer["schema"]), answer["avro"]), what
                counts["avro"] += 1
    assert min(counts.values()) > size * 5
