"""From a pod's spec to its shape, by kube-scheduler's rules and the API server's defaults."""

from collections.abc import Mapping
from typing import Annotated, NotRequired

from typing_extensions import TypedDict

from deadreckon.schemas.kinds.pod_devices import RESOURCE_CLAIMS, ClaimUse, claim_uses, has_nameless_claim
from deadreckon.schemas.kinds.pod_gang import MembershipFact
from deadreckon.schemas.kinds.pod_requests import requests_of
from deadreckon.schemas.kinds.pod_spec import (
    Affinity,
    ContainerPort,
    Pod,
    PodAffinityTerm,
    PodSpec,
    SpreadConstraint,
    Volume,
)
from deadreckon.schemas.kinds.selectors import LabelSelector, Selector, equalities, node_term, node_terms, selector_of
from deadreckon.schemas.stored.fields import Since

# Disks whose attachment rules we do not model.
_INLINE_DISKS = ("aws_elastic_block_store", "azure_disk", "cinder", "gce_persistent_disk", "iscsi", "rbd")


class Term(TypedDict):
    """Pods that a pod wants to be near or far from."""

    topologyKey: str
    selector: Selector | None
    namespaces: list[str]
    namespaceSelector: NotRequired[Selector]
    weight: NotRequired[int]


class Spread(TypedDict):
    topologyKey: str
    selector: Selector | None
    maxSkew: int
    minDomains: int
    hard: bool
    honorAffinity: bool
    honorTaints: bool


class EphemeralClaims(TypedDict):
    """Those of a pod's claims that are made for it, and that it must own."""

    claims: list[str]
    pod: str
    # Empty in a manifest.
    uid: str


class ShapeFact(TypedDict, total=False):
    """What placement reads of a pod's spec. Replicas share one. A key that is absent has its empty value."""

    requests: dict[str, int]
    priority: int
    neverPreempts: bool
    # key, operator, value, effect
    tolerations: list[tuple[str, str, str, str]]
    nodeSelector: Selector
    # Any one of the selectors must match.
    nodeAffinity: list[Selector]
    preferredNodes: list[tuple[int, Selector]]
    # protocol, port, address ("" for every address)
    ports: list[tuple[str, int, str]]
    affinity: list[Term]
    antiAffinity: list[Term]
    # A negative weight repels.
    preferredPods: list[Term]
    spread: list[Spread]
    claims: list[str]
    unsupported: list[str]
    deviceClaims: Annotated[list[ClaimUse], Since(6)]
    # What its node must declare.
    features: Annotated[list[str], Since(3)]
    # The paths of fields that could not be read.
    unreadable: Annotated[list[str], Since(3)]
    ephemeral: Annotated[EphemeralClaims, Since(6)]
    gang: Annotated[MembershipFact, Since(6)]
    # The longest that it takes space once started.
    runSeconds: Annotated[int, Since(6)]


def shape_of(pod: Pod, namespace: str) -> ShapeFact:
    spec = pod.spec
    shape: ShapeFact = {"requests": requests_of(pod)}
    if spec.priority:
        shape["priority"] = spec.priority
    if spec.preemption_policy == "Never":
        shape["neverPreempts"] = True
    if spec.tolerations:
        shape["tolerations"] = [(t.key, t.operator or "Equal", t.value, t.effect) for t in spec.tolerations]
    if spec.node_selector:
        shape["nodeSelector"] = equalities(spec.node_selector)
    if ports := _host_ports(spec):
        shape["ports"] = ports
    if spec.affinity:
        _add_affinity(shape, spec.affinity, namespace, pod.metadata.labels)
    if spec.topology_spread_constraints:
        shape["spread"] = [_spread(each, pod.metadata.labels) for each in spec.topology_spread_constraints]
    if spec.volumes and (claims := _claims(pod)):
        shape["claims"] = claims
        if ephemeral := _ephemeral_claims(pod):
            shape["ephemeral"] = {"claims": ephemeral, "pod": pod.metadata.name, "uid": pod.metadata.uid}
    if spec.resource_claims and not has_nameless_claim(spec):
        shape["deviceClaims"] = claim_uses(pod)
    if unsupported := _unsupported(spec):
        shape["unsupported"] = unsupported
    if features := _features(spec):
        shape["features"] = features
    if pod.unreadable:
        shape["unreadable"] = list(pod.unreadable)
        # Every logic refuses what is unsupported.
        shape["unsupported"] = [*unsupported, *(f"the value of {field}" for field in pod.unreadable)]
    return shape


def host_port(port: ContainerPort, spec: PodSpec) -> int:
    return port.host_port or (port.container_port if spec.host_network else 0)


