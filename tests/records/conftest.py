import importlib
import shutil

import pytest

from mongezium.codec import reference
from mongezium.records import keys
from mongezium.records.formats import envelope


@pytest.fixture(scope="session")
def native():
    try:
        return importlib.import_module("mongezium.codec._native")
    except ImportError as error:
        if shutil.which("cargo"):
            pytest.fail(f"cargo is installed, but the native encoder is not built: {error}")
        pytest.skip("there is no Rust toolchain to build the native encoder with")


@pytest.fixture(params=["python", "native"])
def encoder(request, monkeypatch):
    """Each encoder in turn, which the formats use too."""
    module = reference if request.param == "python" else request.getfixturevalue("native")
    monkeypatch.setattr(envelope, "extract", module.extract)
    monkeypatch.setattr(envelope, "ENCODER", request.param)
    monkeypatch.setattr(keys, "extract", module.extract)
    return module
