"""Every request here goes to a server that the test started, by a stand-in resolver if by name."""

import asyncio
import gzip
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from foldline.images import Downloads, Images
from foldline.images._download import fetch, is_public
from tests.images.samples import flat, noise, saved, site, uri

PNG = flat()


def ours(host):
    return ["127.0.0.1"]


def images(cache=None, **rules):
    rules = {"private_hosts": True, "backoff": 0, "resolver": ours} | rules
    return Images(downloads=Downloads(**rules), **(cache or {}))


@pytest.fixture
def server():
    with site(lambda request: request.reply(PNG, Content_Type="text/plain")) as server:
        yield server


def test_nothing_is_fetched_unless_asked(server):
    assert Images().prepare(server.url) == server.url
    assert not server.asked


def test_a_url_is_fetched_once_however_many_ask(server):
    url, loader = f"http://images.test:{server.port}/图 片?key=a%2Fb", images()
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(loader.prepare, [url] * 8)) == {uri(PNG)}
    assert [each.headers["Host"] for each in server.asked] == [f"images.test:{server.port}"]


def test_a_signed_url_is_sent_as_it_was_spelt(server):
    path = "/a%2Fb%3D/%7Ec?sig=x%2Fy%3D%2Bz&a=%41"
    images().load(server.url + path)
    assert server.asked[0].path == path


def test_it_works_inside_a_running_loop(server):
    async def main():
        return images().prepare(server.url)

    assert asyncio.run(main()) == uri(PNG)


def test_a_passing_fault_is_tried_again_after_a_growing_wait():
    times = []

    def answer(request):
        times.append(time.monotonic())
        if len(times) == 1:
            request.reply(status=503)
        else:
            request.reply(PNG[: 60 if len(times) == 2 else None], Content_Length=len(PNG))

    with site(answer) as server:
        assert images(backoff=0.02).prepare(server.url) == uri(PNG)
    assert times[1] - times[0] >= 0.02
    assert times[2] - times[1] >= 0.04


@pytest.mark.parametrize(
    ("answer", "tries"),
    [
        (lambda request: request.reply(status=500), 3),
        (lambda request: request.reply(PNG, Content_Length=len(PNG) + 1), 3),
        (lambda request: request.reply(PNG, status=404), 1),
        (lambda request: request.reply(b"<html>"), 1),
        (lambda request: request.reply(Content_Length=10**9), 1),
        (lambda request: request.reply(PNG + bytes(9999), Content_Length=None), 1),
        (lambda r: r.reply(gzip.compress(PNG + bytes(9999)), Content_Encoding="gzip"), 1),
        (lambda request: request.reply(status=302, Location="file:///a.png"), 1),
        (lambda request: request.reply(status=302, Location="/again"), 5),
    ],
)
def test_a_failure_keeps_the_link_and_is_remembered(answer, tries, caplog):
    loader = images(max_bytes=5000)
    with site(answer) as server:
        url = f"{server.url}/?token=hush"
        assert [loader.prepare(url), loader.prepare(url)] == [url, url]
    assert len(server.asked) == tries
    assert "hush" not in caplog.text


def test_a_failure_is_soon_forgotten():
    loader = images(failure_seconds=0)
    with site(lambda r: r.reply(PNG, 404 if len(r.server.asked) == 1 else 200)) as server:
        assert [loader.prepare(server.url) for _ in range(2)] == [server.url, uri(PNG)]


def test_a_server_that_drips_is_given_up_on():
    done = threading.Event()

    def drip(request):
        request.reply(Content_Length=10**6)
        while not done.wait(0.01):
            request.wfile.write(b"x")

    with site(drip) as server:
        assert images(timeout=0.1, tries=1).load(server.url) is None
        done.set()


@pytest.mark.parametrize("host", ["127.0.0.1", "images.test", "127.1", "[::ffff:127.0.0.1]"])
def test_a_private_address_is_refused_unless_allowed(server, host):
    url = f"http://{host}:{server.port}/"
    assert images(private_hosts=False).prepare(url) == url
    assert not server.asked


def test_a_redirect_is_checked_like_the_first_address(server):
    target = f"http://inner.test:{server.port}/"
    with site(lambda request: request.reply(status=302, Location=target)) as outer:

        def fetched(*allowed):
            rules = Downloads(resolver=ours)
            return asyncio.run(fetch(outer.url, rules, lambda host, port: port in allowed))

        assert (fetched(outer.port), len(outer.asked), server.asked) == (None, 1, [])
        assert fetched(outer.port, server.port) == PNG


def test_which_addresses_are_public():
    private = "10.0.0.1 172.16.0.1 192.168.0.1 169.254.0.1 100.64.0.1 0.0.0.0 224.0.0.1 2130706433"
    private += " :: ::1 fe80::1 fd00::1 fec0::1 ff0e::1 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1::"
    assert [address for address in private.split() if is_public(address)] == []
    assert all(map(is_public, ["11.0.0.1", "2a00::1", "::ffff:11.0.0.1", "64:ff9b::b00:1"]))


@pytest.mark.parametrize("url", ["http://", "http://[", "http://a.test:99999/", "http://\ud800/"])
def test_a_malformed_url_is_left_as_it_was(url):
    assert images(resolver=lambda host: []).prepare(url) == url


@pytest.mark.parametrize("on_disk", [False, True])
def test_the_cache_has_a_lifetime_and_a_size_cap(tmp_path, on_disk):
    data, folder = saved(noise((50, 50))), {"cache_dir": tmp_path if on_disk else None}
    with site(lambda request: request.reply(data)) as server:
        loader = images(folder | {"cache_bytes": 2.5 * len(data)})
        for name in "abccba":
            loader.load(f"{server.url}/{name}")
            time.sleep(0.01)  # Files are ordered by their times.
        assert [each.path[1] for each in server.asked] == list("abca")
        loader = images(folder | {"cache_seconds": 0})
        assert all(loader.load(server.url) for _ in range(2))
        assert len(server.asked) == 6


def test_only_the_caches_own_files_are_ever_deleted(server, tmp_path):
    (mine := tmp_path / "holiday.png").write_bytes(PNG)
    images({"cache_dir": tmp_path}).load(server.url)
    assert len(list(tmp_path.iterdir())) == 2
    for path in tmp_path.iterdir():
        os.utime(path, (0, 0))
    Images(cache_dir=tmp_path)
    assert list(tmp_path.iterdir()) == [mine]


def test_a_cache_folder_that_cannot_be_made_fails_nothing(server, tmp_path):
    (tmp_path / "file").touch()
    assert images({"cache_dir": tmp_path / "file" / "cache"}).prepare(server.url) == uri(PNG)
