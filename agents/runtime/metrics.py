"""A worker's Prometheus metrics. They are read when scraped, on the event loop, so deciding pays nothing for them."""

import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, get_args

from prometheus_client import Histogram
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from deadreckon.agents.decider.fold import Cluster
from deadreckon.agents.runtime.activity_metrics import activity_metrics
from deadreckon.agents.runtime.context import Counters
from deadreckon.agents.runtime.fleet_metrics import fleet_metrics
from deadreckon.agents.runtime.pool_metrics import pool_metrics
from deadreckon.core.summary import GAUGES, gauges
from deadreckon.schemas.base import SECOND
from deadreckon.schemas.heartbeats import RoleName

if TYPE_CHECKING:
    from deadreckon.agents.runtime.assignment import Assignment

_STATES: dict[str, tuple[Callable[[Cluster], object], str]] = {
    "halted": (lambda cluster: cluster.halted, "1 if a fault in deadreckon stopped all decisions for the cluster."),
    "acting": (
        lambda cluster: cluster.model and cluster.model.acting and not _is_stale(cluster),
        "0 while paused, unlisted, stale or behind a barrier.",
    ),
    "stale": (lambda cluster: _is_stale(cluster), "1 while the cluster's watcher is silent."),
    "paused": (lambda cluster: cluster.model and cluster.model.paused, "1 after `deadreckon pause`."),
}
_COUNTERS = {
    "events": "Events appended to the journal.",
    "entries": "Entries appended to the journal.",
    "commands": "Commands published, repeats included.",
    "dead_letters": "Records refused.",
    "forwarded": "Records forwarded to their cluster's partition.",
    "checkpoints": "Checkpoints written.",
    "snapshots": "Snapshots written.",
    "rebuilds": "Clusters rebuilt because their tables missed their digest.",
    "repairs": "Clusters whose standby tables were repaired.",
    "oversized_writes": "Rows, checkpoints and snapshots that were too large for their topic.",
    "histories_lost": "Clusters forgotten and listed again because needed history was gone.",
}
_LATENCY_BUCKETS = (0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)


class WorkerMetrics(Collector):
    def __init__(self, assignment: Callable[[], "Assignment | None"]) -> None:
        self._assignment = assignment
        self._latency = Histogram(
            "deadreckon_decision_latency_seconds",
            "From an event's arrival at the worker until its commands are durable; one sample for each batch.",
            buckets=_LATENCY_BUCKETS,
            registry=None,
        )
        self.counters = Counters(on_decided=self._latency.observe)

    def collect(self) -> Iterator[Metric]:
        yield from self._latency.collect()
        for name, meaning in _COUNTERS.items():
            yield CounterMetricFamily(f"deadreckon_{name}", meaning, getattr(self.counters, name))
        assignment = self._assignment()
        runners = assignment.runners if assignment else {}

        lag = _gauge("input_lag_records", "Input records that are not in the journal yet.", "partition")
        ready = _gauge("partition_ready", "1 once the partition is restored and its input flows.", "partition")
        for partition in sorted(assignment.actives if assignment else ()):
            runner = runners.get(partition)
            lag.add_metric([str(partition)], runner.inputs.lag if runner else 0)
            ready.add_metric([str(partition)], int(bool(runner and runner.ready)))
        for (topic, partition), relay in assignment.relays.items() if assignment else ():
            lag.add_metric([f"{topic}/{partition}"], relay.inputs.lag)
        yield from (lag, ready)

        clusters = [
            each for runner in runners.values() if runner.decider for each in runner.decider.fold.clusters.values()
        ]
        for name, (holds, meaning) in _STATES.items():
            family = _gauge(name, meaning, "cluster")
            for cluster in clusters:
                family.add_metric([cluster.name], int(bool(holds(cluster))))
            yield family
        logics = _gauge("logic", "The decision logic that the cluster is on.", "cluster")
        for cluster in clusters:
            logics.add_metric([cluster.name], cluster.logic)
        yield logics
        yield _modes(clusters)
        yield from _heartbeats(clusters)
        yield from activity_metrics({cluster.name: self.counters.activity[cluster.name] for cluster in clusters})
        yield from fleet_metrics(cluster.model for cluster in clusters if cluster.model)
        yield from pool_metrics(cluster.model for cluster in clusters if cluster.model)
        readings = {cluster.name: gauges(cluster.model) for cluster in clusters if cluster.model}
        for key, name, meaning in GAUGES:
            family = _gauge(name, meaning, "cluster")
            for cluster_name, values in readings.items():
                family.add_metric([cluster_name], values[key])
            yield family


def _now() -> int:
    """Silence is told by the clock: while Kafka is away no entry comes to move a model's time."""
    return time.time_ns() // 1000


def _is_stale(cluster: Cluster) -> bool:
    return bool(cluster.model and cluster.model.state.liveness.staleness(_now()))


def _modes(clusters: list[Cluster]) -> Metric:
    family = _gauge("mode", "1 for the mode that the cluster is in, live or shadow.", "cluster", "mode")
    for cluster in clusters:
        for mode in ("live", "shadow"):
            family.add_metric([cluster.name, mode], int(cluster.settings.get("mode", "live") == mode))
    return family


def _heartbeats(clusters: list[Cluster]) -> Iterator[Metric]:
    silent = _gauge("silent", "How many of this role are silent: 1 or 0, but for launchers.", "cluster", "role")
    ages = _gauge("heartbeat_age_seconds", "Since the role was last known to be at work.", "cluster", "role")
    now = _now()
    for name, liveness in ((each.name, each.model.state.liveness) for each in clusters if each.model):
        roles = [silence.role for silence in liveness.silences(now)]
        for role in get_args(RoleName):
            silent.add_metric([name, role], roles.count(role))
        for role, healthy in liveness.last_healthy().items():
            ages.add_metric([name, role], max(now - healthy, 0) / SECOND)
    yield from (silent, ages)


def _gauge(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"deadreckon_{name}", meaning, labels=labels)


def metric_names() -> set[str]:
    """Every series name that a worker can export, as a query would spell it."""
    families = list(WorkerMetrics(lambda: None).collect())
    sampled = {sample.name for family in families for sample in family.samples}
    counters = {f"{family.name}_total" for family in families if family.type == "counter"}
    parts = ("bucket", "count", "sum")
    histograms = {f"{family.name}_{part}" for family in families if family.type == "histogram" for part in parts}
    return sampled | counters | histograms | {family.name for family in families if family.type == "gauge"}
