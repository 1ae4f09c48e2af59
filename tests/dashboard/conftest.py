from tests.worker.conftest import client, rig

__all__ = ["client", "rig"]
