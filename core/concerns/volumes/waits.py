"""What a pod that has its node still needs written and seen for each of its claims."""

from deadreckon.core.inventory.charges import Thing
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.kernel.state import State
from deadreckon.core.placement.rules.bound_volumes import why_unusable
from deadreckon.core.placement.volumes.claims import (
    CHOSEN,
    FAILED,
    ORDERED,
    Want,
    as_terms,
    claims_of,
    is_bound,
    is_reserved_for,
    look_up,
    named_volume,
)
from deadreckon.core.scheduling.awaited import Awaited
from deadreckon.core.scheduling.writes import Write, guard
from deadreckon.schemas.base import Json
from deadreckon.schemas.concerns.volumes import VolumeBind, VolumeProvision
from deadreckon.schemas.kinds.claim import CLAIM
from deadreckon.schemas.kinds.volume import VOLUME

_BINDING = Reason("VolumeBinding", 'the claim "{claim}" to be bound to the volume "{volume}"')
_PROVISIONING = Reason("VolumeProvisioning", 'a volume to be provisioned for the claim "{claim}"')
_UNSEEN = Reason("VolumeUnknown", 'the volume "{volume}" of the claim "{claim}" to be seen')

_OUT_OF_REACH = Reason(
    "VolumeNodeConflict", 'the claim "{claim}" was bound to the volume "{volume}", which that node cannot reach'
)
_TAKEN = Reason("VolumeTaken", 'the volume "{volume}" is no longer free for the claim "{claim}"')
_ELSEWHERE = Reason("NodeSelectedByAnother", 'another scheduler selected {node} for the claim "{claim}"')
_PROVISIONER_FAILED = Reason("ProvisioningFailed", 'provisioning a volume for the claim "{claim}" failed there')
_REPLACED = Reason("ClaimReplaced", 'the claim "{claim}" is no longer bound')


def waits_of(state: State, pod: PodInfo) -> list[Awaited]:
    waits = []
    for key, claim in claims_of(pod.profile, state.objects):
        if reason := why_unusable(key, claim, pod.profile):
            return [_failure(reason)]
        assert claim
        wait = _for_named(state, pod, claim) if named_volume(claim) else _for_unbound(state, pod, key, claim)
        if wait:
            reason = wait.reason.about(claim=claim["name"])
            waits.append(wait._replace(reason=reason, objects=(f"{CLAIM.name}/{key}", *wait.objects)))
    return waits


def _failure(reason: Reason) -> Awaited:
    return Awaited(reason, has_failed=True)


def _for_named(state: State, pod: PodInfo, claim: Json) -> Awaited | None:
    name, grid = named_volume(claim), state.ledger.grid
    volume, slot = look_up(state.objects, VOLUME.name, name), grid.slots.get(pod.charged_node)
    if volume is None or not is_bound(claim):
        return Awaited((_BINDING if volume else _UNSEEN).about(volume=name), (f"{VOLUME.name}/{name}",))
    terms = volume["nodeAffinity"]
    if terms is not None and slot is not None and not grid.matching_any(as_terms(terms))[slot]:
        return _failure(_OUT_OF_REACH.about(volume=name))
    return None


def _for_unbound(state: State, pod: PodInfo, key: str, claim: Json) -> Awaited:
    node = pod.charged_node
    if (selected := claim.get("selectedNode", node)) != node:
        return _failure(_ELSEWHERE.about(node=selected))
    if "selectedNode" in claim:
        return Awaited(_PROVISIONING)
    if (ordered := Thing(ORDERED, key, node)) in pod.holds:
        if Thing(FAILED, key, node) in state.ledger.holders:
            return _failure(_PROVISIONER_FAILED)
        order = VolumeProvision(**guard(claim, pod), node=node, reason=f"{pod.full_name} is to run there")
        return Awaited(_PROVISIONING, writes=(Write(order, (ordered,)),))
    chosen = next((thing for thing in pod.holds if thing.kind == CHOSEN and thing.purpose == key), None)
    return _for_chosen(state, pod, chosen, claim) if chosen else _failure(_REPLACED)


def _for_chosen(state: State, pod: PodInfo, chosen: Thing, claim: Json) -> Awaited:
    volume, reason = look_up(state.objects, VOLUME.name, chosen.name), _BINDING.about(volume=chosen.name)
    is_reserved = volume is not None and is_reserved_for(volume, chosen.purpose, claim) and "terminating" not in volume
    is_free = volume is not None and "isFree" in volume and "traits" in claim and Want.of(claim).is_met_by(volume)
    if volume is None or not (is_reserved or is_free):
        return _failure(_TAKEN.about(volume=chosen.name))
    if is_reserved:
        # The controller takes it from here, whoever wrote the claimRef.
        return Awaited(reason, (f"{VOLUME.name}/{chosen.name}",))
    order = VolumeBind(
        **guard(volume, pod),
        claim_namespace=claim["namespace"],
        claim=claim["name"],
        claim_uid=claim["uid"],
        reason=f"the smallest free volume that suits it on {pod.charged_node}",
    )
    return Awaited(reason, writes=(Write(order, (chosen,)),))
