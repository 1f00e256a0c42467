"""Prometheus metrics for each node pool."""

from collections.abc import Iterable, Iterator
from itertools import islice

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from deadreckon.core.buying.market import Market
from deadreckon.core.buying.standing import pool_standings
from deadreckon.core.concerns.provisioning.concern import Provisioning
from deadreckon.core.model import Model
from deadreckon.schemas.base import SECOND

# Of a cluster. Any producer can declare pools, and each one is a set of series.
MOST_POOLS = 200
_LABELS = ("cluster", "pool")
_GAUGES = {
    "nodes": "Its nodes.",
    "launches_in_flight": "Its launches whose node is not ready yet.",
    "hourly_price": "What its machines cost an hour.",
    "proposed_hourly_price": "What the nodes that it proposes in a dry run would cost an hour.",
    "offers_left_alone": "Its types, zone by zone, that are sold out or failing.",
    "closed": "1 while it buys nothing, as after repeated failures.",
    "oldest_launch_seconds": "The age of its oldest launch that has neither a ready node nor a confirmed end.",
}


def pool_metrics(models: Iterable[Model]) -> Iterator[Metric]:
    gauges = {
        name: GaugeMetricFamily(f"deadreckon_pool_{name}", text, labels=_LABELS) for name, text in _GAUGES.items()
    }
    limits = GaugeMetricFamily("deadreckon_pool_limit_used", "The share of a limit.", labels=(*_LABELS, "limit"))
    ended = CounterMetricFamily("deadreckon_pool_launches", "Launches that have ended.", labels=(*_LABELS, "outcome"))
    unbuyable = GaugeMetricFamily("deadreckon_unbuyable_pods", "Pods that no pool can buy for.", labels=["cluster"])
    for model in models:
        market = model.concern(Market)
        for name, pool in islice(pool_standings(model.state, market).items(), MOST_POOLS):
            labels = [model.cluster, name]
            values = {
                "nodes": pool["nodes"],
                "launches_in_flight": pool["launching"],
                "hourly_price": pool["price"],
                "proposed_hourly_price": pool["proposedPrice"],
                "offers_left_alone": len(pool["leftAlone"]),
                "closed": int(bool(pool["closed"]) and not pool["deleted"]),
                "oldest_launch_seconds": _oldest_launch(model, name) / SECOND,
            }
            for key, family in gauges.items():
                family.add_metric(labels, values[key])
            for limit in pool["limits"]:
                limits.add_metric([*labels, limit["limit"]], limit["share"])
            for outcome, count in pool["outcomes"].items():
                ended.add_metric([*labels, outcome], count)
        if market.pools.rows:
            groups = model.concern(Provisioning).explainer.unbuyable(is_thorough=False)
            unbuyable.add_metric([model.cluster], sum(map(len, groups.values())))
    yield from (*gauges.values(), limits, ended, unbuyable)


def _oldest_launch(model: Model, pool: str) -> int:
    purchases = model.concern(Market).purchases.rows.values()
    unsettled = (
        each for each in purchases if each.pool == pool and each.stage in ("requested", "registered", "abandoning")
    )
    return max((model.state.now - each.requested_at for each in unsettled), default=0)
