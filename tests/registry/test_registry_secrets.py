import base64
import json

import pytest

from mongezium.errors.redaction import redact
from mongezium.registry import RegistryError
from mongezium.worker.loading import parse


def with_password(secret):
    return {"name": "n", "stream": {"producer": {"sasl.password": secret}}}


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (b"k9=Zq w\r\n", {}),
        (base64.encodebytes(b"k9=Zq w\n"), {"encoding": "base64"}),
        (b'\xef\xbb\xbfA=1\n# B=2\nexport B = "k9=Zq w"\n', {"key": "B"}),
    ],
)
def test_a_secret_file_is_read_beside_the_registry(loaded, tmp_path, content, options):
    (tmp_path / "secret").write_bytes(content)
    registry = loaded(with_password({"type": "file", "path": "secret", **options}))
    assert registry.producer_properties()["sasl.password"] == "k9=Zq w"
    assert registry.secret_files() == (tmp_path / "secret",)


def test_a_rotated_secret_makes_a_different_registry(monkeypatch):
    settings = with_password({"type": "env", "key": "PASSWORD"})
    monkeypatch.setenv("PASSWORD", "first-one")
    before = parse(settings, "test")
    assert parse(settings, "test") == before
    monkeypatch.setenv("PASSWORD", "second-one")
    assert parse(settings, "test") != before
    assert redact("first-one, second-one") == "***, ***"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"path": "absent"}, "Cannot be read"),
        ({"key": "B"}, 'no entry "B"'),
        ({"encoding": "base64"}, "not base64"),
    ],
)
def test_an_unresolvable_secret_is_a_problem_that_shows_no_content(loaded, tmp_path, options, words):
    (tmp_path / "secret").write_text("A=Zq81!")
    with pytest.raises(RegistryError, match=words) as refusal:
        loaded(with_password({"type": "file", "path": "secret", **options}))
    assert "Zq81" not in str(refusal.value)


def test_a_registry_shows_no_secret_when_printed_or_dumped():
    mongo = {"type": "mongodb", "config": {"url": "mongodb://u:Zq81xx@localhost"}}
    registry = parse(with_password("Zq81yy") | {"connections": {"m": mongo}}, "test")
    shown = f"{registry!r} {registry.model_dump_json()} {registry.mongo('m')!r} {registry.mongo('m').model_dump()}"
    assert "Zq81" not in shown


@pytest.mark.parametrize("password", ["Zq81@Xw77", "Zq81/Xw77", "12/Xw77", "Zq81?Xw77", "12?Xw77=1", "Zq81%Xw77"])
def test_a_malformed_urls_password_is_neither_reported_nor_logged(password):
    with pytest.raises(RegistryError) as refusal:
        parse({"name": "n", "persistence": {"url": f"mongodb://u:{password}@localhost/db"}}, "test")
    assert not leaked(str(refusal.value))
    assert redact(f"refused {password}.") == "refused ***."


def leaked(text):
    return [piece for piece in ("zq81", "xw77") if piece in text.lower()]


def test_a_secret_is_hidden_in_each_form_that_it_is_written_in():
    url = "mongodb://u:Zq81%22Xw77@localhost/?tlsCertificateKeyFilePassword=Xw77key"
    parse(with_password("Zq81\\é") | {"persistence": {"url": url}}, "test")
    values = ["Zq81%22Xw77", 'Zq81"Xw77', "Xw77key", "Zq81\\é"]
    assert not leaked(redact(f"{' '.join(values)} {json.dumps(values)} {values!r}"))


def test_a_password_that_is_a_common_word_is_hidden_only_where_it_is_one():
    parse(with_password("shop"), "test")
    assert redact("shop.orders in database shop") == "shop.orders in database shop"
    assert redact("{'sasl.password': 'shop'} me:shop@host") == "{'sasl.password': '***'} me:***@host"


def test_any_urls_password_is_hidden():
    assert redact("at https://me:a@b/c@host/x and http://host:80/y") == "at https://me:***@host/x and http://host:80/y"
