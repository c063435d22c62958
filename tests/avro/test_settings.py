import re
import subprocess
import sys

import pytest
from pydantic import ValidationError

from mongezium.connect.avro import read_avro_converter
from mongezium.connect.plugin import Draft
from mongezium.errors.redaction import redact
from mongezium.registry import avro
from mongezium.registry.avro import SchemaRegistry

from .support import mapping, record

URL = "https://127.0.0.1:8081"


def typed(*fields, **options):
    return {"avro": {"schema": {"type": "record", "name": "A", "fields": list(fields)}}, **options}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (typed(format="change_stream"), "changeStream.valueSchema"),
        ({"format": "full_document"}, "needs `avro.schema`"),
        (typed(format="debezium", debezium={"unwrap": {}}), "follows from its transforms"),
        ({"format": "debezium", "debezium": {"valueSchema": True}}, "wrapper"),
        (typed(format="debezium"), "JSON strings"),
        ({"avro": {"schema": {"type": "string"}}}, "Expected a record"),
        ({"avro": {"schema": "order.avsc"}}, "the Avro schema itself"),
        ({"avro": {"schema": record("my-order")}}, "Use 'my_order'"),
        (typed({"name": "a", "type": "nope"}), "not a valid Avro schema"),
        (typed("a"), "not a valid Avro schema"),
        (typed({"name": "a b", "type": "int"}), "mongezium.name"),
        (typed({"name": "a", "type": ["int", "int"]}), "one type twice"),
        (typed({"name": "a", "type": "int"}, {"name": "a", "type": "int"}), "twice"),
        (typed({"name": "a", "type": "int", "default": "x"}), "efault"),
        (typed({"name": "__mongodb_cdc_is_deleted", "type": "int"}, format="full_document"), "adds the field"),
        (typed({"name": "a", "type": ["null", "A"]}, format="full_document"), "cannot hold itself"),
    ],
)
def test_a_mapping_that_could_not_be_written_is_refused_at_once(options, message):
    with pytest.raises(ValidationError, match=re.escape(message)):
        mapping(encoding="avro", **options)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"url": "localhost:8081"}, "Expected http"),
        ({"username": "a"}, 'needs "password"'),
        ({"username": "a", "password": "b", "token": "c"}, "two logins"),
        ({"token": "a\nb"}, "HTTP header"),
        ({"caFile": "absent.pem"}, "There is no file"),
    ],
)
def test_unusable_registry_settings_are_refused(given, message):
    with pytest.raises(ValidationError, match=message):
        SchemaRegistry.model_validate({"url": URL} | given)


def test_the_registry_s_secrets_are_redacted_and_their_files_watched(tmp_path):
    (tmp_path / "token").write_text("t0ken-of-ours\n")
    settings = SchemaRegistry.model_validate({"url": URL, "token": {"type": "file", "path": str(tmp_path / "token")}})
    SchemaRegistry.model_validate({"url": URL, "username": "a", "password": "pa55-of-ours"})
    assert redact("t0ken-of-ours pa55-of-ours") == "*** ***"
    assert "t0ken" not in repr(settings) + settings.model_dump_json()
    assert settings.secret_files() == [tmp_path / "token"]


def test_without_the_extra_the_error_names_the_pip_command(monkeypatch):
    monkeypatch.setattr(avro, "find_spec", lambda name: None)
    with pytest.raises(ValidationError, match=re.escape("pip install 'mongezium[avro]'")):
        mapping(encoding="avro")


def test_a_worker_without_avro_imports_none_of_it():
    script = (
        "import sys, mongezium.cli, mongezium.worker.worker;"
        "print([each for each in sys.modules if 'fastavro' in each or 'kafka.schema_registry' in each])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True, timeout=60) == "[]\n"


def test_avro_converter_s_properties_become_the_registry_s(tmp_path, monkeypatch):
    monkeypatch.setenv("MONGEZIUM_ALLOW_FILES", str(tmp_path))
    draft, trusted = Draft(), str(tmp_path / "ca.pem")
    properties = {
        "schema.registry.url": URL,
        "basic.auth.credentials.source": "USER_INFO",
        "basic.auth.user.info": "me:a:b",
        "schema.registry.ssl.truststore.location": trusted,
        "schema.registry.ssl.truststore.type": "PEM",
        "auto.register.schemas": "false",
    }
    for role in ("key", "value"):
        read_avro_converter(role, properties, draft)
    assert draft.findings == []
    assert draft.schema_registry == {"url": URL, "username": "me", "password": "a:b", "caFile": trusted}
    assert draft.mapping == {"encoding": "avro", "avro": {"key": True, "autoRegister": False}}


def test_what_avro_converter_would_do_otherwise_is_refused_by_name(tmp_path, monkeypatch):
    monkeypatch.delenv("MONGEZIUM_ALLOW_FILES", raising=False)
    refused = {
        "use.latest.version": "true",
        "value.subject.name.strategy": "io.confluent.kafka.serializers.subject.RecordNameStrategy",
        "schema.registry.ssl.keystore.location": str(tmp_path / "keys.jks"),
        "schema.registry.ssl.truststore.location": str(tmp_path / "ca.pem"),
        "surprise": "1",
    }
    draft = Draft()
    read_avro_converter("value", refused | {"schema.registry.url": URL, "ssl.truststore.type": "PEM"}, draft)
    assert [name for name, _ in draft.findings + draft.warnings] == [f"value.converter.{name}" for name in refused]
    assert [name for name, _ in draft.warnings] == ["value.converter.surprise"]
    assert "MONGEZIUM_ALLOW_FILES" in draft.findings[3][1]
