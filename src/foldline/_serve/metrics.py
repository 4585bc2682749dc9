"""Prometheus metrics for this process. No label value comes from a client."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.metrics_core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from foldline._base.errors import Unavailable
from foldline._engine import Core
from foldline._engine.types import HelperCall, ModelCall
from foldline._store import jobs

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
_JOB_STATES = ("queued", "running", "done", "rejected", "failed")


class Metrics:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"foldline_{name}", meaning, ("tenant", *labels), registry=registry)

        self.requests = counter("requests", "Requests that have ended.", "route", "status")
        self.running = Gauge(
            "foldline_running", "Requests under way.", ["tenant"], registry=registry
        )
        self._calls = counter("calls", "Model calls.", "kind")
        self._usage = counter("usage_tokens", "Tokens by the upstream's count.", "kind", "type")
        self._histories = counter("history_tokens", "Tokens that clients sent.")
        self._views = counter("view_tokens", "Tokens that were forwarded.")
        self._folds = counter("folds", "Folds.")
        self._fallbacks = counter("fallbacks", "Views that were sent but could not be recorded.")
        self._seconds = Histogram(
            "foldline_prepare_seconds",
            "The time to plan and record a view.",
            ["tenant"],
            buckets=_SECONDS,
            registry=registry,
        )

    def follow(self, tenant: str, core: Core) -> None:
        core.listeners.append(partial(self._observe, tenant))
        # Start each series at zero, or rate() would miss its first event.
        for metric in (self.running, self._histories, self._views, self._folds, self._fallbacks):
            metric.labels(tenant)

    def page(self, cores: Mapping[str, Core], *, everything: bool) -> bytes:
        """The metrics of these tenants or, with `everything`, all metrics. Reads their stores."""
        found = [*self._registry.collect(), *_stored(cores)]
        for metric in found:
            metric.samples = [
                sample
                for sample in metric.samples
                if not sample.name.endswith("_created")
                and (everything or sample.labels.get("tenant") in cores)
            ]
        return generate_latest(_StaticCollector(metric for metric in found if metric.samples))

    def _observe(self, tenant: str, call: ModelCall | HelperCall) -> None:
        self._calls.labels(tenant, call.kind).inc()
        for name, tokens in call.usage._asdict().items() if call.usage else ():
            self._usage.labels(tenant, call.kind, name).inc(tokens or 0)
        if isinstance(call, HelperCall):
            return
        request, prepared = call.request, call.prepared
        if call.kind == "reply":
            sent = request.fixed.tokens + sum(size.tokens for size in request.history.sizes)
            self._histories.labels(tenant).inc(prepared.budget.counted(sent))
        self._views.labels(tenant).inc(prepared.budget.counted(prepared.size.tokens))
        self._folds.labels(tenant).inc(prepared.folded)
        if prepared.conversation:
            self._seconds.labels(tenant).observe(prepared.seconds)
        elif request.history.points:
            self._fallbacks.labels(tenant).inc()


class _StaticCollector(Collector):
    def __init__(self, metrics: Iterable[Metric]) -> None:
        self._metrics = list(metrics)

    def collect(self) -> Iterable[Metric]:
        return self._metrics


def _stored(cores: Mapping[str, Core]) -> Iterator[Metric]:
    up = GaugeMetricFamily("foldline_store_up", "Whether the store answers.", labels=["tenant"])
    gauge = GaugeMetricFamily(
        "foldline_jobs", "Idle jobs in the store.", labels=["tenant", "state"]
    )
    for tenant, core in cores.items():
        try:
            counts = jobs.counts(core.store)
        except Unavailable:
            up.add_metric([tenant], 0)
            continue
        up.add_metric([tenant], 1)
        for state in _JOB_STATES:
            gauge.add_metric([tenant, state], counts.get(state, 0))
    yield from (up, gauge)
