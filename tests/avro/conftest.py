import pytest

from .support import StandIn


@pytest.fixture
def registry():
    with StandIn() as server:
        yield server
