import pytest

from tests.worker.rig import CLIENT, Rig


@pytest.fixture
def client():
    return CLIENT


@pytest.fixture
def rig(brokers, redis_url, name, tmp_path, client):
    with Rig(brokers, redis_url, name, tmp_path, client) as rig:
        yield rig
        assert "Traceback" not in rig.logs()
