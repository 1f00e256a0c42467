"""Whether an object of a kind that we do not read would lead to pods."""

from deadreckon.schemas.base import Json

# They describe pods, or hold free text, and start none.
_INERT_KINDS = {"ConfigMap", "Secret", "CustomResourceDefinition", "PodTemplate"}


def may_make_pods(manifest: Json) -> bool:
    """It has a pod template, or what operators take in place of one: an image, a count of replicas, CPU or memory."""
    if manifest["kind"] in _INERT_KINDS:
        return False
    waiting: list[object] = [value for key, value in manifest.items() if key not in ("metadata", "status")]
    # YAML's aliases can reach one part many times.
    seen: set[int] = set()
    while waiting:
        part = waiting.pop()
        if isinstance(part, dict | list) and id(part) not in seen:
            seen.add(id(part))
            if isinstance(part, dict) and _describes_pods(part):
                return True
            waiting += part.values() if isinstance(part, dict) else part
    return False


def _describes_pods(part: Json) -> bool:
    amounts = (part.get(key) for key in ("requests", "limits"))
    return (
        isinstance(part.get("containers"), list)
        or isinstance(part.get("image"), str)
        # An Argo Rollout may borrow a Deployment's template.
        or "workloadRef" in part
        or any(type(part.get(key)) is int for key in ("replicas", "instances"))
        or any(isinstance(each, dict) and ("cpu" in each or "memory" in each) for each in amounts)
    )
