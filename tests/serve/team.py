"""A proxy with two tenants, in a thread."""

import contextlib

from foldline._base.settings import validate
from foldline._serve.server import serving
from foldline._serve.tenants import Tenants
from tests.background import in_background
from tests.serve.rig import Client

RED, BLUE, OPERATOR = "red-0123456789abcdef", "blue-0123456789abcdef", "ops-0123456789abcdef"
SETTINGS = {"window": 4000, "keys": {"red": RED, "blue": BLUE}, "metrics_key": OPERATOR}


def keyed(key):
    return {"X-Foldline-Key": key}


@contextlib.contextmanager
def team(upstream, **settings):
    """Gives a client and the tenants."""
    tenants = Tenants(validate({"store": ":memory:"} | SETTINGS | settings))
    server = serving(tenants, upstream, 0, shutdown_seconds=0.1)
    with contextlib.closing(tenants), in_background(server) as address:
        yield Client(address), tenants
