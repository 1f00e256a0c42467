"""The model as plain data, for `state`, metrics and the web page."""

from collections import Counter

from deadreckon.core.buying.reservations import PlannedSpace
from deadreckon.core.concerns.fleets.concern import Fleets
from deadreckon.core.explain.node import load_of
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.kernel.concern import Concern, Gauge
from deadreckon.core.kernel.wiring import CONCERNS
from deadreckon.core.model import Model
from deadreckon.schemas.base import Json, format_time

GAUGES = (
    Gauge("nodes", "nodes", "Nodes in the model."),
    Gauge("pods", "pods", "Unfinished pods in the model."),
    Gauge("pending", "pending_pods", "Pods that wait for a node."),
    Gauge("assumed", "assumed_pods", "Pods that we bound and have not yet seen bound."),
    Gauge("reserved", "reserved_pods", "Pods that hold space on a node while they wait."),
    *(gauge for concern in CONCERNS for gauge in concern.gauges),
    Gauge("revision", "revision", "The cluster's revision."),
)

PENDING_STAGES = ("gated", "queued", "stuck", "backoff", "parked", "grouped")


def gauges(model: Model) -> dict[str, int]:
    """Cheap enough to call every second: nothing here visits the bound pods."""
    state = model.state
    off_node = state.pods.off_node.values()
    stages = Counter[str](pod.scheduling.stage for pod in off_node if pod.scheduling)
    # A pod that waits for a node which is being bought counts as pending.
    kept = sum(not isinstance(owner, PlannedSpace) for owner in state.ledger.reservations)
    return {
        "nodes": len(state.nodes),
        "pods": len(state.pods) - sum(pod.finished for pod in off_node),
        "pending": sum(stages[stage] for stage in PENDING_STAGES),
        "assumed": stages["assumed"],
        "reserved": stages["reserved"] + stages["nominated"] + stages["preparing"] + kept,
        **{key: value for concern in model.parts.concerns.all for key, value in concern.read_gauges().items()},
        "revision": model.revision,
    }


def summarize(model: Model) -> Json:
    state = model.state
    off_node = sorted(state.pods.off_node.values(), key=lambda pod: pod.full_name)
    summary = {
        "cluster": model.cluster,
        "offset": model.offset,
        "time": format_time(model.time),
        "revision": model.revision,
        "logic": model.logic,
        "mode": "shadow" if model.shadow else "live",
        "paused": model.paused,
        "acting": model.acting,
        "notActingBecause": str(state.not_acting_reason() or ""),
        "stale": state.liveness.staleness() is not None,
        "silent": [silence.to_json() for silence in state.liveness.silences()],
        "counts": gauges(model),
        "nodes": {name: node_summary(model, name) for name in sorted(state.nodes)},
        "unbound": {pod.full_name: _pod_summary(pod) for pod in off_node if pod.scheduling or pod.permit},
        "pendingElsewhere": {
            pod.full_name: {"scheduler": pod.fact["scheduler"]}
            for pod in off_node
            if pod.awaits_node and not (pod.scheduling or pod.permit)
        },
        "unlistedNodes": {
            name: {"pods": pods}
            for name in sorted(state.pods.by_node.keys() - state.nodes.keys())
            if (pods := sorted(pod.full_name for pod in state.pods.on(name)))
        },
    }
    model.parts.concerns.tell(Concern.summarize, summary)
    return summary


def standing(model: Model, key: str) -> str:
    """Of the charge of the pod with this UID: confirmed, assumed or reserved. Any other charge is reserved."""
    pod = model.state.pods.get(key)
    return pod.standing if pod else "reserved"


def node_summary(model: Model, name: str) -> Json:
    return load_of(model.parts.context, name)


def _pod_summary(pod: PodInfo) -> Json:
    scheduling, permit = pod.scheduling, pod.permit
    return {
        "stage": scheduling.stage if scheduling else "gated",
        "node": scheduling.target if scheduling else "",
        "permit": permit.state if permit else "",
        "message": (scheduling and scheduling.message) or (permit and permit.message) or "",
    }


def fleet_summary(model: Model, key: str) -> Json:
    """Its status, and its rooms by version and state."""
    return model.concern(Fleets).statuses.with_versions(key)
