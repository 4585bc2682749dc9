"""A keyless proxy with a memory serves only the account that runs it."""

import http.client
import json
import os
import socket
import sys
from contextlib import closing
from urllib.parse import urlsplit

import pytest

from foldline._base.settings import validate
from foldline._engine import Core
from foldline._serve.server import serving
from tests import fake
from tests.background import in_background
from tests.chats import body, user

NOBODY = 65534
pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or os.geteuid() != 0, reason="It takes root to be another account."
)


def status_for(account, url):
    """A socket belongs to the account that made it."""
    os.seteuid(account)
    try:
        made = socket.socket()
    finally:
        os.seteuid(0)
    address = urlsplit(url)
    with closing(http.client.HTTPConnection(address.netloc)) as connection:
        made.connect((address.hostname, address.port))
        connection.sock = made
        connection.request("POST", "/v1/chat/completions", json.dumps(body([user("hi")])))
        return connection.getresponse().status


@pytest.mark.parametrize(("memory", "status"), [(True, 403), (False, 200)])
def test_another_account_is_refused_only_where_it_would_get_the_memory(tmp_path, memory, status):
    settings = {"store": ":memory:", "window": 8000, "memory": tmp_path if memory else None}
    with (
        closing(Core(validate(settings))) as core,
        fake.serving(fake.Provider()) as upstream,
        in_background(serving(core, upstream, 0)) as url,
    ):
        assert (status_for(0, url), status_for(NOBODY, url)) == (200, status)
