"""From a Kubernetes object to its fact for the journal, or to a trimmed copy that is safe to publish."""

from collections.abc import Callable, Mapping
from typing import Any

from deadreckon.schemas import facts, names
from deadreckon.schemas import kubernetes as kube
from deadreckon.schemas.base import Json, parse_time, validate
from deadreckon.schemas.checks import checks_of
from deadreckon.schemas.quantity import in_units, thousandths
from deadreckon.schemas.shapes import host_port, node_terms, selector_of, shape_of

_KUBELET_MAX_PODS = 110
_LONGEST_GRACE = 10**8
_REACHABLE_FIRST = ("ExternalDNS", "ExternalIP", "InternalDNS", "InternalIP", "Hostname")
_ZONE_LABELS = ("topology.kubernetes.io/zone", "topology.kubernetes.io/region")


def trim(kind: str, raw: Json) -> Json:
    """Only what we read, still shaped like the object: no env values, commands or unrelated annotations."""
    parsed = validate(kube.KINDS[kind][1], raw)
    trimmed = parsed.model_dump(mode="json", by_alias=True, exclude_defaults=True)
    annotations = {key: text for key, text in parsed.metadata.annotations.items() if key in names.READ_ANNOTATIONS}
    if isinstance(parsed, kube.Pod):
        if checks := checks_of(parsed, raw):
            annotations[names.TEMPLATE_HASH] = checks["version"]
        if volumes := trimmed.get("spec", {}).get("volumes"):
            trimmed["spec"]["volumes"] = [volume for volume in volumes if volume.keys() - {"name"}]
    trimmed["metadata"].pop("annotations", None)
    if annotations:
        trimmed["metadata"]["annotations"] = annotations
    return {"kind": kind, **trimmed}


def fact_of(kind: str, raw: Json) -> Json:
    fact = dict(_FACTS[kind](validate(kube.KINDS[kind][1], raw), raw))
    if isinstance(raw.get("list"), str):
        fact["list"] = raw["list"]
    return fact


def _identity(metadata: kube.Metadata, namespace: str = "") -> facts.ObjectFact:
    return {
        "name": metadata.name,
        "uid": metadata.uid or f"{facts.DERIVED_UID}{namespace}/{metadata.name}",
        "version": int(metadata.resource_version or 0),
    }


def _pod(pod: kube.Pod, raw: Json) -> facts.PodFact:
    metadata, spec, status = pod.metadata, pod.spec, pod.status
    namespace = metadata.namespace or "default"
    identity = _identity(metadata, namespace)
    fact: facts.PodFact = {
        "name": identity["name"],
        "uid": identity["uid"],
        "version": identity["version"],
        "namespace": namespace,
        "scheduler": spec.scheduler_name or "default-scheduler",
        "phase": status.phase or "Pending",
        "shape": shape_of(pod, namespace),
    }
    if metadata.labels:
        fact["labels"] = dict(sorted(metadata.labels.items()))
    if spec.node_name:
        fact["node"] = spec.node_name
    if metadata.creation_timestamp:
        fact["created"] = parse_time(metadata.creation_timestamp)
    if any(condition.type == "Ready" and condition.holds for condition in status.conditions):
        fact["ready"] = True
    if status.start_time or status.phase == "Running":
        fact["started"] = True
    if metadata.deletion_timestamp:
        fact["terminating"] = True
    for owner in metadata.owner_references:
        if owner.controller:
            fact["owner"] = (owner.kind, owner.name, owner.uid or f"{namespace}/{owner.kind}/{owner.name}")
    if names.MIRROR_POD in metadata.annotations or fact.get("owner", ("",))[0] in ("DaemonSet", "Node"):
        fact["resident"] = True
    if metadata.annotations.get(names.DO_NOT_DISRUPT) == "true":
        fact["protected"] = True
    if spec.scheduling_gates:
        fact["gates"] = [gate.name for gate in spec.scheduling_gates]
    if checks := checks_of(pod, raw):
        fact["checks"] = checks
    if grace := max(spec.termination_grace_period_seconds, metadata.deletion_grace_period_seconds or 0, 0):
        fact["graceSeconds"] = min(grace, _LONGEST_GRACE)
    if spec.containers and spec.containers[0].image:
        fact["image"] = spec.containers[0].image
    if names.FLEET in metadata.labels:
        fact["playerPorts"] = [
            (port.name, number, port.protocol)
            for container in spec.containers
            for port in container.ports
            if (number := host_port(port, spec))
        ]
    return fact


