"""What the page draws of the pods that are not bound yet."""

import heapq
from collections import Counter
from collections.abc import Callable, Collection

from deadreckon.console.page.devices_and_gangs import gang_message, preparing
from deadreckon.console.pending import PendingKind, pending_pods
from deadreckon.core import words
from deadreckon.core.buying.market import Market
from deadreckon.core.buying.purchases import ON_ITS_WAY
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.model import Model
from deadreckon.schemas.base import Json

LISTED = 50

_WOULD = {"assumed": "would bind", "preparing": "would prepare", "reserved": "would hold", "nominated": "would preempt"}


def never_bound(model: Model, unsent_binds: Collection[str]) -> set[PodInfo]:
    """The pods that the replay has assumed on the strength of a bind that was never sent."""
    pods = model.state.pods
    return {pods[uid] for uid in unsent_binds if uid in pods and _stage(pods[uid]) == "assumed"}


def waiting_lists(model: Model, is_applied: bool, unbound: set[PodInfo]) -> Json:
    off_node = model.state.pods.off_node.values()
    pending = pending_pods(model, is_applied)
    for pod in unbound:
        pending[pod] = "unsent"
    permits = [pod for pod in off_node if pod.permit and pod.permit.state != "released"]
    return {
        "pending": {
            **_listed(pending, lambda pod: _pending(model, pod, pending[pod], is_applied)),
            "kinds": Counter(pending.values()),
        },
        "preparing": _listed([pod for pod in off_node if _stage(pod) == "preparing"], lambda p: preparing(model, p)),
        "preempting": _listed([pod for pod in off_node if _stage(pod) == "nominated"], _preempting),
        "permits": _listed(permits, lambda pod: _permit(model, pod)),
    }


def _listed(pods: Collection[PodInfo], item: Callable[[PodInfo], Json]) -> Json:
    def age(pod: PodInfo) -> tuple[int, str]:
        return pod.scheduling.since if pod.scheduling else pod.fact.get("created", 0), pod.full_name

    return {"total": len(pods), "items": [item(pod) for pod in heapq.nsmallest(LISTED, pods, key=age)]}


def _stage(pod: PodInfo) -> str:
    return pod.scheduling.stage if pod.scheduling else ""


def _pending(model: Model, pod: PodInfo, kind: PendingKind, is_applied: bool) -> Json:
    item = {"pod": pod.full_name, "kind": kind, "scheduler": pod.fact["scheduler"], "node": ""}
    held = pod.permit.message if pod.permit else ""
    if not held and (gates := pod.fact.get("gates")):
        held = f"It waits for its scheduling gates: {words.listed(gates)}."
    if not pod.scheduling:
        return item | {"stage": kind, "message": held}
    stage, message = pod.scheduling.stage, pod.scheduling.message or held
    if kind == "unsent" and is_applied:
        message = f"Only the replay binds it to {pod.scheduling.target}."
        return item | {"stage": "bind never sent", "message": message}
    if kind == "unsent":
        if stage == "preparing":
            message = f"It would wait for {preparing(model, pod)['awaits']}."
        return item | {"stage": _WOULD[stage], "message": message, "node": pod.scheduling.target}
    if stage == "grouped":
        message = gang_message(model, pod) or message
    market = model.concern(Market)
    purchase = market.purchases.rows.get(market.reservations.launch_of(pod.uid) or "")
    if purchase and purchase.stage in (*ON_ITS_WAY, "ready"):
        is_coming = is_applied or purchase.machine or purchase.node
        return item | {"stage": "node coming" if is_coming else "would buy a node", "message": message}
    return item | {"stage": stage, "message": message}


def _preempting(pod: PodInfo) -> Json:
    assert pod.scheduling
    return {"pod": pod.full_name, "node": pod.scheduling.target, "victims": len(pod.scheduling.victims)}


def _permit(model: Model, pod: PodInfo) -> Json:
    assert pod.permit
    left = pod.permit.deadline_at - model.state.now if pod.permit.state == "waiting" else None
    return {"pod": pod.full_name, "state": pod.permit.state, "message": pod.permit.message, "left": left}
