import contextlib
import socket

import pytest

from tests.fake import serving

from . import install
from .browser import browser, page, shown  # noqa: F401
from .model import Model
from .proxy import FOLDLINE, Proxy
from .sandbox import sandboxed


@pytest.fixture(scope="session", autouse=True)
def _prepared():
    if missing := [tool.name for tool in install.COMMON if not tool.installed]:
        pytest.exit(f"Not installed: {', '.join(missing)}. Use `make test-real`.", 1)
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.exit("These tests must not reach a network. Use `make test-real`.", 1)


@pytest.fixture
def sandbox(tmp_path):
    with sandboxed(tmp_path) as sandbox:
        yield sandbox


@pytest.fixture
def proxy_for(sandbox):
    """Serve a scripted model, and start a proxy in front of it."""
    with contextlib.ExitStack() as stack:

        def start(model: Model, program=FOLDLINE) -> Proxy:
            upstream = stack.enter_context(serving(model.provider))
            proxy = Proxy(sandbox, upstream, model.provider.window, program)
            model.count_folds = lambda: proxy.folds
            return proxy

        yield start


@pytest.fixture
def report(request, record_property):
    """Note what a test measured, for the end of the run."""
    return lambda text: record_property("measured", f"{request.node.name}: {text}")


def pytest_terminal_summary(terminalreporter):
    for test in terminalreporter.getreports("passed") + terminalreporter.getreports("failed"):
        for _, line in test.user_properties:
            terminalreporter.line(line)
