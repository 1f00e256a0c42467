"""Prometheus metrics of each cluster's waits, evictions, preemptions and failed hooks."""

from collections.abc import Iterator, Mapping
from itertools import accumulate

from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.utils import floatToGoString

from deadreckon.agents.decider.activity import WAIT_BUCKETS, Totals

_BOUNDS = [*map(floatToGoString, WAIT_BUCKETS), "+Inf"]


def activity_metrics(clusters: Mapping[str, Totals]) -> Iterator[Metric]:
    waits = HistogramMetricFamily(
        "deadreckon_pod_wait_seconds", "From a pod's creation until it is seen where we bound it.", labels=["cluster"]
    )
    evictions = CounterMetricFamily(
        "deadreckon_evictions", "Pods that were seen to leave after we evicted them.", labels=["cluster", "cause"]
    )
    preemptions = CounterMetricFamily(
        "deadreckon_preemptions", "Times that pods were evicted from a node for another.", labels=["cluster"]
    )
    failures = CounterMetricFamily(
        "deadreckon_hook_failures", "Failures of checks, launchers and providers.", labels=["cluster", "hook"]
    )
    for name, totals in clusters.items():
        waits.add_metric([name], list(zip(_BOUNDS, accumulate(totals.waits), strict=True)), totals.waited_seconds)
        preemptions.add_metric([name], totals.preemptions)
        for cause, count in totals.evictions.items():
            evictions.add_metric([name, cause], count)
        for hook, count in totals.hook_failures.items():
            failures.add_metric([name, hook], count)
    yield from (waits, evictions, preemptions, failures)
