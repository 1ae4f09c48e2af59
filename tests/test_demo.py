"""The demo, run as a user runs it, and the clean-up of the servers that it starts."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

from devtools import demo

ROOT = Path(__file__).parent.parent


def start_demo(scratch, *arguments, **variables):
    return subprocess.Popen(
        [sys.executable, "-m", "devtools.demo", *map(str, arguments)],
        cwd=ROOT,
        env={**os.environ, "TMPDIR": str(scratch), "COLUMNS": "100", "TERM": "dumb", **variables},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def listening(output):
    """The ports named in the output that still take connections."""
    ports = [int(port) for port in re.findall(r"127\.0\.0\.1:(\d+)", output)]
    assert ports, output
    return [port for port in ports if takes_connections(port)]


def takes_connections(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def batch_fit_correct(lessons, held_out):
    model = make_pipeline(CountVectorizer(), MultinomialNB()).fit(*zip(*lessons, strict=True))
    texts, labels = zip(*held_out, strict=True)
    return (model.predict(texts) == list(labels)).sum()


def test_the_demo_learns_as_a_batch_fit_does_and_cleans_up(tmp_path):
    # A setting from the user's own deployment must not reach the demo's worker.
    process = start_demo(tmp_path, NBSTREAM_PRESET="no-such-preset")
    output, _ = process.communicate()
    assert process.returncode == 0, output

    rows = [(int(n), int(right)) for n, right in re.findall(r"(?m)^ +(\d+) +(\d+)/\d+ ", output)]
    lessons, held_out = demo.split(demo.load(demo.SAMPLE))
    ends = demo.round_ends(len(lessons))
    assert rows == [(end, batch_fit_correct(lessons[:end], held_out)) for end in ends]
    assert rows[-1][0] == len(lessons)
    assert rows[-1][1] > rows[0][1]

    assert listening(output) == []
    with pytest.raises(ProcessLookupError):
        os.kill(int(re.search(r"process (\d+)", output)[1]), 0)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=lambda how: how.name)
def test_an_interrupted_demo_leaves_no_server(tmp_path, how):
    with start_demo(tmp_path, NBSTREAM_SERVERS="native") as process:
        line = next(line for line in process.stdout if "redis://" in line)
        assert listening(line)
        process.send_signal(how)
        assert "Traceback" not in process.stdout.read()
    deadline = time.monotonic() + 30
    while listening(line) or list(tmp_path.glob("nbstream-redis-*")):
        assert time.monotonic() < deadline, "Redis or its folder is still there"
        time.sleep(0.05)


@pytest.mark.parametrize("labels", [None, ["spam", "ham"], ["spam"] * 20])
def test_unusable_data_is_refused_before_any_server_starts(tmp_path, labels):
    file = tmp_path / "my data.jsonl"
    if labels is not None:
        file.write_text("".join(json.dumps({"text": "hi", "label": x}) + "\n" for x in labels))
    process = start_demo(tmp_path, file)
    output, _ = process.communicate()
    assert process.returncode == 1
    assert output.startswith("Error: ")
    assert "my data.jsonl" in output


def test_a_message_cannot_control_the_terminal():
    text = "[/bold]\x1b[2J :smile:"
    with demo.console.capture() as captured:
        demo.show_examples([demo.Example(text, "a")], [{"label": "a", "probabilities": {"a": 1}}])
    assert "[/bold] [2J :smile:" in captured.get()