def _host_ports(spec: PodSpec) -> list[tuple[str, int, str]]:
    ports = set()
    for container in (*spec.containers, *(c for c in spec.init_containers if c.restart_policy == "Always")):
        for port in container.ports:
            if number := host_port(port, spec):
                ports.add((port.protocol or "TCP", number, "" if port.host_ip == "0.0.0.0" else port.host_ip))
    return sorted(ports)


def _add_affinity(shape: ShapeFact, affinity: Affinity, namespace: str, labels: Mapping[str, str]) -> None:
    if nodes := affinity.node_affinity:
        if nodes.required:
            shape["nodeAffinity"] = node_terms(nodes.required)
        if preferred := [(each.weight, term) for each in nodes.preferred if (term := node_term(each.preference))]:
            shape["preferredNodes"] = preferred
    if affinity.pod_affinity and affinity.pod_affinity.required:
        shape["affinity"] = [_term(each, namespace, labels) for each in affinity.pod_affinity.required]
    if affinity.pod_anti_affinity and affinity.pod_anti_affinity.required:
        shape["antiAffinity"] = [_term(each, namespace, labels) for each in affinity.pod_anti_affinity.required]
    for sign, pods in ((1, affinity.pod_affinity), (-1, affinity.pod_anti_affinity)):
        for each in pods.preferred if pods else ():
            weighted = _term(each.pod_affinity_term, namespace, labels)
            weighted["weight"] = sign * each.weight
            shape.setdefault("preferredPods", []).append(weighted)


def _narrowed(
    selector: LabelSelector | None, labels: Mapping[str, str], same: tuple[str, ...], other: tuple[str, ...] = ()
) -> Selector | None:
    """The selector with the pod's own values for `matchLabelKeys` and `mismatchLabelKeys` added."""
    requirements = selector_of(selector)
    if requirements is None:
        return None
    for operator, keys in (("In", same), ("NotIn", other)):
        requirements += [(key, operator, (labels[key],)) for key in keys if key in labels]
    return list(dict.fromkeys(requirements))


def _term(term: PodAffinityTerm, namespace: str, labels: Mapping[str, str]) -> Term:
    namespace_selector = selector_of(term.namespace_selector)
    fact: Term = {
        "topologyKey": term.topology_key,
        "selector": _narrowed(term.label_selector, labels, term.match_label_keys, term.mismatch_label_keys),
        "namespaces": sorted(term.namespaces) or ([namespace] if namespace_selector is None else []),
    }
    if namespace_selector is not None:
        fact["namespaceSelector"] = namespace_selector
    return fact


def _spread(constraint: SpreadConstraint, labels: Mapping[str, str]) -> Spread:
    return {
        "topologyKey": constraint.topology_key,
        "selector": _narrowed(constraint.label_selector, labels, constraint.match_label_keys),
        "maxSkew": constraint.max_skew,
        "minDomains": constraint.min_domains,
        "hard": constraint.when_unsatisfiable == "DoNotSchedule",
        "honorAffinity": constraint.node_affinity_policy == "Honor",
        "honorTaints": constraint.node_taints_policy == "Honor",
    }


def _claims(pod: Pod) -> list[str]:
    volumes = pod.spec.volumes
    named = [volume.persistent_volume_claim.claim_name for volume in volumes if volume.persistent_volume_claim]
    return sorted({*named, *_ephemeral_claims(pod)})


def _ephemeral_claims(pod: Pod) -> list[str]:
    return sorted({f"{pod.metadata.name}-{volume.name}" for volume in pod.spec.volumes if volume.ephemeral})


def _features(spec: PodSpec) -> list[str]:
    found = set()
    for container in (*spec.containers, *spec.init_containers):
        if any(rule.action == "RestartAllContainers" for rule in container.restart_policy_rules):
            found.add("RestartAllContainersOnContainerExits")
        if any(mount.bind_mount_options for mount in container.volume_mounts):
            found.add("VolumeBindMountOptions")
    if spec.host_network and not spec.host_users:
        found.add("UserNamespacesHostNetworkSupport")
    return sorted(found)


def _unsupported(spec: PodSpec) -> list[str]:
    found = [
        f"volumes.{Volume.model_fields[disk].alias}"
        for volume in spec.volumes
        for disk in _INLINE_DISKS
        if getattr(volume, disk)
    ]
    if spec.resource_claims and has_nameless_claim(spec):
        found.append(RESOURCE_CLAIMS)
    if spec.scheduling_group:
        found.append("schedulingGroup")
    if spec.workload_ref:
        found.append("workloadRef")
    return sorted(set(found))
