"""Whether a fact is past a limit, and the small one that the model keeps in its place.

Leaving an object out would hide it. Its stand-in errs towards doing nothing: it frees no space, and allows no eviction.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from deadreckon.schemas import limits
from deadreckon.schemas.base import Json
from deadreckon.schemas.kinds.oversized_devices import DEVICE_HANDLING
from deadreckon.schemas.limits import Limit, first_passed, size_of

Amounts = Iterator[tuple[Limit, int]]

# Above any name, label or image that works.
_LONGEST_TEXT = 512
_IDENTITY = ("name", "namespace", "uid", "node", "list")
_POD_TERMS = ("affinity", "antiAffinity", "preferredPods", "spread")
_SELECTING = frozenset((*_POD_TERMS, "nodeSelector", "nodeAffinity", "preferredNodes"))
_COUNTED = {
    "requests": limits.RESOURCES,
    "ports": limits.HOST_PORTS,
    "claims": limits.CLAIMS,
    "deviceClaims": limits.DEVICE_CLAIMS,
    "tolerations": limits.TOLERATIONS,
}
_ORDINARY = frozenset(("requests", "priority", "neverPreempts", "tolerations", "runSeconds"))
# What one list or map may keep in a stand-in.
_PART_BYTES = 16 * 1024


class Oversized(NamedTuple):
    stand_in: Json
    message: str


def oversized(kind: str, fact: Json) -> Oversized | None:
    if kind not in HANDLING:
        return None
    amounts_of, stand_in_for, consequence = HANDLING[kind]
    if (limit := first_passed(amounts_of(fact))) is None:
        # The watcher may have had to cut it down for Kafka.
        cause = fact["shape"].get("unreadable", ("",))[0] if kind == "Pod" else ""
        return Oversized(fact, f"It has {cause}. {consequence}.") if cause.startswith(limits.PAST_LIMIT) else None
    stand_in = _with_short_texts(stand_in_for(fact, limit)) | {key: fact[key] for key in _IDENTITY if key in fact}
    return Oversized(stand_in, f"It has {limit}. {consequence}.")


def is_ordinary_pod(pod: Mapping[str, Any]) -> bool:
    """A quick way to know of most pods that they are not `oversized`."""
    shape = pod["shape"]
    return (
        _ORDINARY.issuperset(shape)
        and "gates" not in pod
        and "checks" not in pod
        and len(shape["requests"]) <= limits.RESOURCES.most
        and len(shape.get("tolerations", ())) <= limits.TOLERATIONS.most
        and len(pod.get("labels", ())) <= limits.LABELS.most
        and size_of(pod) <= limits.POD_BYTES.most
    )


def _with_short_texts(value: Any) -> Any:
    if isinstance(value, dict):
        return {key[:_LONGEST_TEXT]: _with_short_texts(value[key]) for key in sorted(value)}
    if isinstance(value, list | tuple):
        return type(value)(map(_with_short_texts, value))
    return value[:_LONGEST_TEXT] if isinstance(value, str) else value


def _some(items: Iterable[Any], limit: Limit, weight: Callable[[Any], int] = lambda _: 1) -> list[Any]:
    """As many as fit, in their order, and each whole."""
    kept, space, count = [], _PART_BYTES, limit.most
    for item in items:
        if (size := size_of(item)) <= space and weight(item) <= count:
            kept.append(item)
            space, count = space - size, count - weight(item)
    return kept


def _precedence(key: str) -> tuple[bool, bool, int, str]:
    """Our own keys, then those of Kubernetes, such as a node's zone, then the shortest."""
    return not key.startswith("deadreckon.io/"), "kubernetes.io/" not in key, len(key), key


def _some_of(found: Json, limit: Limit) -> Json:
    return dict(_some(((key, found[key]) for key in sorted(found, key=_precedence)), limit))


def _values_in(selector: Any) -> int:
    return sum(len(values) for _, _, values in selector or ())


def _selector_amounts(shape: Json) -> Amounts:
    terms = [term for key in _POD_TERMS for term in shape.get(key, ())]
    yield limits.POD_TERMS, len(terms)
    of_pods = [term.get(key) or () for term in terms for key in ("selector", "namespaceSelector")]
    preferred = (selector for _, selector in shape.get("preferredNodes", ()))
    of_nodes = (shape.get("nodeSelector", ()), *shape.get("nodeAffinity", ()), *preferred)
    yield limits.REQUIREMENTS, sum(map(len, (*of_pods, *of_nodes)))
    namespaces = sum(len(term.get("namespaces", ())) for term in terms)
    yield limits.POD_SELECTOR_VALUES, sum(map(_values_in, of_pods)) + namespaces


