"""For `why`: how each of a pod's claims stands, and the volume that it has or would get."""

from collections.abc import Sequence

from deadreckon.core import words
from deadreckon.core.explain.answer import Answer
from deadreckon.core.inventory.charges import Thing
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.kernel.concern import Concern, Context
from deadreckon.core.kernel.state import State
from deadreckon.core.placement.rules.bound_volumes import why_not_ours, why_unusable
from deadreckon.core.placement.volumes.advice import size
from deadreckon.core.placement.volumes.claims import (
    CHOSEN,
    ORDERED,
    Want,
    claims_of,
    class_name,
    is_bound,
    named_volume,
)
from deadreckon.core.placement.volumes.stock import VolumeStock
from deadreckon.schemas.base import Json


def tell_claims(answer: Answer, context: Context, pod: PodInfo) -> None:
    state, node, things = context.state, pod.charged_node, pod.holds
    kept = None if node else context.concerns.ask(Concern.space_kept_for, pod)
    with state.ledger.trial(without=[kept] if kept else []):
        if not node and pod.awaits_node:
            node = state.placer.best(pod.profile, state.policy.placement.strategy_of(pod.profile.scheduler)) or ""
            things = state.placer.takes(pod.profile, node) if node else ()
        claims = [
            {"claim": key, **_standing(state, pod, key, claim, node, things), **_asked(claim)}
            for key, claim in claims_of(pod.profile, state.objects)
        ]
    answer.facts["claims"] = claims
    rows = (
        [each["claim"], each["class"] or "", size(each["bytes"]) if each["bytes"] else "", each["summary"]]
        for each in claims
    )
    answer.add("Volumes").table(["Claim", "Class", "Size", "Standing"], rows, len(claims))


def _asked(claim: Json | None) -> Json:
    traits = (claim or {}).get("traits", {})
    return {"class": traits.get("storageClass") or None, "bytes": traits.get("bytes")}


def _told(state: str, summary: str, volume: str | None = None) -> Json:
    return {"state": state, "volume": volume, "summary": summary}


def _standing(state: State, pod: PodInfo, key: str, claim: Json | None, node: str, things: Sequence[Thing]) -> Json:
    if reason := why_unusable(key, claim, pod.profile):
        return _told("unusable", str(reason))
    assert claim
    if volume := named_volume(claim):
        standing = "bound" if is_bound(claim) else "binding"
        return _told(standing, f"{standing} to {volume}", volume)
    if reason := why_not_ours(claim, state.objects):
        return _told("immediate", f"Kubernetes is to bind it: {reason}")
    if selected := claim.get("selectedNode"):
        has_gone = "" if selected in state.nodes else ", which has gone; the selection is taken back within a minute"
        return _told("provisioning", f"being provisioned for {selected}{has_gone}")
    for thing in things:
        if thing.kind == CHOSEN and thing.purpose == key and pod.charged_node:
            return _told("binding", f"is to get {thing.name}", thing.name)
        if thing.kind == CHOSEN and thing.purpose == key:
            return _told("unbound", f"would get {thing.name} on {node}", thing.name)
        if thing.kind == ORDERED and thing.name == key and pod.charged_node:
            return _told("provisioning", f"is to be provisioned for {node}")
        if thing.kind == ORDERED and thing.name == key:
            return _told("unbound", f"would be provisioned for {node}")
    stock = state.ledger.stock(VolumeStock)
    supply, failed = stock.supply(class_name(claim)), sorted(stock.failed_nodes(key))
    free = words.counted(supply.count_suitable(Want.of(claim)), "suitable free volume")
    provisioner = "a provisioner" if supply.provisioner.topologies else "no provisioner"
    failures = f", which has just failed for {words.listed(failed)}" if failed else ""
    return _told("unbound", f"unbound; its class has {free}, and {provisioner}{failures}")
