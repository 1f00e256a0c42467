"""The model as plain data, for `state`, metrics and the web page."""

from collections import Counter

from deadreckon.core.concerns.fleets.rollout import LIVING
from deadreckon.core.inventory.pods import Pod
from deadreckon.core.inventory.profile import VM_SLOT
from deadreckon.core.model import Model
from deadreckon.schemas.base import Json, format_time

_ALWAYS_SHOWN = ("cpu", "memory", "pods")
_PENDING = ("gated", "queued", "stuck", "backoff", "parked")


def gauges(model: Model) -> dict[str, int]:
    """Cheap enough to call every second: nothing here visits the bound pods."""
    parts, state = model.parts, model.state
    off_node = state.pods.off_node.values()
    stages = Counter[str](pod.scheduling.stage for pod in off_node if pod.scheduling)
    hosts = parts.launches.hosts.values()
    rooms = Counter[str]()
    for buckets in parts.rooms.buckets.values():
        for bucket, keys in buckets.items():
            rooms[bucket.state] += len(keys)
    return {
        "nodes": len(state.nodes),
        "pods": len(state.pods),
        "pending": sum(stages[stage] for stage in _PENDING),
        "assumed": stages["assumed"],
        "reserved": stages["reserved"] + stages["nominated"] + len(parts.moves.rows),
        "vm_slots": sum(host.limit for host in hosts),
        "vm_held": sum(len(host.holders) for host in hosts),
        "vm_waiting": sum(len(host.waiting) for host in hosts),
        "permits_waiting": sum(pod.permit is not None and pod.permit.state == "waiting" for pod in off_node),
        "rooms": sum(rooms[each] for each in LIVING),
        "rooms_ready": rooms["ready"],
        "rooms_occupied": rooms["busy"],
        "draining": len(parts.drains.rows) - parts.drains.count("drained"),
        "revision": model.revision,
    }


def summarize(model: Model) -> Json:
    parts, state = model.parts, model.state
    progress = parts.passes.progress
    off_node = sorted(state.pods.off_node.values(), key=lambda pod: pod.full_name)
    return {
        "cluster": model.cluster,
        "offset": model.offset,
        "time": format_time(model.time),
        "revision": model.revision,
        "logic": model.logic,
        "mode": "shadow" if model.shadow else "live",
        "paused": model.paused,
        "acting": model.acting,
        "notActingBecause": parts.control.not_acting_reason(),
        "counts": gauges(model),
        "nodes": {name: node_summary(model, name) for name in sorted(state.nodes)},
        "unbound": {pod.full_name: _pod_summary(pod) for pod in off_node if pod.scheduling or pod.permit},
        "fleets": {key: fleet_summary(model, key) for key in sorted(parts.fleets.rows)},
        "consolidation": {
            "passes": progress.passes,
            "attemptedAt": progress.attempted_at_revision,
            "draining": {name: drain.stage for name, drain in sorted(parts.drains.rows.items())},
            "dryRun": sorted(parts.passes.dry_plans),
        },
    }


def standing(model: Model, key: str) -> str:
    """Of one charge in the ledger: confirmed, assumed or reserved."""
    pod = model.state.pods.get(key)
    if pod and pod.scheduling is None:
        return "confirmed"
    return "assumed" if pod and pod.scheduling and pod.scheduling.stage == "assumed" else "reserved"


def node_summary(model: Model, name: str) -> Json:
    state = model.state
    usage = state.ledger.usage(name)
    unconfirmed = {"assumed": Counter[str](), "reserved": Counter[str]()}
    for key in usage.loads.keys() - state.pods.by_node[name].pods.keys():
        unconfirmed[standing(model, key)].update(dict(usage.loads[key].needs))
    summary: Json = {
        "allocatable": dict(sorted(state.nodes[name]["allocatable"].items())),
        "requested": _amounts(usage.requested),
        **{kind: _amounts(amounts) for kind, amounts in unconfirmed.items()},
        "closed": sorted(state.ledger.closed.get(name, ())),
    }
    if host := model.parts.launches.hosts.get(name):
        counts = {"held": len(host.holders), "waiting": len(host.waiting), "launched": host.launched}
        summary["vmSlots"] = {"limit": host.limit, **counts, "failed": host.failed, "excluded": host.excluded}
    return summary


def _amounts(amounts: dict[str, int]) -> dict[str, int]:
    taken = {resource: amount for resource, amount in sorted(amounts.items()) if amount and resource != VM_SLOT}
    return dict.fromkeys(_ALWAYS_SHOWN, 0) | taken


def _pod_summary(pod: Pod) -> Json:
    scheduling, permit = pod.scheduling, pod.permit
    return {
        "stage": scheduling.stage if scheduling else "gated",
        "node": scheduling.target if scheduling else "",
        "permit": permit.state if permit else "",
        "message": (scheduling and scheduling.message) or (permit and permit.message) or "",
    }


def fleet_summary(model: Model, key: str) -> Json:
    """Its status, and its rooms by version and state."""
    versions: dict[str, dict[str, int]] = {}
    for bucket, keys in sorted(model.parts.rooms.buckets.get(key, {}).items()):
        if bucket.state != "stray":
            states = versions.setdefault(bucket.version, {})
            states[bucket.state] = states.get(bucket.state, 0) + len(keys)
    return {**model.parts.statuses.of(key), "versions": dict(sorted(versions.items()))}
