"""What the page draws of one model. Every list but the nodes has a bound."""

import heapq
from collections import Counter
from itertools import islice

from deadreckon.console.page.devices_and_gangs import (
    DEVICES,
    devices_by_node,
    gang_message,
    gangs,
    node_notes,
    preparing,
)
from deadreckon.core import words
from deadreckon.core.buying.market import Market
from deadreckon.core.buying.purchases import ON_ITS_WAY
from deadreckon.core.buying.standing import pool_standings
from deadreckon.core.concerns.consolidation.concern import Consolidation
from deadreckon.core.concerns.fleets.concern import Fleets
from deadreckon.core.concerns.launches.concern import Launches
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.model import Model
from deadreckon.core.summary import fleet_summary, gauges
from deadreckon.history.travel.playback import Playback
from deadreckon.history.travel.series import MOST_FLEETS
from deadreckon.schemas.base import Json
from deadreckon.schemas.pools.declaration import in_millionths

_LISTED = 50
_ALWAYS_OFFERED = ("cpu", "memory", "pods")
_COMING = {"requested": "coming", "proposed": "proposed", "abandoning": "given up"}
_OF_A_POOL = ("nodes", "launching", "limits", "notes")


def frame_of(playback: Playback, resource: str) -> Json:
    model = playback.model
    waiting = [pod for pod in model.state.pods.off_node.values() if _is_waiting(pod)]
    placed = [pod for pod in model.state.pods.off_node.values() if _stage(pod) == "preparing"]
    devices = devices_by_node(model)
    permits = [pod for pod in waiting if pod.permit and pod.permit.state != "released"]
    pending = [pod for pod in waiting if not (pod.permit and pod.permit.state != "released")]
    extended = {name for node in model.state.nodes.values() for name in node["allocatable"] if "/" in name}
    fleets = sorted(model.concern(Fleets).declarations.rows)
    return {
        "mode": "shadow" if model.shadow else "live",
        "paused": model.paused,
        "notActingBecause": str(model.state.not_acting_reason() or ""),
        "stale": model.state.liveness.staleness() is not None,
        "silences": model.state.silence_notes(),
        "halted": playback.halted,
        "counts": gauges(model),
        "resource": resource,
        "resources": [*_ALWAYS_OFFERED, *([DEVICES] if devices else ()), *sorted(extended)[:_LISTED]],
        "nodes": _nodes(model, resource, devices),
        "nodeNotes": node_notes(model, resource, devices),
        "gangs": gangs(model, _LISTED),
        "preparing": {"total": len(placed), "items": [preparing(model, pod) for pod in _eldest(placed)]},
        "pools": _pools(model),
        "hosts": _hosts(model),
        "pending": {"total": len(pending), "items": [_pending(model, pod) for pod in _eldest(pending)]},
        "permits": {"total": len(permits), "items": [_permit(model, pod) for pod in _eldest(permits)]},
        "fleets": {"total": len(fleets), "items": [fleet_summary(model, key) for key in fleets[:MOST_FLEETS]]},
    }


def _nodes(model: Model, resource: str, devices: dict[str, Counter[str]]) -> list[list[str | int]]:
    """Name; allocatable, confirmed, assumed and reserved amounts; and what sets the node apart, if anything.

    One that has a price also has its type, and that price in words. Those on their way come last, as `launch/ID`.
    """
    state, ledger, market = model.state, model.state.ledger, model.concern(Market)
    unconfirmed = Counter[tuple[str, str]]()
    for owner in (*state.pods.off_node.values(), *ledger.reservations):
        if load := ledger.loads.get(owner):
            unconfirmed[load[1], owner.standing] += dict(load[0].needs).get(resource, 0)
    rows: list[list[str | int]] = []
    for name, node in sorted(state.nodes.items()):
        assumed, reserved = unconfirmed.get((name, "assumed"), 0), unconfirmed.get((name, "reserved"), 0)
        confirmed = ledger.usage(name).requested.get(resource, 0) - assumed - reserved
        rows.append([name, node["allocatable"].get(resource, 0), confirmed, assumed, reserved, _condition(model, name)])
        if resource == DEVICES and (counts := devices.get(name)):
            rows[-1][1:5] = counts["total"], counts["confirmed"], 0, counts["reserved"]
        if offer := market.supply.offer_of(node):
            rows[-1] += [words.node_type(offer.key.type, offer.key.capacity_type), words.price(offer.price)]
    for _, purchase in sorted(market.purchases.rows.items()):
        if not purchase.node and (mark := _COMING.get(purchase.stage)):
            name, total = purchase.expected["name"], purchase.expected["allocatable"].get(resource, 0)
            kind = words.node_type(purchase.type, purchase.capacity_type)
            kept = ledger.usage(name).requested.get(resource, 0)
            rows.append([name, total, 0, 0, kept, mark, kind, words.price(purchase.price)])
    return rows


def _pools(model: Model) -> Json:
    standings = pool_standings(model.state, model.concern(Market))
    items = [
        {"pool": name, **{key: pool[key] for key in _OF_A_POOL}, "price": words.price(in_millionths(pool["price"]))}
        for name, pool in islice(standings.items(), _LISTED)
    ]
    price = sum(in_millionths(pool["price"]) for pool in standings.values())
    return {"total": len(standings), "items": items, "price": words.price(price)}


def _condition(model: Model, name: str) -> str:
    node = model.state.nodes[name]
    if drain := model.concern(Consolidation).drains.rows.get(name):
        return "drained" if drain.stage == "drained" else "draining"
    if not node["ready"]:
        return "not ready"
    if node["unschedulable"]:
        return "cordoned"
    return "closed" if name in model.state.ledger.closed else ""


def _hosts(model: Model) -> Json:
    hosts = model.concern(Launches).hosts
    busiest = heapq.nsmallest(
        _LISTED, hosts.items(), key=lambda item: (not item[1].excluded, -len(item[1].waiting), item[0])
    )
    items = [
        {
            "node": name,
            "limit": host.limit,
            "holders": sorted((f"{each.namespace}/{each.name}", each.state) for each in host.holders.values())[
                :_LISTED
            ],
            "held": len(host.holders),
            "waiting": len(host.waiting),
            "excluded": host.excluded,
        }
        for name, host in busiest
    ]
    return {"total": len(hosts), "items": items}


def _stage(pod: PodInfo) -> str:
    return pod.scheduling.stage if pod.scheduling else ""


def _is_waiting(pod: PodInfo) -> bool:
    if pod.scheduling:
        return pod.scheduling.stage not in ("assumed", "preparing")
    return pod.permit is not None and pod.permit.state != "released"


def _eldest(pods: list[PodInfo]) -> list[PodInfo]:
    return heapq.nsmallest(
        _LISTED, pods, key=lambda pod: (pod.scheduling.since if pod.scheduling else 0, pod.full_name)
    )


def _pending(model: Model, pod: PodInfo) -> Json:
    assert pod.scheduling
    market = model.concern(Market)
    purchase = market.purchases.rows.get(market.reservations.launch_of(pod.uid) or "")
    stage = "node coming" if purchase and purchase.stage in (*ON_ITS_WAY, "ready") else pod.scheduling.stage
    message = (_stage(pod) == "grouped" and gang_message(model, pod)) or pod.scheduling.message
    return {"pod": pod.full_name, "stage": stage, "message": message}


def _permit(model: Model, pod: PodInfo) -> Json:
    assert pod.permit
    left = pod.permit.deadline_at - model.state.now if pod.permit.state == "waiting" else None
    return {"pod": pod.full_name, "state": pod.permit.state, "message": pod.permit.message, "left": left}
