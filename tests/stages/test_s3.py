"""The S3 stages, against moto on loopback."""

import email
import json
import os
import secrets

import boto3
import pytest
from moto.server import ThreadedMotoServer
from ruamel.yaml import YAML

from mongezium.errors import Fault
from tests.support.web import json_reply, web_server


@pytest.fixture(scope="module")
def s3():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_") or name.lower().endswith("_proxy")]:
            patch.delenv(name)
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.get_host_and_port()[1]}")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
            patch.setenv(name, "dummy")
        for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
            patch.setenv(name, os.devnull)
        yield boto3.Session().client("s3")
    server.stop()


@pytest.fixture
def bucket(s3):
    s3.create_bucket(Bucket=(name := f"b{secrets.token_hex(5)}"))
    return name


def test_each_message_becomes_an_object_and_goes_on(run, s3, bucket):
    stages = [{"$set": {"seen": True}}, {"$s3Out": {"$bucket": bucket, "$key": {"$concat": ["$dir", "$name"]}}}]
    result = run(stages, [{"dir": "a/", "name": "é 1"}, {"dir": "a/"}, {"dir": "b/", "name": "2"}])
    stored = [json.load(s3.get_object(Bucket=bucket, Key=key)["Body"]) for key in ("a/é 1", "b/2")]
    assert (
        stored
        == result.values
        == [{"dir": "a/", "name": "é 1", "seen": True}, {"dir": "b/", "name": "2", "seen": True}]
    )
    assert list(result.rejected) == [1]


def test_each_line_of_a_file_becomes_a_message(run, s3, bucket):
    s3.put_object(Bucket=bucket, Key="x.csv", Body='\ufeffsku\tn\r\n007\t-3\r\n\r\n"a\tb\nc"\t1.5\r\n'.encode())
    stages = [
        {"$match": {"s3.object.key": {"$regex": "/csv$/"}}},
        {"$s3Csv": {"bucket": "$s3.bucket.name", "key": "$s3.object.key"}},
    ]
    result = run(stages, [{"s3": {"bucket": {"name": bucket}, "object": {"key": key}}} for key in ("x.png", "x.csv")])
    assert result.values == [{"sku": "007", "n": -3}, {"sku": "a\tb\nc", "n": 1.5}]
    assert (result.keys, result.rejected) == ([b"k1", b"k1"], {})


def test_a_file_that_cannot_be_used_gives_no_row_and_is_not_quoted(run, s3, bucket):
    files = {
        "line 3 has 1 fields": b"a,b\n1,2\nprivate",
        "repeats a name": b"private,private\n1,2",
        "not UTF-8": b"a\n\xff",
        "at line 2": b'a\n"private',
        "larger than 100 bytes": b"a\n" * 51,
    }
    for n, content in enumerate(files.values()):
        s3.put_object(Bucket=bucket, Key=f"private{n}", Body=content)
    messages = [{"b": bucket, "k": f"private{n}"} for n in range(6)] + [{"b": "private name", "k": "k"}]
    result = run([{"$s3Csv": {"bucket": "$b", "key": "$k", "separator": ",", "maxBytes": 100}}], messages)
    assert result.values == []
    for reason, fault in zip([*files, "NoSuchKey", "not a valid name"], result.rejected.values(), strict=True):
        assert reason in fault.cause
        assert "private" not in str(fault)


def test_attachments_are_posted_in_order_with_their_own_headers(run, s3, bucket):
    s3.put_object(Bucket=bucket, Key="scan", Body=b"\x00\xff--", ContentType="image/png")
    s3.put_object(Bucket=bucket, Key="note", Body=b"hello")
    scan = {"bucket": bucket, "key": "scan", "x-page": 1, "content-length": 99, "Content-Transfer-Encoding": "base64"}
    note = {"bucket": bucket, "key": "note", "content-type": "text/plain"}
    messages = [{"files": files} for files in ([scan, note], [note | {"x": "a\r\n\r\nb"}], [note] * 9, [], [note])]
    with web_server() as web:
        web.reply = lambda _: json_reply("full", 200 if len(web.requests) == 1 else 507)
        result = run([{"$s3Attachments": {"url": web.url, "attachments": "$files", "maxBytes": 600}}], messages)
    request, _ = web.requests
    sent = email.message_from_bytes(f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode() + request.body)
    assert (request.method, sent.get_content_type()) == ("POST", "multipart/mixed")
    assert [
        (part["Content-Type"], part.get_all("Content-Length"), part["x-page"], part.get_payload(decode=True))
        for part in sent.get_payload()
    ] == [("image/png", ["4"], "1", b"\x00\xff--"), ("text/plain", ["5"], None, b"hello")]
    assert result.values == [messages[0], messages[4] | {"httpError": {"statusCode": 507, "body": "full"}}]
    assert list(result.rejected) == [1, 2, 3]


def test_an_outage_of_s3_is_waited_out(run, s3, monkeypatch):
    replies = iter([None, (503, {}, b"<Error><Code>SlowDown</Code></Error>"), (200, {}, b"a\n1")])
    shown = []
    with web_server() as web:
        web.reply = lambda _: next(replies)
        monkeypatch.setenv("AWS_ENDPOINT_URL", web.url)
        assert run([{"$s3Csv": {"bucket": "shop", "key": "k"}}], [{}], waiting=shown.append).values == [{"a": 1}]
    assert {fault.code for fault in shown if fault} == {"s3_unreachable", "s3_unavailable"}


def test_wrong_aws_settings_are_named(run, bucket, monkeypatch):
    stages = [{"$s3Out": {"bucket": bucket, "key": "k", "retries": 0}}]
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    with pytest.raises(Fault, match="AWS settings cannot be used"):
        run(stages, [{}])
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    assert run(stages, [{}]).rejected[0].code == "s3_login"


@pytest.mark.parametrize("case", ["s3csv", "s3out"])
def test_the_cases_of_json_streams_pass(third_party, run, s3, case):
    contents = "application.yaml", "test/topics/from/*/*.json", "test/topics/to/*/*.json"
    folder = third_party(f"json-streams/{case}", *contents)
    inputs, outputs = (
        [json.loads(file.read_text()) for file in sorted(folder.glob(f"test/topics/{way}/*/*.json"))]
        for way in ("from", "to")
    )
    stages = YAML(typ="safe").load(folder / "application.yaml")["parts"][0]["pipeline"]
    address = stages[0].get("$s3Out", inputs[0])
    place = {"Bucket": address["bucket"], "Key": address["key"]}
    s3.create_bucket(Bucket=address["bucket"])
    if case == "s3csv":
        # The case does not come with its file.
        lines = [outputs[0], *(each.values() for each in outputs)]
        s3.put_object(**place, Body="\n".join("\t".join(map(str, line)) for line in lines).encode())
    assert run(stages, inputs).values == outputs
    if case == "s3out":
        assert [json.load(s3.get_object(**place)["Body"])] == outputs
