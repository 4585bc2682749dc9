import pytest

from tests.fake import Provider, serving
from tests.serve.rig import proxy


@pytest.fixture
def provider():
    return Provider()


@pytest.fixture
def upstream(provider):
    with serving(provider) as url:
        yield url


@pytest.fixture
def client(upstream):
    with proxy(upstream, window=4000) as client:
        yield client
