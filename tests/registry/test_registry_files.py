import json
from datetime import UTC, datetime
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mongezium.cli.schema import schema
from mongezium.registry import RegistryError, default_path
from mongezium.registry.text.document import Document
from mongezium.registry.text.json_text import read_json
from mongezium.worker.loading import load, parse

ROOT = Path(__file__).parents[2]
PLAIN = {"collectionMappings": [{"namespace": "a.b", "topic": "t", "snapshot": "when_needed", "tombstone": True}]}
LOOSE_JSON = """// mappings
{"collections": [ /* one */
  {"namespace": "a.b", "topic": "t", "snapshot": "WHEN_NEEDED", "tombstone": "true", "images": null,},
],}
"""
LOOSE_YAML = """---
collections:
  - <<: {snapshot: when-needed, topic: other}  # shared
    namespace: a.b
    topic: t
    tombstone: yes
---
"""
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("text", "name"), [(LOOSE_JSON, "r.json"), (LOOSE_YAML, "r.yml"), (LOOSE_JSON, "r"), (LOOSE_YAML, "r")]
)
def test_a_file_means_the_same_however_it_was_typed_and_saved(loaded, text, name, encoding):
    assert loaded(text.replace("\n", "\r\n").encode(encoding), name) == parse(PLAIN, "plain")


@pytest.mark.parametrize("word", ["no", "on", "2024-01-31", "0123", "0o17", "1.10", "1e3", "12:30", "1_000"])
def test_yaml_text_is_kept_as_written(loaded, word):
    registry = loaded(f"name: n\nstream:\n  producer:\n    sasl.password: {word}\n", "r.yaml")
    assert registry.producer_properties()["sasl.password"] == word


def test_an_unquoted_yaml_time_is_a_start_time(loaded):
    registry = loaded("collections:\n- {namespace: a.b, topic: t, startAt: 2026-01-31T10:00:00+01:00}", "r.yaml")
    assert registry.mappings[0].start_at == datetime(2026, 1, 31, 9, tzinfo=UTC)


def test_every_problem_is_reported_at_once_with_its_place(loaded):
    text = """{"collections": [
  {"namespace": "a.b", "topic": "t", "snapshot": "when_neded"},
  {"namespace": "a.b", "topic": "t", "tombstones": true},
  {"namespace": "a.c", "topic": "u", "topic": "v", "connection": "x"}],
 "persistence": {"url": {"type": "env", "key": "NOT_SET_ANYWHERE"}}}"""
    with pytest.raises(RegistryError) as refusal:
        loaded(text)
    assert [(each.line, each.column, each.place) for each in refusal.value.problems] == [
        (2, 38, "collections[0].snapshot"),
        (3, 3, "collections[1]"),
        (3, 38, "collections[1].tombstones"),
        (4, 38, "collections[2].topic"),
        (4, 52, "collections[2].connection"),
        (5, 18, "persistence.url"),
    ]
    for words in (
        "registry.json:2:38",
        '"when_needed"?',
        '"tombstone"?',
        "Duplicate mapping",
        "Duplicate key",
    ):
        assert words in str(refusal.value)


UNREADABLE = {
    "empty": ("r.json", " \n", "empty"),
    "list": ("r.json", "[]", "is an object"),
    "cut short": ("r.json", '{"name": "n"', "the file ends"),
    "no comma": ("r.json", '{"name": "n"\n"a": 1}', ":2:1: Not valid JSON: expected a comma"),
    "escape": ("r.json", r'{"name": "a\.b"}', "backslash"),
    "half a character": ("r.json", r'{"name": "\ud800", "\ud800": 1}', "invisible character"),
    "terminal code": ("r.json", r'{"name": "n", "\u001b[2J": 1}', r"\x1b[2J"),
    "latin-1": ("r.json", b'{\n"name": "\xe9"}', "Line 2 is not UTF-8"),
    "large": ("r.json", " " * 2**20 + "{}", "1 MiB"),
    "deep json": ("r.json", "[" * 50_000, "32 levels"),
    "deep yaml": ("r.yaml", "- " * 50_000, "32 levels"),
    "alias bomb": ("r.yaml", BOMB, "100,000 values"),
    "alias loop": ("r.yaml", "a: &a [*a]", "names no anchor"),
    "tag": ("r.yaml", "name: !env NAME", "tags are not read"),
    "tab": ("r.yaml", "a:\n\tb: 1", ":2:1: Not valid YAML"),
    "no-break space": ("r.yaml", "name:\xa0a\ndelivery: b", "Line 1 has a no-break space"),
    "two documents": ("r.yaml", "name: a\n---\nname: b", "second YAML document"),
    "duplicate": ("r.yaml", "name: a\nname: b", ":2:1: name: Duplicate key: it is also on line 1"),
    "bare template": ("r.yaml", "name: {db}.{collection}", "single quotes"),
}


@pytest.mark.parametrize("case", UNREADABLE)
def test_an_unreadable_file_is_refused_with_the_cause(loaded, case):
    name, content, words = UNREADABLE[case]
    with pytest.raises(RegistryError) as refusal:
        loaded(content, name)
    assert words in str(refusal.value)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    st.recursive(
        st.none() | st.booleans() | st.integers(-(2**53), 2**53) | st.floats(-1e300, 1e300) | st.text(),
        lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
        max_leaves=10,
    ),
    st.booleans(),
)
def test_standard_json_reads_as_the_standard_parser_reads_it(value, ascii_only):
    assert read_json(Document("any", json.dumps(value, ensure_ascii=ascii_only))) == value


def test_the_default_file_follows_the_configuration_folder(monkeypatch, tmp_path):
    assert default_path() == Path("collection_mappings.json")
    monkeypatch.setenv("CONFIGURATION_FOLDER", str(tmp_path))
    with pytest.raises(RegistryError, match=r"config\.json: Cannot be read"):
        load(None)
    (tmp_path / "config.json").write_text('{"name": "found"}')
    assert load(None).name == "found"


def test_the_example_loads():
    assert load(ROOT / "collection_mappings.example.json").mappings[0].topic == "shop.orders"


def test_the_published_schema_is_current(capsys):
    schema()
    published = (ROOT / "docs/registry.schema.json").read_text()
    assert json.loads(capsys.readouterr().out) == json.loads(published), (
        "Run: mongezium schema > docs/registry.schema.json"
    )
