"""Prometheus metrics for each fleet."""

import heapq
from collections.abc import Iterable, Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from deadreckon.core.concerns.fleets.concern import Fleets
from deadreckon.core.concerns.fleets.tally import LIVING, Tally
from deadreckon.core.model import Model

# Of a cluster. Any producer can declare fleets, and each one is a set of series.
MOST_FLEETS = 500
# Prometheus gives `namespace` to the scraped pod's own.
_LABELS = ("cluster", "fleet_namespace", "fleet")


def fleet_metrics(models: Iterable[Model]) -> Iterator[Metric]:
    rooms = GaugeMetricFamily("deadreckon_fleet_rooms", "A fleet's rooms, by state.", labels=(*_LABELS, "state"))
    desired = GaugeMetricFamily("deadreckon_fleet_desired_rooms", "The rooms that it should have.", labels=_LABELS)
    old = GaugeMetricFamily("deadreckon_fleet_old_rooms", "Its rooms that are to be replaced.", labels=_LABELS)
    stalled = GaugeMetricFamily("deadreckon_fleet_stalled", "1 while it is Stalled or Refused.", labels=_LABELS)
    crashes = CounterMetricFamily("deadreckon_fleet_crashes", "Its rooms that have crashed.", labels=_LABELS)
    requests = CounterMetricFamily("deadreckon_fleet_requests", "Requests for its rooms.", labels=(*_LABELS, "result"))
    omitted = GaugeMetricFamily("deadreckon_fleets_omitted", "Fleets that have no series.", labels=["cluster"])
    for model in models:
        fleets = model.concern(Fleets)
        rows = fleets.declarations.rows
        keys = [key for key, fleet in rows.items() if fleet.status.get("state") != "Deleted"]
        omitted.add_metric([model.cluster], max(len(keys) - MOST_FLEETS, 0))
        for key in heapq.nsmallest(MOST_FLEETS, keys):
            fleet = rows[key]
            tally, labels = Tally(fleets.rooms, key, fleet), [model.cluster, fleet.namespace, fleet.name]
            for state in (*LIVING, "deleting"):
                rooms.add_metric([*labels, "occupied" if state == "busy" else state], tally.count(state))
            desired.add_metric(labels, fleets.declarations.desired_now(key, tally.count("busy")))
            old.add_metric(labels, tally.count(*LIVING, old=True))
            stalled.add_metric(labels, int(fleet.status.get("state") in ("Stalled", "Refused")))
            crashes.add_metric(labels, fleet.crash_count)
            for result, count in ({"Allocated": 0, "NoReadyRoom": 0} | fleet.answers).items():
                requests.add_metric([*labels, result], count)
    yield from (rooms, desired, old, stalled, crashes, requests, omitted)
