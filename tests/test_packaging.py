"""Installed outside the checkout, the package holds all that a worker needs."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

from devtools.stream import running_worker

ROOT = Path(__file__).parent.parent


def run(*command, cwd):
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture
def source(tmp_path, monkeypatch):
    """A copy of the working tree, so that uncommitted changes are tested too."""
    for variable in [key for key in os.environ if key == "PYTHONPATH" or key.startswith("GIT_")]:
        monkeypatch.delenv(variable)
    copy = tmp_path / "source"
    shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".*", "__pycache__"))
    shutil.copy(ROOT / ".gitignore", copy)
    return copy


def install(folder, *arguments):
    venv.create(folder, symlinks=True)
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python"]
    run(*pip, "install", "--quiet", "--no-compile", *arguments, cwd=folder)


def assert_worker_runs(folder, brokers, redis_url, name):
    script = "import nbstream as a, nbstream_worker as b; print(a.__file__); print(b.__file__)"
    for path in run(folder / "bin/python", "-c", script, cwd=folder).splitlines():
        assert Path(path).is_relative_to(folder)

    with running_worker(brokers, redis_url, name, folder / "bin/nbstream") as stream:
        receipts = stream.teach(
            [
                {"id": "a", "text": "win a cash prize", "label": "spam"},
                {"id": "b", "text": "see you at lunch", "label": "ham"},
            ]
        )
        predictions = stream.score([{"text": "your prize"}, {"text": "lunch today"}])
    assert [receipt["outcome"] for receipt in receipts] == ["learned", "learned"]
    assert [prediction["label"] for prediction in predictions] == ["spam", "ham"]
    assert stream.worker.process.returncode == 0


def test_the_worker_runs_from_a_wheel(source, tmp_path, brokers, redis_url, name):
    # This builds the source archive first, and the wheel from that.
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, cwd=source)
    shutil.rmtree(source)
    [wheel] = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        folders = {path.split("/")[0] for path in archive.namelist() if ".dist-info/" not in path}
    assert folders == {"nbstream", "nbstream_worker"}

    # Only the declared dependencies are installed, so a missing one fails here.
    install(tmp_path / "venv", wheel)
    assert_worker_runs(tmp_path / "venv", brokers, redis_url, name)


def test_the_worker_runs_from_a_git_url(source, tmp_path, brokers, redis_url, name, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    run("git", "init", cwd=source)
    run("git", "add", ".", cwd=source)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    run("git", *author, "commit", "--message", "Working tree", cwd=source)

    folder = tmp_path / "venv"
    install(folder, "--no-deps", f"git+{source.as_uri()}")
    shutil.rmtree(source)
    # The wheel's test covers dependencies. Borrowing them here saves a second download.
    [packages] = folder.glob("lib/python*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    assert_worker_runs(folder, brokers, redis_url, name)
