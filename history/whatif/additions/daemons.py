"""Where a DaemonSet's pods go, by its controller's rules."""

from collections.abc import Iterable, Iterator, Mapping

from deadreckon.core.inventory.selectors import matches
from deadreckon.core.placement.rules.taints import tolerated
from deadreckon.schemas import names
from deadreckon.schemas.base import Json
from deadreckon.schemas.kinds.selectors import NODE_NAME

CONDITION_TAINTS = "node.kubernetes.io/"
# By how their keys start: taints that say how one node is doing, and not what sort of node it is.
_PASSING_TAINTS = (
    CONDITION_TAINTS,
    "node.cloudprovider.kubernetes.io/",
    "ToBeDeletedByClusterAutoscaler",
    "DeletionCandidateOfClusterAutoscaler",
    "karpenter.sh/disrupt",
    names.DISRUPTED,
)


def lasting_taints(node: Json) -> list[tuple[str, str, str]]:
    return [taint for taint in node["taints"] if not taint[0].startswith(_PASSING_TAINTS)]


def controllers_tolerations(has_host_network: bool) -> list[tuple[str, str, str, str]]:
    """Those that the controller adds to each pod."""
    pressures = ["disk-pressure", "memory-pressure", "pid-pressure", "unschedulable"]
    effects = {
        "NoExecute": ["not-ready", "unreachable"],
        "NoSchedule": [*pressures, *(["network-unavailable"] if has_host_network else [])],
    }
    return [(CONDITION_TAINTS + key, "Exists", "", effect) for effect, keys in effects.items() for key in keys]


def is_wanted_on(shape: Json, node: Json) -> bool:
    labels = {**node["labels"], NODE_NAME: node["name"]}
    return (
        matches(shape.get("nodeSelector", ()), labels)
        and any(matches(term, labels) for term in shape.get("nodeAffinity", [()]))
        and all(
            tolerated(taint, shape.get("tolerations", ())) for taint in node["taints"] if taint[2] != "PreferNoSchedule"
        )
    )


def pinned(shape: Json, node: str) -> Json:
    return {**shape, "nodeAffinity": [[(NODE_NAME, "In", (node,))]]}


def node_of(pod: Json) -> str:
    """Where it runs, or else the node that it is pinned to."""
    terms = pod["shape"].get("nodeAffinity", ())
    pins = (values[0] for term in terms for key, _, values in term if key == NODE_NAME and values)
    return str(pod.get("node") or next(pins, ""))


class RunningDaemons:
    """A history has no DaemonSets, only their pods. From those, this tells what a new node would run."""

    def __init__(self, nodes: Mapping[str, Json], pods: Iterable[Json]) -> None:
        self._nodes = [{**node, "taints": lasting_taints(node)} for node in nodes.values()]
        # By DaemonSet, then by node.
        self._daemons: dict[str, dict[str, Json]] = {}
        self._static: dict[str, list[Json]] = {}
        for pod in pods:
            kind, _, uid = pod.get("owner", ("", "", ""))
            if kind == "DaemonSet" and "terminating" not in pod:
                self._daemons.setdefault(uid, {})[node_of(pod)] = pod
            elif pod.get("resident") and "terminating" not in pod:
                self._static.setdefault(node_of(pod), []).append(pod)

    def for_node(self, node: Json, like: str) -> Iterator[Json]:
        """A pod of each, as it runs elsewhere.

        The controller overwrites a pod's node affinity with its node's name, so the DaemonSet's own is unknown. It is
        taken to treat the new node as it does the most similar one that its selector and tolerations allow.
        """
        labels = node["labels"].items()
        by_likeness = sorted(
            self._nodes,
            key=lambda other: (other["name"] != like, -len(labels & other["labels"].items()), other["name"]),
        )
        for on_nodes in self._daemons.values():
            newest = max(on_nodes.values(), key=lambda pod: pod.get("created", 0))
            shape = {key: value for key, value in newest["shape"].items() if key != "nodeAffinity"}
            if is_wanted_on(shape, node):
                similar = next((each["name"] for each in by_likeness if is_wanted_on(shape, each)), None)
                if similar is None or similar in on_nodes:
                    yield on_nodes.get(similar or "", newest)
        yield from self._static.get(like, ())