def _pod_amounts(pod: Json) -> Amounts:
    shape = pod["shape"]
    yield limits.RESOURCES, len(shape["requests"])
    # Many pods state nothing else.
    if len(shape) > 1:
        for key, limit in _COUNTED.items():
            if key in shape:
                yield limit, len(shape[key])
        if not _SELECTING.isdisjoint(shape):
            yield from _selector_amounts(shape)
    if "gates" in pod:
        yield limits.GATES, len(pod["gates"])
    if "checks" in pod:
        yield limits.CHECKS, len(pod["checks"]["names"])
    yield limits.LABELS, len(pod.get("labels", ()))
    yield limits.POD_BYTES, size_of(pod)


def _pod(pod: Json, limit: Limit) -> Json:
    """`unreadable` keeps it from being placed, moved or preempted."""
    stated, is_bound = pod["shape"], "node" in pod
    shape: Json = {"priority": stated["priority"]} if "priority" in stated else {}
    # What it takes of its node is kept whole. It may be assumed on one before it is seen there.
    for key in ("requests", "ports", "claims"):
        if key in stated and (is_bound or len(stated[key]) <= _COUNTED[key].most):
            shape[key] = stated[key]
    shape.setdefault("requests", _some_of(stated["requests"], limits.RESOURCES))
    apart = {"antiAffinity": stated.get("antiAffinity", ())}
    if apart["antiAffinity"] and size_of(apart) <= _PART_BYTES and not first_passed(_selector_amounts(apart)):
        shape |= apart
    pod = {**pod, "shape": {**shape, "unreadable": [str(limit)], "unsupported": [str(limit)]}}
    if "labels" in pod:
        pod["labels"] = _some_of(pod["labels"], limits.LABELS)
    if "playerPorts" in pod:
        pod["playerPorts"] = _some(pod["playerPorts"], limits.HOST_PORTS)
    if "gates" in pod:
        pod["gates"] = _some(sorted(_with_short_texts(pod["gates"]), key=_precedence), limits.GATES)
    pod.pop("annotatedChecks", None)
    if "checks" in pod and len(pod["checks"]["names"]) > limits.CHECKS.most:
        # Waiting for some of them only would let it through unchecked.
        pod["checks"] = {**pod["checks"], "names": [], "problem": f"it has {limits.CHECKS}"}
    return pod


def _node_amounts(node: Json) -> Amounts:
    yield limits.NODE_LABELS, len(node["labels"])
    yield limits.NODE_RESOURCES, len(node["allocatable"])
    yield limits.TAINTS, len(node["taints"])
    yield limits.OBJECT_BYTES, size_of(node)


def _node(node: Json, _: Limit) -> Json:
    lists: Json = {key: _some(node[key], limits.NODE_LABELS) for key in ("attached", "features") if key in node}
    return {
        **node,
        **lists,
        "labels": _some_of(node["labels"], limits.NODE_LABELS),
        "taints": _some(sorted(node["taints"], key=lambda taint: _precedence(taint[0])), limits.TAINTS),
        "allocatable": {},
        "unschedulable": True,
        "protected": True,
    }


def is_refused_node(node: Mapping[str, Any]) -> bool:
    """As the stand-in has it, of a node that is past a limit or cannot be read."""
    return bool(node["protected"] and node["unschedulable"] and not node["allocatable"])


def _budget_amounts(budget: Json) -> Amounts:
    yield limits.REQUIREMENTS, len(budget["selector"] or ())
    yield limits.POD_SELECTOR_VALUES, _values_in(budget["selector"])
    yield limits.OBJECT_BYTES, size_of(budget)


def _budget(budget: Json, _: Limit) -> Json:
    """With fewer requirements it covers more pods, never fewer."""
    whole = (each for each in budget["selector"] or () if _with_short_texts(each) == each)
    selector = _some(whole, limits.REQUIREMENTS, lambda requirement: max(len(requirement[2]), 1))
    rest = {key: value for key, value in budget.items() if key != "freesUnready"}
    return {**rest, "selector": selector, "allowed": 0, "allowsNothing": True}


