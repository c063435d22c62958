import importlib
import shutil

import pytest

from mongezium.formats import envelope, keys, reference


@pytest.fixture(scope="session")
def native():
    try:
        return importlib.import_module("mongezium.formats._native")
    except ImportError as error:
        if shutil.which("cargo"):
            pytest.fail(f"cargo is installed, but the native encoder is not built: {error}")
        pytest.skip("there is no Rust toolchain to build the native encoder with")


@pytest.fixture(params=["python", "native"])
def encoder(request, monkeypatch):
    """Each encoder in turn, which the formats use too."""
    module = reference if request.param == "python" else request.getfixturevalue("native")
    monkeypatch.setattr(envelope, "extract", module.extract)
    monkeypatch.setattr(keys, "extract", module.extract)
    return module
