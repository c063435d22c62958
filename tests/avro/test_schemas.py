import json
import ssl

import pytest

from mongezium.errors import Fault, TransientFault
from mongezium.sandbox.maven import java_prefix
from mongezium.sandbox.process import Port
from mongezium.sandbox.tls import self_signed

from .support import StandIn, made, store

SCHEMA = '"string"'


def fault_of(call, *arguments):
    with pytest.raises(Fault) as raised:
        call(*arguments)
    return raised.value.code, isinstance(raised.value, TransientFault)


@pytest.mark.parametrize(
    ("status", "expected"),
    [
        (503, ("schema_registry_unreachable", True)),
        (429, ("schema_registry_unreachable", True)),
        (409, ("schema_incompatible", False)),
        (422, ("schema_refused", False)),
        (403, ("schema_registry_denied", False)),
        (200, ("schema_registry_url", False)),
    ],
)
def test_only_an_outage_is_transient(registry, status, expected):
    registry.status = status
    assert fault_of(store(registry.url).register, "t-value", SCHEMA) == expected


def test_a_dead_server_is_an_outage_unless_the_next_url_answers(registry):
    port = Port()
    dead = f"http://127.0.0.1:{port.number}"
    assert fault_of(store(dead).describe) == ("schema_registry_unreachable", True)
    assert "answers" in store(f"{dead},{registry.url}").describe()
    port.close()


def test_a_wrong_path_is_not_taken_for_a_missing_schema(registry):
    assert store(registry.url).look_up("t-value", SCHEMA) is None
    assert fault_of(store(f"{registry.url}/wrong").look_up, "t-value", SCHEMA) == ("schema_registry_url", False)


def test_each_kind_of_login_is_sent_and_never_shown(registry):
    registry.authorization = "Basic bWU6czNjcjN0"
    assert fault_of(store(registry.url).describe) == ("schema_registry_denied", False)
    assert "answers" in store(registry.url, username="me", password="s3cr3t").describe()
    assert (
        store(registry.url.replace("//", "//me:s3cr3t@")).describe().endswith(f"{registry.url} answers. Subjects: 0.")
    )
    registry.authorization = "Bearer t0ken"
    assert "answers" in store(registry.url, token="t0ken").describe()
    assert "answers" in store(registry.url, token="t0ken", logicalCluster="a", identityPool="b").describe()


@pytest.mark.server
def test_tls_checks_the_server_and_presents_the_client(tmp_path):
    certificate, both = map(str, self_signed(java_prefix(), tmp_path))
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate)
    context.load_cert_chain(both)
    context.verify_mode = ssl.CERT_REQUIRED
    with StandIn(context) as server:
        assert "answers" in store(server.url, caFile=certificate, certificateFile=both).describe()
        assert fault_of(store(server.url, certificateFile=both).describe) == ("schema_registry_tls", False)
        assert fault_of(store(server.url, certificateFile=certificate).describe) == ("schema_registry_tls", False)


def test_without_auto_register_the_schema_must_be_there(registry):
    format_ = made(registry.url, prepared=False, avro={"autoRegister": False})
    assert fault_of(format_.prepare) == ("schema_unregistered", False)
    assert registry.subjects == {}
    store(registry.url).register("t-value", json.dumps(format_.subjects()["t-value"], separators=(",", ":")))
    format_.prepare()
