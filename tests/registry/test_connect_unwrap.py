import pytest

from mongezium.connect.plugin import Draft
from mongezium.connect.transforms.unwrap import read_unwrap

MODE = "delete.tombstone.handling.mode"


def read(properties, tombstone=True):
    draft = Draft({"tombstone": tombstone})
    read_unwrap("transforms.u.", properties, draft)
    return draft


@pytest.mark.parametrize(
    ("properties", "rewritten", "tombstone_if_on", "tombstone_if_off"),
    [
        ({}, False, True, True),
        ({MODE: "delete-to-tombstone"}, False, True, True),
        ({MODE: "drop", "drop.tombstones": "false"}, False, False, False),
        ({MODE: " Rewrite"}, True, False, False),
        ({MODE: "rewrite-with-tombstone"}, True, True, False),
        ({"drop.tombstones": "true"}, False, False, False),
        ({"drop.tombstones": "false"}, False, True, False),
        ({"delete.handling.mode": "none"}, False, True, True),
        ({"delete.handling.mode": "rewrite"}, True, False, False),
        ({"delete.handling.mode": "rewrite", "drop.tombstones": "false"}, True, True, False),
    ],
)
def test_each_delete_mode_keeps_its_meaning(properties, rewritten, tombstone_if_on, tombstone_if_off):
    for on_delete, expected in (True, tombstone_if_on), (False, tombstone_if_off):
        draft = read(properties, on_delete)
        assert not draft.findings
        unwrap = {"rewriteDeletes": True} if rewritten else {}
        assert draft.mapping == {"tombstone": expected, "debezium": {"unwrap": unwrap}}


def test_the_options_are_carried_over_and_idle_ones_accepted():
    flat = {"flatten.struct": "true", "flatten.struct.delimiter": ".", "array.encoding": "DOCUMENT"}
    draft = read({**flat, "add.fields": "op, source.ts_ms:at", "add.fields.prefix": "", "add.headers": ""})
    assert not draft.findings
    assert draft.mapping["debezium"]["unwrap"] == {
        "arrayEncoding": "document",
        "flatten": True,
        "delimiter": ".",
        "addFields": ["op", "source.ts_ms:at"],
        "addFieldsPrefix": "",
    }


@pytest.mark.parametrize(
    ("name", "text", "hint"),
    [
        ("flatten.struct", "perhaps", "true or false"),
        ("array.encoding", "documnet", "document"),
        (MODE, "rewrit", "rewrite"),
        ("add.fields", "op,source.lsn", "source.lsn"),
        ("add.fields", "op:a:b", "field:name"),
        ("add.fields", "op,db:op", "__op"),
    ],
)
def test_a_value_that_the_real_transform_cannot_use_is_refused_by_name(name, text, hint):
    [(place, message)] = read({name: text}).findings
    assert place == f"transforms.u.{name}"
    assert hint in message
