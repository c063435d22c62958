"""The store, and the stages that keep state in it."""

import random
import time
from datetime import UTC, datetime

import bson
import pytest
from bson import Binary, Decimal128, Int64, MaxKey, MinKey, ObjectId, Regex, Timestamp, json_util

from mongezium.errors import Fault
from mongezium.registry.options.pipelines import written
from mongezium.stages.aggregating.accumulators import ACCUMULATORS
from mongezium.stages.aggregating.ordering import identity, rank
from mongezium.stages.aggregating.store import Store
from mongezium.stages.base import Batch, Environment, Place
from mongezium.stages.evaluation import Evaluator
from mongezium.stages.message import CODEC, Message
from mongezium.stages.table import stage_class
from mongezium.worker.loading import CHECKS


@pytest.fixture
def started(db, opened):
    """Starts stages afresh, as after a crash, and gives a function that runs and commits a batch."""
    numbers = iter(range(1, 10**6))

    def start(*stages):
        store = Store(db)
        pipeline = opened(list(stages), state=store.state)

        def commit(messages, halting=False):
            result = pipeline(messages, halting)
            result.entries = store.touched()
            store.apply(next(numbers), result.entries)
            return result

        return commit

    return start


def changed(store, id_, document):
    store.state("s").put(id_, document)
    return store.touched()


def stored(db, id_):
    return Store(db).state("s").get([id_])[0]


def test_a_change_reaches_mongodb_only_when_applied_even_by_a_successor(db):
    store = Store(db)
    entries = changed(store, [1, {"$a.b": 2}], {"n": 1})
    assert store.state("s").get([[1.0, {"$a.b": Decimal128("2.00")}]]) == [{"n": 1}]
    store.discard()
    assert (store.touched(), store.state("s").get([[1, {"$a.b": 2}]])) == ([], [None])
    Store(db).apply(1, entries)
    assert stored(db, [1, {"$a.b": 2}]) == {"n": 1}


def test_a_late_or_repeated_apply_undoes_neither_a_change_nor_a_delete(db):
    store, journal = Store(db), []
    for number, document in enumerate([{"n": 1}, {"n": 2}, None, {"n": 3}], 1):
        journal.append((number, changed(store, "a", document)))
        for each in reversed(journal):
            store.apply(*each)
            assert stored(db, "a") == document


def test_changes_still_count_when_commit_numbers_begin_again(db):
    store = Store(db)
    store.apply(900, changed(store, "a", {"n": 1}))
    store.apply(1, first := changed(store, "a", {"n": 2}))
    store.apply(2, changed(store, "a", {"n": 3}))
    store.apply(1, first)
    assert stored(db, "a") == {"n": 3}


def test_an_unknown_format_is_an_error_and_never_an_empty_state(db):
    db.s.insert_one({"_id": identity("a"), "v": 2})
    with pytest.raises(Fault, match="does not know"):
        stored(db, "a")
    with pytest.raises(Fault, match="does not know"):
        Store(db).apply(1, [bson.encode({"v": 2})])


EVERY = {name[1:]: {name: {"$count": {}, "$mergeObjects": {"m": "$n"}}.get(name, "$n")} for name in ACCUMULATORS}
VERSION_1 = [
    {"$deduplicate": {"expression": "$n"}},
    {"$group": {"_id": {"k": "$k", "at": [1.5, None]}} | EVERY},
    {"$per": {"amount": 2, "as": "all"}},
]


@pytest.mark.parametrize("form", ["entries", "documents"])
def test_state_of_version_1_stays_readable(db, started, request, form):
    fixture = json_util.loads((request.path.parent / "fixtures" / "state-version-1.json").read_text())
    if form == "entries":
        Store(db).apply(1, [bson.encode(each) for each in fixture["entries"]])
    else:
        for collection, documents in fixture["documents"].items():
            db[collection].insert_many(documents)
    [output] = started(*VERSION_1)([{"k": "a", "n": 2}, {"k": "a", "n": 4}]).values
    assert output["all"][0]["sum"] == 2
    assert output["all"][1] == {
        "_id": {"k": "a", "at": [1.5, None]},
        **{"addToSet": [2, 4], "avg": 3, "count": 2, "last": 4, "max": 4, "mergeObjects": {"m": 4}, "min": 2},
        **{"push": [2, 4], "stdDevPop": 1, "sum": 6},
    }


