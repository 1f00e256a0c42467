"""Which devices a pod has or would get, and who has those of a node."""

from collections import Counter

from deadreckon.core.concerns.devices.allocations import things_of
from deadreckon.core.explain.answer import Answer
from deadreckon.core.inventory.charges import Thing
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.kernel.state import State
from deadreckon.core.placement.devices.holdings import ADMIN_ACCESS, DEVICE, SUCCESSOR, Purpose
from deadreckon.core.placement.devices.pools import Device
from deadreckon.core.placement.devices.stock import DeviceStock
from deadreckon.core.placement.rules.devices import uses_of
from deadreckon.schemas.base import Json


def _entry(claim: str, request: str, device: str, is_admin: bool, standing: str) -> Json:
    return {"claim": claim, "request": request, "device": device, "adminAccess": is_admin, "standing": standing}


def explain_pod(answer: Answer, state: State, stock: DeviceStock, pod: PodInfo) -> None:
    allocated = {
        use.key: claim["allocation"]["devices"]
        for use in uses_of(pod.profile)
        if (claim := stock.holdings.claim(use.key)) and "allocation" in claim
    }
    found = [
        _entry(key, request, device, is_admin, "allocated")
        for key, results in allocated.items()
        for request, device, is_admin in results
    ]
    things, standing = _chosen(state, pod)
    for thing in things:
        if thing.kind in (DEVICE, ADMIN_ACCESS) and (purpose := Purpose.of(thing)).claim not in allocated:
            rival = next(stock.holdings.rivals(thing.name, purpose.claim), "") if thing.kind == DEVICE else ""
            note = f"{standing}, once {rival} gives it up" if rival else standing
            found.append(_entry(purpose.claim, purpose.request, thing.name, thing.kind == ADMIN_ACCESS, note))
    answer.facts["devices"] = found
    if found:
        rows = (
            [each["claim"], each["request"], each["device"], each["standing"] + " (admin access)" * each["adminAccess"]]
            for each in found
        )
        answer.add("Devices").table(["Claim", "Request", "Device", "Standing"], rows, len(found))


def _chosen(state: State, pod: PodInfo) -> tuple[list[Thing], str]:
    if pod.charged_node or not pod.awaits_node:
        return things_of(pod), "chosen"
    node = state.placer.best(pod.profile, state.policy.placement.strategy_of(pod.profile.scheduler))
    return list(state.placer.takes(pod.profile, node)) if node else [], f"would be given on {node}"


def explain_node(answer: Answer, stock: DeviceStock, node: str) -> None:
    shelf = stock.shelf(node)
    if not (shelf.own or shelf.flaw):
        return
    found = answer.facts["devices"] = [{"device": each.id, "standing": _standing(stock, each)} for each in shelf.own]
    section = answer.add("Devices", f"A pool that it reaches is {shelf.flaw}." if shelf.flaw else "")
    section.table(["Device", "Standing"], (list(each.values()) for each in found), len(found))


def _standing(stock: DeviceStock, device: Device) -> str:
    having = sorted(stock.holdings.allocated.get(device.id, ()))
    purposes = {Purpose.of(thing)[:2] for thing in stock.holdings.held.get(device.id, ())}
    parts = [f"allocated to {claim}" for claim in having]
    for claim, uid in sorted(purposes):
        if uid == SUCCESSOR or claim not in having:
            parts.append(f"kept for {'the successor of ' * (uid == SUCCESSOR)}{claim}")
    if "unsupported" in device.fact:
        parts.append(f"not used, since it has {device.fact['unsupported']}")
    return ", ".join(parts) or "free"


def counts_on(stock: DeviceStock, node: str) -> dict[str, Json]:
    """Of its own devices, by driver."""
    own = stock.shelf(node).own
    free = Counter(each.driver for each in own if not (stock.holdings.is_taken(each.id) or "unsupported" in each.fact))
    totals = Counter(each.driver for each in own)
    return {driver: {"total": total, "free": free[driver]} for driver, total in sorted(totals.items())}
