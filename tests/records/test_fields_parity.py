"""`fields` in the native encoder against the Python one, on seeded random events."""

from contextlib import suppress
from random import Random

from mongezium.capture.read.projection import Projection
from mongezium.codec.hiding import Hider, flattened
from mongezium.codec.rawbson import array, document, join, raw
from mongezium.codec.renaming import Rename, Renamer, Taken
from mongezium.registry.options.selection import Fields

from .test_parity import mutated
from .values import random_value, subdocument

NAMES = ["a", "b", "c", "é"]
# What makes an event rare: the native encoder may decline it, and must not get it wrong.
RARE_NAMES = [*NAMES, "a.b", "0", "01", "\u0663", "", "\udcff", "x"]


def random_path(rng, names=NAMES):
    return ".".join(rng.choices(names, k=rng.randrange(1, 4)))


def random_image(rng, rare, depth=3):
    names = rng.choices(RARE_NAMES, k=3) if rare and rng.random() < 0.3 else rng.sample(NAMES, rng.randrange(5))
    return b"\x03" + join((name.encode(errors="surrogateescape"), random_member(rng, rare, depth)) for name in names)


def random_member(rng, rare, depth):
    match rng.randrange(4 if depth else 1):
        case 1:
            return array(random_member(rng, rare, depth - 1) for _ in range(rng.randrange(3)))
        case 2:
            return random_image(rng, rare, depth - 1)
    return random_value(rng, 4)


def random_event(rng, rare):
    def paths():
        steps = [*RARE_NAMES, *NAMES * 4] if rare else [*NAMES, "0", "12"]
        return [random_path(rng, steps) for _ in range(rng.randrange(4))]

    def text(path):
        return raw(path.encode(errors="replace").decode())

    description = {
        "updatedFields": subdocument(**{path: random_member(rng, rare, 2) for path in paths()}),
        "removedFields": array(map(text, paths())),
        "truncatedArrays": array(subdocument(field=text(path), newSize=raw(1)) for path in paths()),
        "disambiguatedPaths": raw({"a.0": ["a", "0"]} if rare and rng.random() < 0.2 else {}),
        "later": random_image(rng, rare, 1),
    }
    members = {
        "operationType": raw("update"),
        "documentKey": random_image(rng, rare, 1),
        "fullDocument": random_image(rng, rare),
        "updateDescription": subdocument(**{name: each for name, each in description.items() if rng.random() < 0.9}),
        "fullDocumentBeforeChange": rng.choice([raw(None), random_image(rng, rare)]),
        "shown": subdocument(fullDocument=random_image(rng, rare, 1)),
    }
    return document({name: each for name, each in members.items() if rng.random() < 0.8})


def compare(rng, pairs):
    ordinary = [random_event(rng, rare=False) for _ in range(30)]
    rare = [random_event(rng, rare=True) for _ in range(30)] + [mutated(rng, each) for each in ordinary]
    for native, reference in pairs:
        assert native.apply(ordinary) == list(map(reference, ordinary))
        for event, made in zip(rare, native.apply(rare), strict=True):
            assert made is None or made == reference(event)


def test_both_encoders_hide_the_same_and_no_ordinary_event_is_declined(native, seed=1):
    rng, pairs = Random(seed), []
    for _ in range(40):
        chosen, masked = ([random_path(rng) for _ in range(rng.randrange(least, 4))] for least in (1, 0))
        rule = Projection(Fields.model_validate({rng.choice(["include", "exclude"]): chosen, "mask": masked})).rule
        pairs.append((native.Hider(flattened(rule)), Hider(rule).reference))
    compare(rng, pairs)


def test_both_encoders_rename_the_same_and_no_ordinary_event_is_declined(native, seed=1):
    rng, pairs = Random(seed), []
    for _ in range(30):
        renames = [Rename(tuple(random_path(rng).split(".")), name) for name in "xy"[: rng.randrange(1, 3)]]
        pairs.append((native.Renamer(renames), Renamer(renames).reference))
    compare(rng, pairs)


def test_an_event_in_which_a_name_is_taken_is_declined(native, seed=1):
    rng, renames, taken = Random(seed), [Rename(("a",), "b")], 0
    events = [random_event(rng, rare=False) for _ in range(60)]
    events.append(document({"updateDescription": raw({"updatedFields": {"a.c": 1, "b.c": 2}})}))
    for event, made in zip(events, native.Renamer(renames).apply(events), strict=True):
        expected = None
        with suppress(Taken):
            expected = Renamer(renames).reference(event)
        taken += expected is None
        assert made == expected
    assert 0 < taken < len(events)


def test_nesting_beyond_what_mongodb_stores_is_declined(native):
    value = raw({"a": 1})
    for _ in range(300):
        value = array([value])
    event = document({"fullDocument": subdocument(a=value)})
    rule = Projection(Fields(exclude=("a.a",))).rule
    assert native.Hider(flattened(rule)).apply([event]) == native.Renamer([(("a", "a"), "b")]).apply([event]) == [None]
