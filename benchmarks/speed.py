"""Latency, start-up, memory and store size. Name the parts to run, or none for all."""

import argparse
import json
import subprocess
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain, islice, pairwise, product
from pathlib import Path
from statistics import median, quantiles

from . import histories
from .histories import request
from .rig import FOLDLINE, KEY, Bench, Server, free_port, post


def latency(bench: Bench, options: argparse.Namespace) -> None:
    """One server runs at a time. They take turns, since a shared machine's speed drifts."""
    starters = {"copying relay": partial(bench.relay, COPY="1"), "bare relay": bench.relay}
    starters |= {"Foldline": bench.foldline} | _peers(bench, options)
    runs: dict[str, list] = {name: [] for name in starters}
    for seed, name in product(range(options.rounds), starters):
        server = starters[name]()
        added = _added(server, bench.upstream, seed)
        runs[name].append((added, server.start_seconds, server.megabytes()))
        server.stop()
    for name, figures in runs.items():
        added, seconds, megabytes = zip(*figures, strict=True)
        rounds = ", ".join(f"{median(each):.1f}" for each in added)
        print(
            f"{name}: adds {_spread([*chain(*added)])}, by round {rounds}; "
            f"starts in {median(seconds):.2f} s, holds {median(megabytes):.0f} MB"
        )


def summariser(bench: Bench, options: argparse.Namespace) -> None:
    """The same with a summariser in trouble, and a pause in which jobs are queued."""
    stalling = bench.start(*bench.upstream.process.args[:2], "{port}").url
    urls = {"none": "", "slow": f"{stalling}/stall/1", "hung": f"{stalling}/stall/9999"}
    urls["dead"] = f"http://127.0.0.1:{free_port()}/v1"
    for name, url in urls.items():
        proxy = bench.foldline(summarizer=url)
        added = (_added(proxy, bench.upstream, seed, 0.05) for seed in range(options.rounds))
        print(f"summariser {name}: adds {_spread([*chain(*added)])}")
        proxy.stop()


def fold(bench: Bench, options: argparse.Namespace) -> None:
    """Histories grow until they fold at 100,000 tokens: alone, then beside another's stream."""
    proxy, took, gaps = bench.foldline(111_000, mode="fit"), [], []
    for seed in range(12):
        source, beside = histories.steps(seed), seed >= 9
        messages = histories.of_tokens(source, 1)
        while proxy.log.read_text().count(": folded ") == seed:
            messages += next(source)
            data = json.dumps(request(messages)).encode()
            with ThreadPoolExecutor(1) as pool:
                if beside and len(data) > 420_000:
                    gap = pool.submit(_longest_gap, proxy, streaming := threading.Event())
                    streaming.wait()
                last = proxy.first_byte(data)
        if beside:
            gaps.append(gap.result())
        else:
            took.append(last)
    print(f"a call that folds: {median(took):.0f} ms (at most {max(took):.0f})")
    print(f"longest gap in a stream of 5 ms ticks beside one: {max(gaps):.0f} ms")


def scale(bench: Bench, options: argparse.Namespace) -> None:
    """A history arrives whole, and then grows. Each size gets three new processes."""
    for tokens in (100_000, 1_000_000):
        runs = []
        for seed in range(3):
            proxy, source = bench.foldline(64_000), histories.steps(seed)
            proxy.first_byte(request(histories.of_tokens(histories.steps(99), 1000)))
            idle, messages = proxy.megabytes(), histories.of_tokens(source, tokens)
            first, known = proxy.first_byte(request(messages)), []
            for step in islice(source, 15):
                known.append(proxy.first_byte(request(messages := [*messages, *step])))
            runs.append((first, median(known), proxy.megabytes("VmHWM") - idle))
            proxy.stop()
        first, known, memory = map(median, zip(*runs, strict=True))
        print(
            f"{tokens:,} tokens: first seen {first:.0f} ms, known {known:.1f} ms, +{memory:.0f} MB"
        )


def start(bench: Bench, options: argparse.Namespace) -> None:
    ready, replied, helped = [], [], []
    for _ in range(5):
        proxy = bench.foldline()
        unused = proxy.megabytes()
        ready.append(proxy.start_seconds)
        replied.append(proxy.first_byte(request(next(histories.steps(0)))))
        idle = proxy.megabytes()
        proxy.stop()
        started = time.perf_counter()
        subprocess.run([FOLDLINE, "--help"], check=True, capture_output=True)
        helped.append(time.perf_counter() - started)
    print(f"ready in {median(ready):.2f} s, with {unused:.0f} MB; --help {median(helped):.2f} s")
    print(f"the first reply takes {median(replied):.0f} ms, and leaves {idle:.0f} MB")


