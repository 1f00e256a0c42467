"""What the page draws of one model. Every list but the nodes has a bound."""

import heapq
from collections import Counter

from deadreckon.console.page.devices_and_gangs import DEVICES, devices_by_node, gangs, node_notes
from deadreckon.console.page.rooms import fleets, room_figures
from deadreckon.console.page.waiting import LISTED, never_bound, waiting_lists
from deadreckon.core import words
from deadreckon.core.buying.market import Market
from deadreckon.core.buying.purchases import ON_ITS_WAY
from deadreckon.core.buying.standing import pool_standings
from deadreckon.core.concerns.consolidation.concern import Consolidation
from deadreckon.core.concerns.launches.concern import Launches
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.model import Model
from deadreckon.core.summary import gauges
from deadreckon.history.travel.playback import Playback
from deadreckon.schemas.base import Json
from deadreckon.schemas.pools.declaration import as_price, in_millionths
from deadreckon.schemas.pools.rows import PurchaseRow

_ALWAYS_OFFERED = ("cpu", "memory", "pods")
_COMING = {"requested": "coming", "proposed": "proposed", "abandoning": "given up"}
_OF_A_POOL = ("nodes", "limits", "notes", "types")
_TYPES_LISTED = 12
_UNSTARTED = ("granted", "launched")


def frame_of(playback: Playback, resource: str, has_record: bool = True) -> Json:
    """The model counts its own commands as done. Without a record, or in shadow mode, none of them was."""
    model = playback.model
    is_applied = has_record and not model.shadow
    devices, counts = devices_by_node(model), gauges(model)
    unbound = never_bound(model, playback.recent.unsent_binds()) if is_applied else set()
    counts = counts | {"assumed": counts["assumed"] - len(unbound)}
    extended = {name for node in model.state.nodes.values() for name in node["allocatable"] if "/" in name}
    return {
        "mode": "shadow" if model.shadow else "live",
        "isApplied": is_applied,
        "paused": model.paused,
        "notActingBecause": str(model.state.not_acting_reason() or ""),
        "stale": model.state.liveness.staleness() is not None,
        "silences": model.state.silence_notes(),
        "halted": playback.halted,
        "counts": counts,
        "seenCounts": counts if has_record else counts | _seen_counts(model),
        "resource": resource,
        "resources": [*_ALWAYS_OFFERED, *([DEVICES] if devices else ()), *sorted(extended)[:LISTED]],
        "nodes": _nodes(model, resource, devices, has_record, unbound),
        "nodeNotes": node_notes(model, resource, devices, is_applied),
        "gangs": gangs(model, LISTED),
        "pools": _pools(model, has_record),
        "hosts": _hosts(model),
        "fleets": fleets(model, has_record),
        "strays": _strays(model),
        "terminating": sum(1 for pod in model.state.pods.values() if pod.profile.terminating and pod.node),
        **waiting_lists(model, is_applied, unbound),
    }


def _seen_counts(model: Model) -> dict[str, int]:
    holders = (each for host in model.concern(Launches).hosts.values() for each in host.holders.values())
    drains = model.concern(Consolidation).drains.rows
    return {
        "vm_held": sum(each.state not in _UNSTARTED for each in holders),
        "draining": sum(drain.stage not in ("cordoning", "drained") for drain in drains.values()),
        **room_figures(model),
    }


def _is_unsent(purchase: PurchaseRow, has_record: bool) -> bool:
    exists = purchase.machine or purchase.node or purchase.purpose == "found"
    return not (has_record or exists) and purchase.stage in ("requested", "abandoning")