WHOLE = [0, 1, -7, 2**31 - 1, -(2**31), Int64(1), Int64(2**53 + 1), Int64(2**63 - 1), Int64(-(2**63))]
DOUBLES = [1.0, -0.0, 0.1, 2.5, 1e16, -1e16, 1e-9, 2.0**53]
DECIMALS = [Decimal128(each) for each in ("1.00", "0.1", "-2.5", "1E+30", "3.333333333333333333333333333333333")]
SPECIAL = [float("nan"), float("inf"), float("-inf"), 1.7e308, Decimal128("NaN"), Decimal128("-Infinity")]
OTHERS = [
    *(None, True, False, "", "1", "é", "\U0001f600", "\uffff", [], [1], [1.0], [None], [1, "a"], [[2]]),
    *({}, {"a": 1}, {"a": 1.0}, {"b": 0}, {"a": "x"}, {"a": 1, "b": 2}, {"b": 2, "a": 1}, {"$ref": "c", "$id": 1}),
    *(b"zz", b"aaa", Binary(b"aa", 128), ObjectId(b"twelve bytes"), datetime(1960, 1, 1, tzinfo=UTC)),
    *(datetime(2020, 1, 1, tzinfo=UTC), Timestamp(1, 2), Regex("a", "i"), Regex("ab"), MinKey(), MaxKey()),
]
ANY = WHOLE + DOUBLES + DECIMALS + SPECIAL + OTHERS


def test_values_compare_as_they_do_in_mongodb(db):
    table = {"$map": {"input": "$v", "as": "a", "in": {"$map": {"input": "$v", "in": {"$cmp": ["$$a", "$$this"]}}}}}
    [found] = db.aggregate([{"$documents": {"$literal": [{"v": ANY}]}}, {"$project": {"table": table}}])
    for a, row in zip(ANY, found["table"], strict=True):
        for b, order in zip(ANY, row, strict=True):
            assert (rank(a) > rank(b)) - (rank(a) < rank(b)) == order, (a, b)
            assert (identity(a) == identity(b)) == (order == 0), (a, b)


def exactly(group):
    """With types and every digit. A set has no order, and a NaN no sign."""
    group = group | {"addToSet": sorted(group["addToSet"], key=rank)}
    return {name: json_util.dumps(each, json_options=json_util.CANONICAL_JSON_OPTIONS) for name, each in group.items()}


@pytest.mark.parametrize("seed", range(60))
def test_final_values_are_those_of_mongodb_however_the_batches_fall(db, tmp_path, seed):
    rng = random.Random(seed)
    pool = rng.choice([WHOLE[:5], WHOLE, WHOLE + DOUBLES, WHOLE + DOUBLES + DECIMALS, DOUBLES + SPECIAL, OTHERS, ANY])
    choices = {"k": rng.sample(ANY, 6), "j": [1, None], "n": pool, "o": [None, {}, {"a": 1}, {"b": 2, "a": None}]}
    documents = [{name: rng.choice(each) for name, each in choices.items() if rng.random() < 0.85} for _ in range(80)]
    fields = EVERY | {"mergeObjects": {"$mergeObjects": "$o"}}
    name, spec = [
        ("$group", {"_id": "$k"} | fields),
        ("$group", {"_id": {"k": "$k"}} | fields),
        ("$group", {"_id": {"k": "$k", "j": "$j"}} | fields),
        ("$bucket", {"groupBy": "$k", "boundaries": [-10, 0.1, 1, 2**40], "default": None, "output": fields}),
    ][seed % 4]
    store, finals = Store(db), {}
    stage = stage_class(name)(spec, Place("app", "part", 0, tmp_path))
    stage.open(Environment(Evaluator(db, lambda _: True), None, store.state, dict, "", lambda _: None))
    cuts = sorted(rng.sample(range(80), 3))
    for number, (first, last) in enumerate(zip([0, *cuts], [*cuts, 80], strict=True), 1):
        messages = [Message(None, bson.encode(each), (), 0) for each in documents[first:last]]
        groups = [each.document() for each in stage.run(messages, Batch())]
        finals |= {identity(each["_id"]): each for each in groups}
        store.apply(number, store.touched())
    expected = db.with_options(CODEC).aggregate([{"$documents": {"$literal": documents}}, {name: spec}])
    ours, theirs = (sorted(each, key=lambda group: rank(group["_id"])) for each in (finals.values(), expected))
    assert [exactly(each) for each in ours] == [exactly(each) for each in theirs]


