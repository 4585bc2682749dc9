"""Which proxy the environment names. Nothing is connected to."""

import os

import pytest

from foldline import FoldlineError
from foldline._base.http import proxy_for

URL, PROXY = "https://models.example:8443/v1", "http://proxy.example:3128"


@pytest.fixture
def environment(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    return lambda **values: [monkeypatch.setenv(*pair) for pair in values.items()]


@pytest.mark.parametrize(
    ("variables", "url", "proxy"),
    [
        ({"ALL_PROXY": PROXY}, URL, PROXY),
        ({"HTTPS_PROXY": "proxy.example:3128"}, URL, PROXY),
        ({"HTTPS_PROXY": PROXY, "ALL_PROXY": "socks5://proxy.example"}, URL, PROXY),
        ({"HTTP_PROXY": PROXY}, URL, None),
        ({"ALL_PROXY": PROXY, "NO_PROXY": "models.example"}, URL, None),
        ({"ALL_PROXY": PROXY, "NO_PROXY": "models.example:8443"}, URL, None),
        ({"ALL_PROXY": "socks5://proxy.example"}, "http://127.0.0.1:8080/v1", None),
    ],
)
def test_the_variables_are_read_as_the_sdks_read_them(environment, variables, url, proxy):
    environment(**variables)
    assert proxy_for(url) == proxy


def test_a_socks_proxy_is_refused_and_not_bypassed(environment):
    environment(ALL_PROXY="socks5://me:secret@proxy.example")
    with pytest.raises(FoldlineError, match="Set HTTPS_PROXY") as caught:
        proxy_for(URL)
    assert "secret" not in str(caught.value)