def _nodes(
    model: Model, resource: str, devices: dict[str, Counter[str]], has_record: bool, unbound: set[PodInfo]
) -> list[list[str | int]]:
    """Name; allocatable, confirmed, assumed and reserved amounts; and what sets the node apart, if anything.

    One that has a price also has its type, and that price in words. Those on their way come last, as `launch/ID`.
    """
    state, ledger, market = model.state, model.state.ledger, model.concern(Market)
    unconfirmed = Counter[tuple[str, str]]()
    for owner in (*state.pods.off_node.values(), *ledger.reservations):
        if load := ledger.loads.get(owner):
            standing = "unsent" if owner in unbound else owner.standing
            unconfirmed[load[1], standing] += dict(load[0].needs).get(resource, 0)
    rows: list[list[str | int]] = []
    for name, node in sorted(state.nodes.items()):
        assumed, reserved = unconfirmed.get((name, "assumed"), 0), unconfirmed.get((name, "reserved"), 0)
        confirmed = ledger.usage(name).requested.get(resource, 0) - assumed - reserved
        confirmed -= unconfirmed.get((name, "unsent"), 0)
        mark = _condition(model, name, has_record)
        rows.append([name, node["allocatable"].get(resource, 0), confirmed, assumed, reserved, mark])
        if resource == DEVICES and (counts := devices.get(name)):
            rows[-1][1:5] = counts["total"], counts["confirmed"], 0, counts["reserved"]
        if offer := market.supply.offer_of(node):
            rows[-1] += [words.node_type(offer.key.type, offer.key.capacity_type), words.price(offer.price)]
    for _, purchase in sorted(market.purchases.rows.items()):
        if not purchase.node and purchase.stage in _COMING:
            mark = _COMING["proposed" if _is_unsent(purchase, has_record) else purchase.stage]
            if purchase.purpose == "found" and purchase.stage in ON_ITS_WAY:
                mark = "leaked?"
            name, total = purchase.expected["name"], purchase.expected["allocatable"].get(resource, 0)
            kind = words.node_type(purchase.type, purchase.capacity_type)
            kept = ledger.usage(name).requested.get(resource, 0)
            rows.append([name, total, 0, 0, kept, mark, kind, words.price(purchase.price)])
    return rows


def _pools(model: Model, has_record: bool) -> Json:
    """A price is of the machines that exist or were ordered. What we would order stands apart."""
    market, items, total = model.concern(Market), [], 0
    for name, pool in pool_standings(model.state, market).items():
        purchases = [each for each in market.purchases.rows.values() if each.pool == name]
        unsent = [each for each in purchases if _is_unsent(each, has_record)]
        # One that has a Node is among the nodes, and one that was only found may never come.
        coming = [each for each in purchases if each.stage in ON_ITS_WAY and not each.node and each.purpose != "found"]
        unsent_price = sum(each.price for each in unsent)
        total += (price := in_millionths(pool["price"]) - unsent_price)
        items.append(
            {
                "pool": name,
                **{key: pool[key] for key in _OF_A_POOL},
                "types": pool["types"][:_TYPES_LISTED],
                "launching": sum(not _is_unsent(each, has_record) for each in coming),
                "price": words.price(price),
                "unsent": len(unsent),
                "unsentPrice": words.price(unsent_price),
            }
        )
    return {"total": len(items), "items": items[:LISTED], "price": words.price(total), "perHour": as_price(total)}


def _condition(model: Model, name: str, has_record: bool) -> str:
    node, consolidation = model.state.nodes[name], model.concern(Consolidation)
    drain = consolidation.drains.rows.get(name)
    # Any later stage has seen the taint.
    if drain and (has_record or drain.stage != "cordoning"):
        return "drained" if drain.stage == "drained" else "draining"
    if not node["ready"]:
        return "not ready"
    if node["unschedulable"]:
        return "cordoned"
    if drain or name in consolidation.passes.dry_plans:
        return "would drain"
    if name in model.state.ledger.closed:
        return "closed" if has_record else "would close"
    return ""


def _strays(model: Model) -> Json:
    """Pods that are bound to a node which the cluster does not have. They are on no card of the map."""
    pods, nodes = model.state.pods, model.state.nodes
    strays = [(pod.full_name, name) for name in pods.by_node.keys() - nodes.keys() for pod in pods.on(name) if pod.node]
    items = [{"pod": pod, "node": node} for pod, node in heapq.nsmallest(LISTED, strays)]
    return {"total": len(strays), "items": items}


def _hosts(model: Model) -> Json:
    hosts = model.concern(Launches).hosts
    busiest = heapq.nsmallest(
        LISTED, hosts.items(), key=lambda item: (not item[1].excluded, -len(item[1].waiting), item[0])
    )
    items = [
        {
            "node": name,
            "limit": host.limit,
            "holders": sorted((f"{each.namespace}/{each.name}", each.state) for each in host.holders.values())[:LISTED],
            "held": len(host.holders),
            "waiting": len(host.waiting),
            "excluded": host.excluded,
        }
        for name, host in busiest
    ]
    return {"total": len(hosts), "items": items}
