import os

import pytest


@pytest.fixture(autouse=True)
def _own_folder_and_environment(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for variable in [name for name in os.environ if name.startswith("NBSTREAM_")]:
        if variable != "NBSTREAM_CORPORA":
            monkeypatch.delenv(variable)