def _node(node: kube.Node, _: Json) -> facts.NodeFact:
    metadata, status = node.metadata, node.status
    allocatable = {
        name: in_units(name, thousandths(text)) for name, text in (status.allocatable or status.capacity).items()
    }
    if allocatable:
        allocatable.setdefault("pods", _KUBELET_MAX_PODS)
    addresses = {each.type: each.address for each in reversed(status.addresses)}
    drained = metadata.annotations.get(names.DRAINED)
    return {
        **_identity(metadata),
        "labels": dict(sorted(metadata.labels.items())),
        "allocatable": dict(sorted(allocatable.items())),
        "taints": [(taint.key, taint.value, taint.effect) for taint in node.spec.taints],
        "unschedulable": node.spec.unschedulable,
        "ready": all(condition.holds for condition in status.conditions if condition.type == "Ready"),
        "address": next((addresses[kind] for kind in _REACHABLE_FIRST if kind in addresses), ""),
        "protected": "true"
        in (metadata.annotations.get(names.DO_NOT_DISRUPT), metadata.labels.get(names.DO_NOT_DISRUPT)),
        "drained": "removing" if drained == "removing" else "true" if drained else "",
    }


def _budget(budget: kube.PodDisruptionBudget, _: Json) -> facts.BudgetFact:
    namespace = budget.metadata.namespace or "default"
    observed = budget.status.observed_generation
    # The Eviction API allows nothing while the status lags the spec.
    stale = observed is not None and observed < budget.metadata.generation
    return {
        **_identity(budget.metadata, namespace),
        "namespace": namespace,
        "selector": selector_of(budget.spec.selector),
        "allowed": 0 if stale else budget.status.disruptions_allowed,
    }


def _claim(claim: kube.PersistentVolumeClaim, _: Json) -> facts.ClaimFact:
    namespace = claim.metadata.namespace or "default"
    usable = claim.status.phase in ("Bound", "") and not claim.metadata.deletion_timestamp
    return {
        **_identity(claim.metadata, namespace),
        "namespace": namespace,
        "volume": claim.spec.volume_name if usable else "",
        "singlePod": "ReadWriteOncePod" in claim.spec.access_modes,
    }


def _volume(volume: kube.PersistentVolume, _: Json) -> facts.VolumeFact:
    affinity = volume.spec.node_affinity
    terms = node_terms(affinity.required) if affinity and affinity.required else None
    labels = volume.metadata.labels
    # Older volumes state their zones in a label, joined by two underscores.
    if zones := [(key, "In", tuple(labels[key].split("__"))) for key in _ZONE_LABELS if key in labels]:
        terms = [zones] if terms is None else [term + zones for term in terms]
    return {**_identity(volume.metadata), "nodeAffinity": terms}


def _namespace(namespace: kube.Namespace, _: Json) -> facts.NamespaceFact:
    return {**_identity(namespace.metadata), "labels": dict(sorted(namespace.metadata.labels.items()))}


_FACTS: dict[str, Callable[[Any, Json], Mapping[str, object]]] = {
    "Pod": _pod,
    "Node": _node,
    "PodDisruptionBudget": _budget,
    "PersistentVolumeClaim": _claim,
    "PersistentVolume": _volume,
    "Namespace": _namespace,
}
