import pytest

LARGE = 2**53 + 1


def test_a_script_gives_any_number_of_messages_and_a_new_id_becomes_the_key(run, tmp_path):
    (tmp_path / "split.jq").write_text("# One for each line.\n.lines[] # The end")
    result = run(
        [{"$jq": "split.jq"}], [{"_id": "a", "lines": [{"_id": "a"}, {"_id": "b"}, {"t": "é\t\n"}]}, {"lines": []}]
    )
    assert (result.values, result.keys) == ([{"_id": "a"}, {"_id": "b"}, {"t": "é\t\n"}], [b"k0", b"b", b"k0"])


def test_large_integers_and_typed_values_pass_unchanged(run):
    message = {"n": LARGE, "m": -LARGE, "x": 1e300, "at": {"$oid": "0" * 24}, "small": 2}
    [value] = run([{"$jq": ".small += 1 | .text = (.n | tostring) | .half = .x / 2"}], [message]).values
    assert value == message | {"small": 3, "text": str(LARGE), "half": 5e299}


@pytest.mark.parametrize("script", [".n += 2", "{r: (.n % 10)}", "{r: (.n | floor)}", "{r: (.small * 3000000001)}"])
def test_a_calculation_that_would_round_an_integer_is_rejected(run, script):
    assert "rounded" in run([{"$jq": script}], [{"n": LARGE, "small": 3000000001}]).rejected[0].cause


def test_a_script_sees_no_environment(run, monkeypatch):
    monkeypatch.setenv("SOME_TOKEN", "x")
    assert run([{"$jq": "{a: env, b: $ENV}"}], [{}]).values == [{"a": {}, "b": {}}]


@pytest.mark.parametrize("script", [".word + 1", "error(.word)", ".word"])
def test_a_failure_quotes_no_value(run, script):
    assert "hush" not in str(run([{"$jq": script}], [{"word": "hush"}]).rejected[0])


def test_a_script_that_never_ends_costs_only_its_message(run):
    stage = {"$jq": {"script": "until(.done; .)", "timeoutSeconds": 0.2}}
    result = run([stage], [{"done": False}, {"done": True}])
    assert "did not end" in result.rejected[0].cause
    assert result.values == [{"done": True}]


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("halt", "cannot use `halt`"),
        ("halt_error(1)", "cannot use `halt_error`"),
        ("{a: input}", "cannot use `input`"),
        ('"a" | modulemeta', "cannot use `modulemeta`"),
        ('import "a" as $a; .', "cannot read modules"),
        (".a) | (.b", "does not compile"),
        ("absent.jq", "Cannot be read"),
        ("", "Give a script"),
    ],
)
def test_a_bad_script_is_refused_at_load(opened, script, words):
    with pytest.raises(ValueError, match=words):
        opened([{"$jq": script}])
