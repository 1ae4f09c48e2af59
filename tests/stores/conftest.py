import os

import pytest

from devtools.redis_setups import Node


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch):
    for variable in [name for name in os.environ if name.startswith("NBSTREAM_")]:
        if variable not in ("NBSTREAM_SERVERS", "NBSTREAM_CORPORA"):
            monkeypatch.delenv(variable)


@pytest.fixture
def server():
    """A Redis that the test may reconfigure."""
    with Node() as server:
        yield server
