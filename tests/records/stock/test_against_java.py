"""Kafka's stock transforms and converters, with the real Java classes as the oracle."""

import json
import subprocess
from collections import Counter
from pathlib import Path
from random import Random

import pytest

from mongezium.records.data import DataError
from mongezium.records.serialisers import converter_for
from mongezium.records.serialisers.headers import header_writer
from mongezium.registry.formats.converters import ConverterSettings
from mongezium.registry.transforms import kafka
from mongezium.sandbox.connect import connect_jars, debezium_plugin
from mongezium.sandbox.maven import java

from .cases import alias, record_of, settings_of, step, transformed, transforms_of
from .generate import chain_case, date_case, literal_case, regex_case

pytestmark = pytest.mark.server

JSON, STRING = "org.apache.kafka.connect.json.JsonConverter", "org.apache.kafka.connect.storage.StringConverter"
CONVERTERS = [
    ({"schemas": True}, JSON, {}),
    (
        {"decimalFormat": "numeric", "replaceNullWithDefault": False},
        JSON,
        {"schemas.enable": "false", "decimal.format": "NUMERIC", "replace.null.with.default": "false"},
    ),
    ({"type": "string"}, STRING, {}),
    ({"type": "bytes"}, "org.apache.kafka.connect.converters.ByteArrayConverter", {}),
    (
        {"type": "bytes", "delegate": {"type": "json"}},
        "io.debezium.converters.BinaryDataConverter",
        {"delegate.converter.type": JSON, "delegate.converter.type.schemas.enable": "false"},
    ),
]
FAILED = {"error": "any"}
TOO_FAR = {"error": "where Java lets the number of days overflow, we fail on purpose"}
BAD_OPTIONS = [
    *(step("Cast$Key", spec=each) for each in ("", "bytes", "a:int", "a:b:int8", "int8,a:int8", "a:")),
    *(step("ReplaceField$Key", renames=each) for each in ("a", "a:", "a:b:c")),
    *(step("TimestampConverter$Key", target_type="string", format=each) for each in ("", "yyyy-MM-ddTHH", "'", "XXXX")),
    *(step("ExtractField$Key", field=each, field_syntax_version="V2") for each in ("`a", "`a`b", "`a\\`")),
    step("DropHeaders", headers=""),
    step("HeaderFrom$Key", fields="a,b", headers="h", operation="copy"),
    step("InsertField$Key"),
    step("InsertField$Key", static_field="a"),
    step("InsertHeader", header="h"),
    step("MaskField$Key", fields="a", replacement=""),
    step("RegexRouter", regex="(", replacement="a"),
    step("SetSchemaMetadata$Key"),
    step("ValueToKey", fields=""),
]


def ask_java(cases):
    converters = [{"class": name, "options": options} for _, name, options in CONVERTERS]
    flags = [
        "-XX:TieredStopAtLevel=1",
        "-XX:+UseSerialGC",
        "-Duser.timezone=UTC",
        "-Duser.language=en",
        "-Duser.country=US",
    ]
    printed = subprocess.run(
        [
            java(),
            *flags,
            "-cp",
            f"{connect_jars()}/*:{debezium_plugin()}/*",
            Path(__file__).with_name("StockOracle.java"),
        ],
        input="\n".join(map(json.dumps, [converters, *cases])).encode(),
        stdout=subprocess.PIPE,
        check=True,
        timeout=900,
    ).stdout
    return list(zip(cases, map(json.loads, printed.splitlines()), strict=True))


def random_cases(seed, count):
    rng = Random(seed)
    return [make(rng) for _ in range(count) for make in (*[chain_case] * 4, date_case, literal_case, regex_case)]


def attempt(work, *arguments):
    try:
        result = work(*arguments)
    except DataError as error:
        return TOO_FAR if "millions of years" in str(error) else FAILED
    return result.decode("latin-1") if isinstance(result, bytes) else result


def ours(transforms, given, writers):
    def written(datum):
        return [attempt(write, "t", datum) for write in writers]

    result = transformed(transforms, record_of(given))
    headers = [[name, written(datum)] for name, datum in result.headers]
    return {"topic": result.topic, "headers": headers, "key": written(result.key), "value": written(result.value)}


def comparable(node):
    """Any failure equals any other. Where Java prints the address of some bytes, we fail on purpose."""
    if isinstance(node, dict):
        return FAILED if "error" in node else {key: comparable(each) for key, each in node.items()}
    if isinstance(node, list):
        return [comparable(each) for each in node]
    return FAILED if node and "[B@" in node else node


def differences(answers):
    writers = [converter_for(ConverterSettings.model_validate(each), "value", None).write for each, *_ in CONVERTERS]
    writers.append(header_writer(None, None))
    for case, answer in answers:
        transforms = transforms_of(case["chain"])
        assert "refused" not in answer, (case["chain"], answer)
        for given, theirs in zip(case["records"], answer["records"], strict=True):
            if (mine := attempt(ours, transforms, given, writers)) not in (comparable(theirs), TOO_FAR):
                yield {"chain": case["chain"], "record": given, "ours": mine, "theirs": theirs}


def test_transforms_and_converters_accept_refuse_and_write_what_the_java_classes_do():
    """One test, so that it starts one JVM."""
    answers = ask_java([*({"chain": [each], "records": []} for each in BAD_OPTIONS), *random_cases(seed=1, count=120)])
    refused, accepted = answers[: len(BAD_OPTIONS)], answers[len(BAD_OPTIONS) :]
    assert next(differences(accepted), None) is None
    for case, answer in refused:
        assert "refused" in answer, case
        with pytest.raises(ValueError, match="validation error"):
            settings_of(case["chain"][0])
    successes = Counter()
    for case, answer in accepted:
        for each, options in zip(case["chain"], answer["options"], strict=True):
            model = type(settings_of(each))
            assert set(map(alias, options)) <= {field.alias for field in model.model_fields.values()}
            successes[model] += sum("error" not in result for result in answer["records"])
    assert {model for model in kafka.MODELS if successes[model] < 15} == {kafka.Filter}


@pytest.mark.peers
def test_they_still_do_over_many_more_cases(seed=2):
    assert next(differences(ask_java(random_cases(seed, count=3000))), None) is None
