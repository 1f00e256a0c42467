"""The ResourceClaims that a pod uses."""

from typing import NotRequired

from typing_extensions import TypedDict

from deadreckon.schemas.base import Json
from deadreckon.schemas.kinds.pod_spec import Pod, PodSpec

# What logics before 6 call them among a shape's `unsupported`.
RESOURCE_CLAIMS = "resourceClaims"


class ClaimUse(TypedDict):
    # Empty until one is made from the template, and if none is needed.
    claim: str
    template: NotRequired[str]
    # The pod's UID, which a claim from a template must have as its owner.
    owner: NotRequired[str]
    unneeded: NotRequired[bool]
    # The pod has a node. So whoever asks where it fits asks for a successor, which gets a new claim from the template.
    forSuccessor: NotRequired[bool]


def claim_uses(pod: Pod) -> list[ClaimUse]:
    made = {each.name: each.resource_claim_name for each in pod.status.resource_claim_statuses}
    uses = []
    for each in pod.spec.resource_claims:
        use: ClaimUse = {"claim": each.resource_claim_name}
        if not each.resource_claim_name and each.resource_claim_template_name:
            use = {"claim": made.get(each.name, ""), "template": each.resource_claim_template_name}
            if use["claim"] and pod.metadata.uid:
                use["owner"] = pod.metadata.uid
            if each.name in made and not use["claim"]:
                use["unneeded"] = True
            if pod.spec.node_name:
                use["forSuccessor"] = True
        uses.append(use)
    return uses


def has_nameless_claim(spec: PodSpec) -> bool:
    """As when an older watcher has trimmed it."""
    return any(not (each.resource_claim_name or each.resource_claim_template_name) for each in spec.resource_claims)


def without_devices(fact: Json, logic: int) -> Json:
    """A pod, as logics before 6 read it."""
    shape = fact["shape"]
    if logic >= 6 or "deviceClaims" not in shape:
        return fact
    stated = shape.get("unsupported", [])
    named = len(stated) - len(shape.get("unreadable", ()))
    unsupported = [*sorted({*stated[:named], RESOURCE_CLAIMS}), *stated[named:]]
    later = {key: shape[key] for key in ("features", "unreadable") if key in shape}
    earlier = {key: value for key, value in shape.items() if key not in later}
    return {**fact, "shape": {**earlier, "unsupported": unsupported, **later}}
