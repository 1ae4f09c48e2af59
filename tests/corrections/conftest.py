import json
import os

import pytest
from click.testing import CliRunner

from nbstream.cli import main
from tests.library.conftest import classifier, connect, shared_store, store
from tests.worker.conftest import client, rig

__all__ = ["classifier", "client", "connect", "rig", "shared_store", "store"]


@pytest.fixture
def cli(name, monkeypatch):
    """Runs a command in this process, on this test's model. With --json it gives the values."""
    for variable in [each for each in os.environ if each.startswith("NBSTREAM_")]:
        monkeypatch.delenv(variable)
    monkeypatch.setenv("NBSTREAM_MODEL", name)

    def run(*arguments, status=0, **options):
        result = CliRunner().invoke(main, map(str, arguments), catch_exceptions=False, **options)
        assert result.exit_code == status, result.output
        if "--json" in arguments:
            return [json.loads(line) for line in result.stdout.splitlines()]
        return result.output

    return run