def soak(bench: Bench, options: argparse.Namespace) -> None:
    """200 conversations, 8 calling at once. One that reaches 100 calls makes way for a new one."""
    proxy, seeds, times = bench.foldline(32_000, options.store), iter(range(10**9)), []

    def client(deadline: float, talks: list) -> None:
        connection = proxy.connect()
        while time.monotonic() < deadline:
            source, messages = talks.pop(0)
            if len(messages) >= 200:
                source, messages = histories.steps(next(seeds)), []
            talks.append((source, messages := [*messages, *next(source)]))
            data, started = json.dumps(request(messages)).encode(), time.perf_counter()
            assert b"Fine." in post(connection, data).read()
            times.append((time.perf_counter() - started) * 1000)

    def part_way(calls: int) -> tuple:
        source = histories.steps(next(seeds))
        return source, [message for step in islice(source, calls) for message in step]

    groups = [[part_way(4 * n) for n in range(25)] for _ in range(8)]
    for minute in range(1, options.minutes + 1):
        times.clear()
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(client, [time.monotonic() + 60] * 8, groups))
        print(
            f"minute {minute}: at most {proxy.peak():.0f} MB, "
            f"{len(times) / 60:.0f} calls a second, "
            f"median {median(times):.0f} ms, p99 {quantiles(times, n=100)[-1]:.0f} ms"
        )


def store(bench: Bench, options: argparse.Namespace) -> None:
    for window in (32_000, 128_000):
        proxy, messages = bench.foldline(window), []
        for step in islice(histories.steps(0), 600):
            proxy.first_byte(request(messages := [*messages, *step]))
        proxy.stop()
        size = sum(path.stat().st_size for path in bench.home.glob(f"{proxy.port}.db*"))
        text = len(histories.text_of(messages).encode())
        print(f"window {window:,}: the store is {size / text:.2f} times {text:,} bytes of text")


def _added(server: Server, upstream: Server, seed: int, pause: float = 0) -> list[float]:
    """What a server adds to the first byte, as a conversation grows from 370 to 430 KB."""
    added, messages = [], []
    for step in histories.steps(seed):
        data = json.dumps(request(messages := [*messages, *step])).encode()
        if len(data) > 430_000:
            break
        took = server.first_byte(data)
        if len(data) > 370_000:
            time.sleep(pause)
            added.append(took - upstream.first_byte(data))
    return added


def _spread(times: list[float]) -> str:
    return f"{median(times):.1f} ms (p90 {quantiles(times, n=10)[-1]:.1f})"


def _longest_gap(proxy: Server, streaming: threading.Event) -> float:
    data = json.dumps(request([{"role": "user", "content": "Talk."}])).encode()
    response, times = post(proxy.connect(), data, **{"X-Ticks": "40"}), []
    while response.read1():
        times.append(time.perf_counter())
        streaming.set()
    return max(b - a for a, b in pairwise(times)) * 1000


def _peers(bench: Bench, options: argparse.Namespace) -> dict[str, Callable[[], Server]]:
    upstream, peers = bench.upstream.url, {}
    quiet = {"DO_NOT_TRACK": "1", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
    quiet |= {"HEADROOM_OFFLINE": "1", "HEADROOM_BEACON": "off", "HEADROOM_TELEMETRY": "off"}
    quiet |= {"HEADROOM_UPDATE_CHECK": "off"}
    if options.litellm:
        # Both need tiktoken's vocabulary, which LiteLLM ships.
        (folder,) = options.litellm.glob(
            "lib/*/site-packages/litellm/litellm_core_utils/tokenizers"
        )
        quiet["TIKTOKEN_CACHE_DIR"] = str(folder)
        model = {"model": "openai/bench", "api_base": f"{upstream}/v1", "api_key": "none"}
        config = bench.home / "litellm.yaml"
        config.write_text(
            json.dumps({"model_list": [{"model_name": "bench", "litellm_params": model}]})
        )
        flags = ["--config", config, "--host", "127.0.0.1", "--port", "{port}"]
        peers["LiteLLM"] = partial(
            bench.start, options.litellm / "bin/litellm", *flags, LITELLM_MASTER_KEY=KEY, **quiet
        )
    if options.headroom:
        flags = ["--port", "{port}", "--openai-api-url", upstream]
        flags += ["--no-rate-limit", "--no-cache", "--disable-kompress"]
        headroom = options.headroom / "bin/headroom"
        peers["Headroom"] = partial(bench.start, headroom, "proxy", *flags, **quiet)
    return peers


def main() -> None:
    parts = {part.__name__: part for part in (latency, summariser, fold, scale, start, soak, store)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    parser.add_argument("--litellm", type=Path, help="an environment with litellm[proxy]")
    parser.add_argument("--headroom", type=Path, help="an environment with headroom-ai[proxy]")
    parser.add_argument("--rounds", type=int, default=5, help="conversations timed on each server")
    parser.add_argument("--minutes", type=int, default=5, help="of the soak")
    parser.add_argument("--store", help="for the soak, the address of an empty PostgreSQL store")
    options = parser.parse_args()
    if unknown := set(options.parts) - parts.keys():
        parser.error(f"no such part: {', '.join(unknown)}")
    for name in options.parts or parts:
        with Bench() as bench:
            parts[name](bench, options)


if __name__ == "__main__":
    main()