def test_running_sums_are_keyed_by_group_and_go_on_after_a_restart(started):
    stages = {"$group": {"_id": "$tea", "paid": {"$sum": {"$multiply": ["$cups", "$each"]}}}}
    stages = stages, {"$match": {"paid": {"$gte": 10}}}
    first = started(*stages)([{"tea": "mint", "cups": cups, "each": 3} for cups in (1, 3, 0, 1)])
    assert (first.keys, [each["paid"] for each in first.values]) == ([b"mint"] * 2, [12, 15])
    assert started(*stages)([{"tea": "mint", "cups": 1, "each": 1}]).values == [{"_id": "mint", "paid": 16}]


def test_equal_ids_are_one_group_with_one_key(started):
    result = started({"$group": {"_id": "$k", "n": {"$count": {}}}})([{"k": 1}, {"k": 1.0}])
    assert (result.keys, result.values[-1]) == ([b"1", b"1"], {"_id": 1, "n": 2})


def test_a_named_collection_keeps_its_groups_when_the_stage_is_edited(db, started):
    group = {"_id": {"name": "$name", "minute": "$minute"}, "_collection": "rates", "n": {"$sum": "$n"}}
    rate = {"$set": {"name": "$_id.name", "rate": {"$round": [{"$divide": ["$n", 60]}, 1]}}}
    started({"$group": group})([probe := {"name": "in", "minute": 7, "n": 45}])
    [output] = started({"$group": group | {"top": {"$max": "$n"}}}, rate)([probe]).values
    assert (output["rate"], output["top"], db.list_collection_names()) == (1.5, 45, ["rates"])


def test_buckets_collect_and_what_fits_none_needs_a_default(started):
    output = {"n": {"$sum": 1}, "peaks": {"$push": {"label": {"$concat": ["Mt ", "$name"]}}}}
    bucket = {"groupBy": "$metres", "boundaries": [0, 1000, 2000]}
    peaks = [{"name": "A", "metres": 1000}, {"name": "B", "metres": 2000}, {"name": "C", "metres": 1999}]
    result = started({"$bucket": bucket | {"default": "high", "output": output}})(peaks)
    assert result.keys == [b"1000", b"high", b"1000"]
    assert result.values[2] == {"_id": 1000, "n": 2, "peaks": [{"label": "Mt A"}, {"label": "Mt C"}]}
    result = started({"$bucket": bucket})(peaks)
    assert result.values[-1] == {"_id": 1000, "count": 2}
    assert '"default"' in result.rejected[1].cure


def test_count_gives_each_new_total(started):
    result = started({"$match": {"t": {"$gt": 30}}}, {"$count": "hot"})([{"t": 31}, {"t": 5}, {"t": 40}])
    assert result.values == [{"hot": 1}, {"hot": 2}]


