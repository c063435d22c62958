"""The Java driver's dialects: known spellings, and the real driver as the oracle."""

import json
import math
import re
import subprocess
from pathlib import Path
from random import Random

import pytest
from bson import Binary, Int64, ObjectId, Regex

from mongezium.codec import reference
from mongezium.codec.java import DIALECTS
from mongezium.codec.rawbson import document, raw
from mongezium.codec.style import Style
from mongezium.sandbox.connect import mongodb_plugin
from mongezium.sandbox.maven import java, maven_jars

from .values import cell, date, decimal, random_double, random_integer, random_value

BARE = [style for style, dialect in DIALECTS.items() if not dialect.quoted]
EVERY_CHARACTER = "".join(chr(code) for code in [*range(0xD800), *range(0xE000, 0x10002), 0x10FFFF])


@pytest.mark.parametrize(
    ("value", "style", "text"),
    [
        (raw([1e7, 9999999.0, 1e-3, -1.5e-4]), Style.JAVA_STRICT, "[1.0E+7, 9999999.0, 0.001, -1.5E-4]"),
        (raw([5e-324, 2e23, -0.0, -math.inf]), Style.DEBEZIUM_STRICT, "[4.9E-324,2.0E+23,-0.0,-Infinity]"),
        (raw({"a": Int64(1), "b": math.nan}), Style.DEBEZIUM_RELAXED, '{"a": 1,"b": {"$numberDouble": "NaN"}}'),
        (raw([1, 1.0]), Style.JAVA_EXTENDED, '[{"$numberInt": "1"}, {"$numberDouble": "1.0"}]'),
        (raw(Binary(b"\1", 0x8A)), Style.JAVA_STRICT, '{"$binary": "AQ==", "$type": "8A"}'),
        (raw(Regex("a", "mi")), Style.DEBEZIUM_STRICT, '{"$regex": "a","$options": "im"}'),
        (date(120), Style.JAVA_RELAXED, '{"$date": "1970-01-01T00:00:00.12Z"}'),
        (date(-1), Style.JAVA_RELAXED, '{"$date": {"$numberLong": "-1"}}'),
        (date(-1), Style.JAVA_STRICT, '{"$date": -1}'),
        (date(253_402_300_800_000), Style.JAVA_SIMPLIFIED, '"+10000-01-01T00:00:00Z"'),
        (decimal("1.50"), Style.JAVA_SIMPLIFIED, '"1.50"'),
        (raw([ObjectId(bytes(12)), b"\1"]), Style.JAVA_SIMPLIFIED, f'["{"0" * 24}", "AQ=="]'),
        (raw('é漢\x7f\u0301ー😀"\n'), Style.JAVA_RELAXED, r'"é漢\u007f\u0301\u30fc\ud83d\ude00\"\n"'),
    ],
)
def test_a_value_is_spelled_as_the_java_driver_spells_it(encoder, value, style, text):
    assert cell(encoder, value, style).decode() == text
    assert cell(encoder, value, Style[f"{style.name}_QUOTED"]).decode() == json.dumps(text, ensure_ascii=False)


def test_both_encoders_escape_the_same_characters(native):
    value = raw(EVERY_CHARACTER)
    for style in (Style.JAVA_STRICT, Style.JAVA_STRICT_QUOTED):
        assert cell(native, value, style) == cell(reference, value, style)
    assert json.loads(cell(native, value, Style.JAVA_STRICT)) == EVERY_CHARACTER


@pytest.mark.slow
def test_the_real_java_driver_writes_the_same_bytes(native, seed=1):
    rng = Random(seed)
    values = [raw(EVERY_CHARACTER), *(raw(5e-324 * count) for count in range(1, 300))]
    for _ in range(5000):
        values += random_value(rng), raw(random_double(rng)), date(random_integer(rng))
    documents = [document({"v": value}) for value in values]
    rows = native.extract(documents, [*(((), style) for style in BARE), ((), Style.DAMAGED)])
    # Java replaces invalid UTF-8 by rules of its own.
    sound = [(each, row[:-1]) for each, row in zip(documents, rows, strict=True) if not row[-1]]
    class_path = f"{maven_jars('org.mongodb:bson:5.9.2')}/*:{mongodb_plugin()}/*"
    printed = subprocess.run(
        [java(), "-cp", class_path, Path(__file__).with_name("JavaOracle.java")],
        input="\n".join(each.hex() for each, _ in sound).encode(),
        stdout=subprocess.PIPE,
        check=True,
        timeout=120,
    ).stdout.splitlines()
    ours = [text for _, row in sound for text in row]
    assert len(sound) > 10_000
    different = [(text, theirs) for text, theirs in zip(ours, printed, strict=True) if text != theirs]
    assert [pair for pair in different if not differs_on_nonsense(*pair)][:5] == []
    assert len(different) < len(ours) / 100


def differs_on_nonsense(ours, theirs):
    """The driver prints a decimal of 35 digits, which is zero by the standard, and sorts options that are not ASCII."""
    odd_options = re.search(rb'options": "(\\.|[^"])*(\\u|[\x80-\xff])', ours)
    return re.search(rb'"-?(\d\.?){35}', theirs) or (odd_options and sorted(ours) == sorted(theirs))
