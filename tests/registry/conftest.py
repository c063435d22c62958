import json

import pytest

from mongezium.errors import redaction
from mongezium.worker.loading import load


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch):
    monkeypatch.setenv("MONGODB_URI", "mongodb://localhost:27017")
    monkeypatch.setenv("KAFKA_BOOTSTRAP_SERVERS", "localhost:9092")
    monkeypatch.delenv("MONGEZIUM_NAME", raising=False)
    monkeypatch.delenv("CONFIGURATION_FOLDER", raising=False)
    monkeypatch.setattr(redaction, "_secrets", set())
    monkeypatch.setattr(redaction, "_patterns", ())


@pytest.fixture
def loaded(tmp_path):
    """Save settings, text or bytes to a file and load it."""

    def save_and_load(content, name="registry.json"):
        content = json.dumps(content, indent=1) if isinstance(content, dict) else content
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return load(tmp_path / name)

    return save_and_load
