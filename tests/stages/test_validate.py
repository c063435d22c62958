import json

import pytest


@pytest.fixture
def errors(run):
    def found(validator, *messages):
        values = run([{"$validate": validator}], messages).values
        assert all(each.get("_error", False) == ("errors" in each) for each in values)
        return [[(error["location"], error.get("code")) for error in each.get("errors", [])] for each in values]

    return found


@pytest.mark.parametrize(
    "condition",
    [{"buyer.name": {"$exists": True}, "$code": "NEEDED"}, {"buyer.name": {"$exists": True, "$code": "NEEDED"}}],
)
def test_an_absent_field_is_reported_at_the_object_that_lacks_it(errors, condition):
    found = errors({"conditions": [condition]}, {"buyer": {"name": "Io"}}, {"buyer": {}}, {})
    assert found == [[], [("/buyer", "NEEDED")], [("/buyer", "NEEDED")]]


def test_a_field_is_optional_until_it_must_exist(errors):
    conditions = [{"age": {"$gte": 18}}, {"a/b": {"$regex": "/^x/"}, "$code": "X"}]
    assert errors({"conditions": conditions}, {}, {"age": 3, "a/b": "y"}) == [[], [("/age", None), ("/a~1b", "X")]]


def test_conditions_reach_into_objects_and_arrays(errors):
    line = {"conditions": [{"count": {"$gt": 0}}, {"tags": [{"conditions": [{"$type": "string"}]}]}]}
    conditions = [
        {"order": {"conditions": [{"lines": [line]}]}},
        {"when": {"paid": True}, "conditions": [{"$expr": {"$gt": ["$sum", 0]}, "$location": "sum"}]},
    ]
    bad = {"order": {"lines": [{"count": 1, "tags": ["a", 2]}, {"count": 0}]}, "paid": True, "sum": 0}
    good, found = errors({"conditions": conditions}, {"sum": 0}, bad)
    assert (good, [place for place, _ in found]) == ([], ["/order/lines/1/count", "/order/lines/0/tags/1", "/sum"])


def test_a_file_may_include_others_and_use_their_macros(errors, tmp_path):
    (tmp_path / "base.yaml").write_text("macros: {text: {$type: string}}\nconditions: [{id: {$exists: true}}]")
    (tmp_path / "town.json").write_text(json.dumps({"conditions": [{"zip": {"$type": "int"}}]}))
    main = {"include": ["base.yaml"], "conditions": [{"name": "_text_"}, {"town": {"ref": "town.json"}}]}
    (tmp_path / "main.json").write_text(json.dumps(main))
    found = errors("main.json", {"name": 1, "town": {"zip": "x"}})
    assert found == [[("/id", None), ("/name", None), ("/town/zip", None)]]


def test_a_message_on_which_a_condition_cannot_be_evaluated_is_rejected_alone(run):
    result = run([{"$validate": {"conditions": [{"$expr": {"$divide": [1, "$n"]}}]}}], [{"n": 0}, {"n": 1}])
    assert (list(result.rejected), result.values) == ([0], [{"n": 1}])


@pytest.mark.parametrize(
    ("validator", "words"),
    [
        ("absent.json", "Cannot be read"),
        ("circle.json", "includes itself"),
        ("resource:/a.json", "class path"),
        ({}, "nothing to check"),
        ({"conditions": [{"a": {"with": {}}}]}, "not supported"),
        ({"conditions": [{"a": {"conditions": []}, "b": 1}]}, "their own"),
        ({"conditions": [{"a": {"$nope": 1}}]}, "MongoDB refuses"),
    ],
)
def test_a_bad_validator_is_refused_before_any_message(opened, tmp_path, validator, words):
    (tmp_path / "circle.json").write_text('{"include": ["circle.json"]}')
    with pytest.raises(Exception, match=words):
        opened([{"$validate": validator}])
