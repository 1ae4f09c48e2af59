from contextlib import ExitStack, closing

import pytest
import redis

from nbstream import Classifier


def _location(request, kind):
    if kind == "redis":
        return request.getfixturevalue("redis_url")
    return str(request.getfixturevalue("tmp_path") / "model.nb") if kind == "file" else None


@pytest.fixture(params=["memory", "file", "redis"])
def store(request):
    """The location of each kind of store. In Redis, the `name` fixture keeps tests apart."""
    return _location(request, request.param)


@pytest.fixture(params=["file", "redis"])
def shared_store(request):
    """The location of each kind of store that several handles can open."""
    return _location(request, request.param)


@pytest.fixture
def connect(name):
    """Opens classifiers on this test's model, and closes them after it."""
    with ExitStack() as stack:
        yield lambda location, **options: stack.enter_context(
            Classifier(location, model=name, **options)
        )


@pytest.fixture
def classifier(store, connect):
    return connect(store)


@pytest.fixture
def client(redis_url):
    """A plain Redis client, to see what any other program would."""
    with closing(redis.Redis.from_url(redis_url, decode_responses=True, protocol=2)) as client:
        yield client
