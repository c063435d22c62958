import pytest

from tests.deployment.tools import ApiServer, Helm


@pytest.fixture
def helm(tmp_path):
    return Helm(tmp_path)


@pytest.fixture
def api_server(helm):
    with ApiServer(helm.kubeconfig) as server:
        yield server
