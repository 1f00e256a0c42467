"""Pools and launches as plain data, for `why`, `state`, metrics and the page. Nothing here decides anything."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict

from deadreckon.core import words
from deadreckon.core.buying.limits import PRICE, Allowance
from deadreckon.core.buying.market import Market
from deadreckon.core.buying.offers import Offer, OfferKey
from deadreckon.core.buying.purchases import ON_ITS_WAY
from deadreckon.core.kernel.state import State, span
from deadreckon.schemas.base import Json, format_time
from deadreckon.schemas.pools.declaration import as_price, in_millionths
from deadreckon.schemas.pools.rows import PurchaseRow, RunnerUp
from deadreckon.schemas.pools.supply_rows import LaunchRecordRow

_PODS_NAMED = 20
_OUTCOMES = ("joined", "soldOut", "failed", "unneeded", "found")


def offer_json(offer: Offer | PurchaseRow | RunnerUp) -> Json:
    key = offer.key if isinstance(offer, Offer) else offer
    zone = {} if isinstance(key, RunnerUp) else {"zone": key.zone}
    return {
        "pool": key.pool,
        "type": key.type,
        **zone,
        "capacityType": key.capacity_type,
        "price": as_price(offer.price),
    }


def wall_time(state: State, at: int) -> str:
    """The model's clock stands still while we cannot act, so this is as if it never had since, nor will."""
    return format_time(state.cluster.time + at - state.now)


def launch_standing(state: State, launch: str, purchase: PurchaseRow) -> Json:
    deadline = purchase.requested_at + span(state.policy.provisioning.join_seconds)
    pods = [state.pods[uid].full_name for uid in purchase.pods if uid in state.pods]
    return {
        "launch": launch,
        **offer_json(purchase),
        "stage": purchase.stage,
        "purpose": purchase.purpose,
        "since": wall_time(state, purchase.since_at if purchase.stage == "drafted" else purchase.requested_at),
        "deadline": wall_time(state, deadline) if purchase.stage in ON_ITS_WAY else None,
        "node": purchase.node or None,
        "machine": purchase.machine or None,
        "providerError": purchase.provider_error or None,
        "podCount": len(pods),
        "pods": sorted(pods)[:_PODS_NAMED],
        "runnerUp": purchase.runner_up and offer_json(purchase.runner_up),
        "replaces": list(purchase.replaces),
    }


def pool_standings(state: State, market: Market) -> dict[str, Json]:
    """By name, in order. The price is of its nodes, and of the machines that are yet to join."""
    if not market.pools.rows:
        return {}
    supply = market.supply
    shunned, closed = supply.shunned(), supply.closed_pools()
    standings = {}
    for name, row in sorted(market.pools.rows.items()):
        offers = {node: supply.offer_of(state.nodes[node]) for node in market.pools.nodes(name)}
        purchases = [each for each in market.purchases.rows.values() if each.pool == name]
        unjoined = [each for each in purchases if not each.node and each.stage in ("requested", "abandoning")]
        proposed = [each for each in purchases if each.stage == "proposed"]
        standing = standings[name] = {
            "deleted": row.deleted,
            "dryRun": market.pools.is_dry(name),
            "nodes": len(offers),
            "unpricedNodes": [node for node, offer in offers.items() if offer is None],
            "launching": sum(each.stage in ON_ITS_WAY for each in purchases),
            # Of those, the machines that only an audit has shown us. They may have leaked, and never join.
            "found": sum(each.stage in ON_ITS_WAY and each.purpose == "found" for each in purchases),
            "price": as_price(sum(each.price for each in (*offers.values(), *unjoined) if each)),
            "proposed": len(proposed),
            "proposedPrice": as_price(sum(each.price for each in proposed)),
            "types": _types(offers),
            "limits": [_limit(*each) for each in supply.limits.stated(name)],
            "leftAlone": [_shunned(key, str(reason)) for key, reason in sorted(shunned.items()) if key.pool == name],
            "closed": str(closed[name]) if name in closed else None,
            "refusal": row.refusal or None,
            **_record(state, supply.setbacks.records.get(name) or LaunchRecordRow()),
        }
        standing["notes"] = list(_notes(standing))
    return standings


def _record(state: State, record: LaunchRecordRow) -> Json:
    last = record.last_failure
    return {
        "outcomes": dict.fromkeys(_OUTCOMES, 0) | record.outcomes,
        "failuresInARow": record.failures,
        "pausedUntil": wall_time(state, record.paused_until) if record.paused_until > state.now else None,
        "lastFailure": last and asdict(last) | {"time": format_time(last.time)},
    }


def _types(offers: dict[str, Offer | None]) -> list[Json]:
    priced = {offer.key: offer for offer in offers.values() if offer}
    counts = Counter(offer.key for offer in offers.values() if offer)
    return [{**offer_json(priced[key]), "nodes": count} for key, count in sorted(counts.items())]


def _shunned(key: OfferKey, message: str) -> Json:
    return {"type": key.type, "zone": key.zone, "capacityType": key.capacity_type, "message": message}


def _limit(limit: Allowance, used: int) -> Json:
    """CPU is in millicores, and memory in bytes."""
    measure, most = limit.measure, limit.left
    name = f"{words.node_type(*limit.only)} {measure}" if limit.only else measure
    shown = [words.price(each) if measure == PRICE else words.amount(measure, each) for each in (used, most)]
    return {
        "limit": name,
        "used": as_price(used) if measure == PRICE else used,
        "most": as_price(most) if measure == PRICE else most,
        "share": used / most if most else 1.0,
        "text": f"{name} {shown[0]} of {shown[1]}",
    }


def _notes(standing: Json) -> Iterator[str]:
    if standing["deleted"]:
        yield "deleted"
    elif standing["closed"]:
        yield standing["closed"]
    elif standing["failuresInARow"]:
        yield f"{words.counted(standing['failuresInARow'], 'failure')} since a node last joined"
    if found := standing["found"]:
        yield f"its provider lists {words.counted(found, 'machine')} with no ready Node and no order, perhaps leaked"
    if standing["refusal"]:
        yield f"its last change was refused: {standing['refusal']}"
    if standing["dryRun"]:
        price = words.price(in_millionths(standing["proposedPrice"]))
        would = f": it would buy {words.counted(standing['proposed'], 'node')} at {price} an hour"
        yield "dry run" + (would if standing["proposed"] else "")
    if left_alone := standing["leftAlone"]:
        yield f"leaves alone {words.listed([words.offer(each) for each in left_alone])}"
    if unpriced := standing["unpricedNodes"]:
        yield f"no price for {words.listed(unpriced)}"
