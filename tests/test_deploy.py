"""What can be checked of the Compose file and the image without a Docker engine."""

import re
import shlex
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import redis
import yaml
from kafka import KafkaConsumer

from devtools import containers, programs
from devtools.servers import NativeKafka, NativeRedis, SetupError, free_port

ROOT = Path(__file__).parent.parent
COMPOSE = yaml.safe_load((ROOT / "docker-compose.yml").read_text())
KAFKA, REDIS, WORKER = (COMPOSE["services"][name] for name in ("kafka", "redis", "worker"))


def test_ports_are_published_on_loopback_only():
    ports = [port for service in COMPOSE["services"].values() for port in service.get("ports", [])]
    assert ports
    assert all(port.startswith("127.0.0.1:") for port in ports)


def test_every_route_runs_the_same_servers():
    version = re.search(r"<kafka.version>(.+?)<", programs.POM.read_text())[1]
    assert KAFKA["image"] == containers.KAFKA_IMAGE == f"apache/kafka:{version}"
    assert REDIS["image"] == containers.REDIS_IMAGE


def test_the_worker_is_pointed_at_the_servers_by_real_options():
    from nbstream_worker.commands.worker import worker

    settings = WORKER["environment"]
    assert set(settings) <= {option.envvar for option in worker.params}
    advertised = KAFKA["environment"]["KAFKA_ADVERTISED_LISTENERS"].split(",")
    assert f"INTERNAL://{settings['NBSTREAM_BROKERS']}" in advertised
    assert urlsplit(settings["NBSTREAM_STORE"]).hostname == "redis"


def test_redis_as_configured_survives_a_crash_and_evicts_nothing():
    with NativeRedis(*REDIS["command"][1:]) as server:
        with redis.from_url(server.url, decode_responses=True) as client:
            assert client.config_get("maxmemory-policy") == {"maxmemory-policy": "noeviction"}
            client.set("count", 7)
        server.kill()
        server.start()
        with redis.from_url(server.url, decode_responses=True) as client:
            assert client.get("count") == "7"


def test_a_broker_starts_with_the_same_settings():
    server = NativeKafka()
    ports = {"9092": server.port, "9093": server.controller_port, "19092": free_port()}

    def on_loopback(value):
        return re.sub(r"[\w.]*:(\d+)", lambda match: f"127.0.0.1:{ports[match[1]]}", value)

    server.properties = {
        key.removeprefix("KAFKA_").lower().replace("_", "."): on_loopback(value)
        for key, value in KAFKA["environment"].items()
    } | {"log.dirs": "data"}
    with server:
        for port in (ports["9092"], ports["19092"]):
            consumer = KafkaConsumer(bootstrap_servers=f"127.0.0.1:{port}")
            assert consumer.topics() == set()
            consumer.close()


def test_the_image_copies_only_files_in_its_build_context():
    lines = (ROOT / WORKER["build"]["dockerfile"]).read_text().splitlines()
    copies = [shlex.split(line)[1:-1] for line in lines if re.match(r"COPY (?!--from)", line)]
    sources = {source for copy in copies for source in copy}
    assert sources == set(re.findall(r"(?m)^!(.+)", (ROOT / ".dockerignore").read_text()))
    assert all((ROOT / source).exists() for source in sources)


def test_a_redis_that_is_too_old_gets_the_line_to_run(tmp_path, monkeypatch):
    scripts = {"redis-server": "echo Redis server v=6.0.16", "apt-get": "exit 100"}
    for name, script in scripts.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with pytest.raises(SetupError, match=r"(?s)Redis 7 or later.*apt-get install .* redis-server"):
        programs.require(programs.REDIS)
