"""A write that was given up does not land after a newer one. The servers are mocks on loopback."""

import hashlib
import json
import os
import threading
from types import SimpleNamespace

import pytest

from tests.support.waiting import wait_until
from tests.support.web import web_server


@pytest.fixture
def store(monkeypatch):
    """One object, with S3's conditions. The first write of `late` is on its way until `arrive` is set."""
    store = SimpleNamespace(body=None, late=None, arrive=threading.Event(), arrived=threading.Event(), lacks=None)

    def tag():
        return store.body and f'"{hashlib.sha256(store.body).hexdigest()}"'

    def refusal(status, code):
        return status, {}, f"<Error><Code>{code}</Code></Error>".encode()

    def write(request):
        wanted, absent = request.headers["If-Match"], request.headers["If-None-Match"]
        if (wanted or absent) and store.lacks == "conditions":
            return refusal(501, "NotImplemented")
        if (absent and store.body) or (wanted and wanted != tag()):
            return refusal(412, "PreconditionFailed") if store.body else refusal(404, "NoSuchKey")
        store.body = request.body
        return 200, {"ETag": tag()}, b""

    def reply(request):
        if request.method == "HEAD":
            return (403 if store.lacks == "reads" else 200 if store.body else 404), {"ETag": tag() or ""}, b""
        fits = not (request.headers["If-None-Match"] and (store.body or store.lacks == "conditions"))
        if fits and json.loads(request.body)["n"] == store.late:
            store.late = None
            store.arrive.wait()
            answer = write(request)
            store.arrived.set()
            return answer
        return write(request)

    def complete(status, headers, body):
        return status, headers | {"Content-Length": str(len(body)), "Connection": "close"}, body

    with web_server() as server:
        # The SDK waits for `100 Continue`.
        monkeypatch.setattr(server.RequestHandlerClass, "protocol_version", "HTTP/1.1")
        monkeypatch.setattr(server.RequestHandlerClass, "do_HEAD", server.RequestHandlerClass.answer, raising=False)
        for name in [name for name in os.environ if name.startswith("AWS_") or name.lower().endswith("_proxy")]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
            monkeypatch.setenv(name, "dummy")
        for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
            monkeypatch.setenv(name, os.devnull)
        server.reply, store.url = lambda request: complete(*reply(request)), server.url
        yield store
        store.arrive.set()


def stages(store, kind, **limits):
    options = {"bucket": "bucket", "key": "k"} if kind == "$s3Out" else {"url": store.url, "method": "PUT"}
    return [
        {
            kind: options
            | ({"body": "$$ROOT"} if kind == "$http" else {})
            | {"timeoutSeconds": 1, "retries": 20}
            | limits
        }
    ]


@pytest.mark.parametrize(("kind", "lacks"), [("$s3Out", "conditions"), ("$s3Out", "reads"), ("$http", None)])
def test_a_newer_write_waits_for_one_that_timed_out_even_after_the_mapping_restarts(run, store, kind, lacks):
    store.lacks, store.late, store.body = lacks, 1, b"{}"
    assert not run(stages(store, kind), [{"n": 1}]).rejected

    def waiting(fault):
        if fault and fault.code == "call_unsettled":
            store.arrive.set()

    assert not run(stages(store, kind), [{"n": 2}], waiting=waiting).rejected
    store.arrive.set()
    wait_until(store.arrived.is_set)
    assert json.loads(store.body) == {"n": 2}


@pytest.mark.parametrize("before", [None, b"{}"])
def test_a_late_s3_write_does_not_replace_what_another_worker_has_written_since(run, store, before):
    store.late, store.body = 1, before
    # The first attempt also has to load the SDK.
    assert run(stages(store, "$s3Out", retries=0, timeoutSeconds=8), [{"n": 1}]).rejected[0].code == "call_timed_out"
    wait_until(lambda: store.late is None)
    store.body = b'{"n": 2}'
    store.arrive.set()
    wait_until(store.arrived.is_set)
    assert json.loads(store.body) == {"n": 2}


def test_an_object_is_replaced_whoever_changed_or_deleted_it_meanwhile(opened, store):
    write = opened(stages(store, "$s3Out", timeoutSeconds=30))
    for number, meanwhile in enumerate([b"{}", b"[]", None, b"{}"]):
        store.body = meanwhile
        assert not write([{"n": number}]).rejected
        assert json.loads(store.body) == {"n": number}
