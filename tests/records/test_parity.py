"""The native encoder against the Python one, on seeded random input."""

from random import Random

from mongezium.codec import reference
from mongezium.codec.rawbson import array, document, raw
from mongezium.codec.style import Style

from .values import MODES, date, random_decimal, random_double, random_integer, random_value, strict_json

PATHS = [(), ("_id",), ("a",), ("a", "a"), ("a", "_id")]


def random_event(rng):
    inner = b"\x03" + document({"_id": random_value(rng)})
    return document({"_id": random_value(rng), "a": rng.choice([random_value(rng), inner, array([inner])])})


def mutated(rng, data):
    data = bytearray(data)
    for _ in range(rng.randrange(1, 3)):
        at = rng.randrange(len(data))
        data[at] = rng.choice([0, 0xFF, rng.randrange(0x14), (data[at] + rng.choice([1, -1])) % 256])
    return bytes(data)


def outcome(function, *arguments):
    try:
        return function(*arguments)
    except ValueError:
        return "refused"


def test_both_encoders_give_the_same_strict_json(native, seed=1):
    rng = Random(seed)
    events = [random_event(rng) for _ in range(400)]
    columns = [((), mode) for mode in MODES] + [(path, style) for path in PATHS for style in Style]
    for row, expected in zip(native.extract(events, columns), reference.extract(events, columns), strict=True):
        assert row == expected
        assert all(list(strict_json(text)) == ["_id", "a"] for text in row[: len(MODES)])


def test_both_encoders_spell_numbers_and_dates_alike(native, seed=2):
    rng = Random(seed)
    columns = [((), style) for style in (*MODES, Style.KEY, Style.JAVA_RELAXED, Style.JAVA_SIMPLIFIED)]
    for _ in range(3000):
        values = raw(random_double(rng)), random_decimal(rng), date(random_integer(rng))
        documents = [document({"_id": value}) for value in values]
        assert native.extract(documents, columns) == reference.extract(documents, columns)


def test_on_mutated_bson_both_encoders_give_the_same_or_both_refuse(native, seed=3):
    rng = Random(seed)
    refused = []
    for _ in range(2000):
        event = mutated(rng, random_event(rng))
        assert outcome(native.split, event, ("a",)) == outcome(reference.split, event, ("a",))
        for column in [((), rng.choice(MODES)), (rng.choice(PATHS), rng.choice(list(Style)))]:
            arguments = [event], [column, ((), Style.DAMAGED)]
            expected = outcome(reference.extract, *arguments)
            assert outcome(native.extract, *arguments) == expected, event.hex()
            refused.append(expected == "refused")
    assert 0.2 < sum(refused) / len(refused) < 0.8
