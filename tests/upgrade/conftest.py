import pytest

from tests.upgrade.releases import RELEASES, install


@pytest.fixture(scope="session", params=RELEASES)
def release(request, tmp_path_factory):
    """For `rig.start`: the environment of a worker of each release in turn."""
    return install(request.param, tmp_path_factory.mktemp("release"))
