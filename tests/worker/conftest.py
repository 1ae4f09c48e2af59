import pytest

from tests.worker.rig import Rig


@pytest.fixture
def rig(brokers, redis_url, name, tmp_path):
    with Rig(brokers, redis_url, name, tmp_path) as rig:
        yield rig
        assert "Traceback" not in rig.logs()