def test_a_rejected_message_leaves_its_group_as_it_was(started):
    commit = started({"$group": {"_id": None, "n": {"$sum": 1}, "p": {"$push": "$p"}, "m": {"$mergeObjects": "$m"}}})
    result = commit([{"p": "x" * 300_000}, {"p": "y" * 300_000}, {"m": "secret"}, {}])
    assert [each["n"] for each in result.values] == [1, 2]
    assert {at: each.code for at, each in result.rejected.items()} == {1: "state_too_large", 2: "stage_failed"}
    assert "secret" not in str(result.rejected[2])


def test_twin_stages_are_refused_before_they_share_state(started):
    with pytest.raises(Fault, match="share the state of stage 1"):
        started({"$count": "n"}, {"$count": "n"})


@pytest.mark.parametrize(
    ("stage", "said"),
    [
        ({"$group": {"n": {"$sum": 1}}}, '"_id"'),
        ({"$group": {"_id": 1, "n": {"$summ": 1}}}, r"\$sum\b"),
        ({"$group": {"_id": 1, "a.b": {"$sum": 1}}}, "cannot name a result"),
        ({"$group": {"_id": 1, "_collection": "a$b"}}, "cannot name a collection"),
        ({"$bucket": {"groupBy": "$a", "boundaries": [1]}}, "at least 2"),
        ({"$count": {}}, "name of the result"),
        ({"$deduplicate": {"collection": "c"}}, "required"),
        ({"$per": {"amount": 0, "as": "a"}}, "greater than"),
    ],
)
def test_a_wrong_stage_is_refused_at_load(tmp_path, stage, said):
    with pytest.raises(ValueError, match=said):
        written([stage], tmp_path, CHECKS)


def test_duplicates_stay_out_until_their_record_is_removed(db, started):
    stage = {"$deduplicate": {"expression": {"$concat": ["$a", "$b"]}, "collection": "seen", "cacheWindow": 5000}}
    one, two = {"a": "x", "b": "1"}, {"a": "x", "b": "2"}
    result = started(stage)([one, one, {"a": "x"}])
    assert (result.values, list(result.rejected)) == ([one], [2])
    commit = started(stage)
    assert commit([one, two]).values == [two]
    assert db.seen.delete_many({"_timestamp": {"$gt": 10**12, "$lte": time.time() * 1000}}).deleted_count == 2
    assert commit([one]).values == [one]


def test_what_per_holds_survives_a_restart_and_a_smaller_amount(started):
    numbers = [{"n": n} for n in range(8)]
    assert started({"$per": {"amount": 3, "as": "a.b"}})(numbers[:2]).values == []
    result = started({"$per": {"amount": 3, "as": "a.b"}})(numbers[2:])
    assert result.values == [{"a": {"b": numbers[:3]}}, {"a": {"b": numbers[3:6]}}]
    assert started({"$per": {"amount": 2, "as": "a.b"}})([]).values == [{"a": {"b": numbers[6:]}}]


def test_per_releases_a_short_array_once_after_its_timeout(started, monkeypatch):
    commit = started({"$per": {"amount": 50, "as": "lot", "timeout": 600_000}})
    assert commit([{"n": 1}]).values == []
    assert commit([]).entries == []
    later = time.time() + 601
    monkeypatch.setattr(time, "time", lambda: later)
    result = commit([])
    assert (result.values, result.keys, result.outcome.outputs[0].origin) == ([{"lot": [{"n": 1}]}], [b"k0"], -1)
    assert commit([]).values == []


def test_per_writes_only_the_messages_that_begin_to_wait(started):
    commit = started({"$per": {"amount": 500, "as": "lot"}})
    assert len(commit([{"n": n} for n in range(1400)]).entries) == 401
    assert len(commit([{}]).entries) == 2


def test_per_keeps_within_the_size_limits(started):
    result = started({"$per": {"amount": 99, "as": "lot"}})([{"t": "x" * 500_000}, *[{"t": "x" * 450_000}] * 20])
    assert (result.rejected[0].code, [len(each["lot"]) for each in result.values]) == ("state_too_large", [19])
