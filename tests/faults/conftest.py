import pytest

from devtools.redis_setups import Node
from tests.worker.rig import CLIENT, Rig


@pytest.fixture
def client():
    return CLIENT


@pytest.fixture
def server():
    """A Redis of the test's own, to wipe or to reconfigure."""
    with Node() as server:
        yield server


@pytest.fixture
def rig(brokers, server, name, tmp_path, client):
    with Rig(brokers, server.url, name, tmp_path, client) as rig:
        yield rig
        assert "Traceback" not in rig.logs()