def _volume_amounts(volume: Json) -> Amounts:
    yield limits.REQUIREMENTS, sum(map(len, volume["nodeAffinity"] or ()))
    yield limits.OBJECT_BYTES, size_of(volume)


def _volume(volume: Json, _: Limit) -> Json:
    """With fewer terms fewer nodes reach it, and the only one that does is still kept."""
    terms = volume["nodeAffinity"]
    rest = {key: value for key, value in volume.items() if key not in ("isFree", "labels", "traits")}
    return {**rest, "nodeAffinity": terms and _some(terms, limits.REQUIREMENTS, len)}


def _claim_amounts(claim: Json) -> Amounts:
    yield limits.REQUIREMENTS, len(claim.get("selector", ()))
    yield limits.OBJECT_BYTES, size_of(claim)


def _claim(claim: Json, _: Limit) -> Json:
    rest = {key: value for key, value in claim.items() if key not in ("traits", "selector", "named", "bindCompleted")}
    return {**rest, "volume": ""}


def _storage_amounts(found: Json) -> Amounts:
    yield limits.REQUIREMENTS, sum(map(len, found.get("topologies") or [found.get("topology") or ()]))
    yield limits.OBJECT_BYTES, size_of(found)


def _storage_class(found: Json, _: Limit) -> Json:
    terms = found["topologies"]
    return {**found, "topologies": terms and _some(terms, limits.REQUIREMENTS, len)}


def _csi_node(found: Json, _: Limit) -> Json:
    return {
        **found,
        "migrated": _some(found["migrated"], limits.LABELS),
        "limits": _some_of(found["limits"], limits.LABELS),
    }


def _namespace_amounts(namespace: Json) -> Amounts:
    yield limits.LABELS, len(namespace["labels"])
    yield limits.OBJECT_BYTES, size_of(namespace)


def _namespace(namespace: Json, _: Limit) -> Json:
    return {**namespace, "labels": _some_of(namespace["labels"], limits.LABELS)}


def _daemon_set(daemon_set: Json, _: Limit) -> Json:
    """It then runs on every node."""
    shape = {
        "requests": _some_of(daemon_set["shape"]["requests"], limits.LABELS),
        "tolerations": [("", "Exists", "", "")],
    }
    return {key: value for key, value in daemon_set.items() if key != "labels"} | {"shape": shape}


def _pod_group_amounts(group: Json) -> Amounts:
    yield limits.RESOURCES, len(group.get("minResources", ()))
    yield limits.GROUP_PARTS, len(group.get("minTaskMember", ())) + len(group.get("groups", ()))
    yield limits.POD_BYTES, size_of(group)


def _pod_group(group: Json, limit: Limit) -> Json:
    return {key: group[key] for key in ("version", "api", "apiVersion", "minMember")} | {"refused": [str(limit)]}


# kind: (what is measured, its stand-in, what its owner is told)
HANDLING: dict[str, tuple[Callable[[Json], Amounts], Callable[[Json, Limit], Json], str]] = {
    "Pod": (_pod_amounts, _pod, "deadreckon counts it on its node, and never places, moves or preempts it"),
    "Node": (_node_amounts, _node, "deadreckon places nothing on it, and never drains it"),
    "PodDisruptionBudget": (_budget_amounts, _budget, "deadreckon takes it to allow no disruption"),
    "PersistentVolumeClaim": (_claim_amounts, _claim, "deadreckon cannot use it"),
    "StorageClass": (_storage_amounts, _storage_class, "deadreckon reads only the first of its allowed topologies"),
    "CSIDriver": (_storage_amounts, lambda found, _: found, "deadreckon reads it all the same"),
    "CSINode": (_storage_amounts, _csi_node, "deadreckon reads the limits of only some of its drivers"),
    "CSIStorageCapacity": (_storage_amounts, lambda found, _: {**found, "topology": None}, "deadreckon cannot use it"),
    "VolumeAttachment": (_storage_amounts, lambda found, _: {**found, "volume": ""}, "deadreckon does not count it"),
    "PersistentVolume": (_volume_amounts, _volume, "deadreckon reads only the first terms of its node affinity"),
    **DEVICE_HANDLING,
    "Namespace": (_namespace_amounts, _namespace, "deadreckon reads only some of its labels"),
    "PodGroup": (_pod_group_amounts, _pod_group, "deadreckon places none of its pods"),
    "DaemonSet": (_pod_amounts, _daemon_set, "deadreckon keeps space for it on every node that it buys"),
}
