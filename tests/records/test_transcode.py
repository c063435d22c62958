import os
import subprocess
import sys

import bson
import pytest
from bson import Int64, Timestamp

from mongezium.codec import rawbson
from mongezium.codec.style import Style

from .values import cell, date, string


def test_split_gives_the_documents_of_a_reply_untouched(encoder):
    batch = [{"a": 1}, {}, {"b": [2]}]
    reply = bson.encode({"cursor": {"nextBatch": batch, "empty": [], "numbers": [1]}, "ok": 1})
    assert encoder.split(reply, ("cursor", "nextBatch")) == [bson.encode(item) for item in batch]
    assert encoder.split(reply, ("cursor", "empty")) == []
    for path in [("cursor", "firstBatch"), ("cursor",), ("cursor", "numbers"), ("ok", "x"), ()]:
        with pytest.raises(ValueError, match="array"):
            encoder.split(reply, path)


def test_each_style_reads_its_own_types_and_gives_none_for_the_rest(encoder):
    for value, style, expected in [
        ("é", Style.TEXT, "é"),
        (1, Style.TEXT, None),
        (-1, Style.INT, -1),
        (Int64(-(2**63)), Style.INT, -(2**63)),
        (True, Style.INT, 1),
        (Timestamp(2**32 - 1, 7), Style.INT, (2**32 - 1 << 32) + 7),
        (1.0, Style.INT, None),
        (None, Style.TYPE, 10),
        (None, Style.RAW, b"\x0a"),
        (1, Style.RAW, b"\x10\x01\0\0\0"),
        (None, Style.RELAXED, None),
        ({"a": 1}, Style.KEY, None),
        ("a", Style.DOCUMENT_KEY, None),
    ]:
        assert cell(encoder, rawbson.raw(value), style) == expected, (value, style)
    assert cell(encoder, date(-5), Style.INT) == -5


def test_a_path_is_a_list_of_literal_names(encoder):
    paths = [("a.b",), ("a", "b"), ("a", "b", "c"), ("z",), ("list", "0")]
    document = bson.encode({"a.b": 1, "a": {"b": 2}, "list": [3]})
    assert encoder.extract([document], [(path, Style.INT) for path in paths]) == [(1, 2, None, None, None)]


def test_repeated_text_is_one_object(native):
    rows = native.extract([bson.encode({"op": op}) for op in ("insert", "insert", "delete")], [(("op",), 0)])
    assert rows == [("insert",), ("insert",), ("delete",)]
    assert rows[0][0] is rows[1][0]


def test_malformed_bson_is_a_value_error(encoder):
    whole = bson.encode({"a": {"b": "text"}})
    values = [b"\x08\x02", b"\x14", b"\x02\0\0\0\0", b"\x02\xff\xff\xff\xffa\0", b"\x03\x04\0\0\0", b"\x0ba"]
    documents = [rawbson.document({"v": value}) for value in values]
    for document in [*documents, whole + b"\0", *(whole[:end] for end in range(len(whole)))]:
        with pytest.raises(ValueError, match="malformed BSON"):
            encoder.extract([document], [((), Style.RELAXED)])


def test_a_document_taken_apart_goes_back_together_whatever_its_bytes():
    document = rawbson.join([(b"z", string(b"\xff")), (b"\xfe", rawbson.array([date(2**63 - 1)]))])
    assert rawbson.document(rawbson.elements(document)) == document
    assert rawbson.array([rawbson.raw(1), rawbson.raw("a")]) == rawbson.raw([1, "a"])


@pytest.mark.parametrize(
    ("wanted", "built", "outcome"),
    [
        ("", True, "using native"),
        ("python", True, "using python"),
        ("", False, "using python"),
        ("native", False, "Install Rust"),
        ("rust", True, "names no encoder"),
    ],
)
def test_the_environment_chooses_the_encoder(request, wanted, built, outcome):
    if outcome == "using native":
        request.getfixturevalue("native")
    hide = "" if built else "import sys; sys.modules['mongezium.codec._native'] = None\n"
    script = hide + "from mongezium.codec.transcode import ENCODER; print('using', ENCODER)"
    environment = {**os.environ, "MONGEZIUM_ENCODER": wanted}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert outcome in (done.stdout + done.stderr).splitlines()[-1]
