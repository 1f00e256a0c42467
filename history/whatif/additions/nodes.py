"""The nodes that are added, each with the daemons that it would run."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from deadreckon.history.whatif.additions.daemons import RunningDaemons, lasting_taints, pinned
from deadreckon.history.whatif.additions.manifests import MOST_NODES, NodeRequest
from deadreckon.history.whatif.workload import missing_node
from deadreckon.schemas import names
from deadreckon.schemas.base import BadInput, Json, quoted


@dataclass
class AddedNode:
    fact: Json
    # The name in its manifest, which its copies share.
    stem: str
    like: str
    daemons: list[Json]


def added_nodes(requests: Iterable[NodeRequest], known: Mapping[str, Json], daemons: RunningDaemons) -> list[AddedNode]:
    """`known` has the last state of every node of the history."""
    added: dict[str, AddedNode] = {}
    for request in requests:
        running = None
        for fact in _facts(request, known):
            name = fact["name"]
            if name in known or name in added:
                raise request.fault(f"there is a node {quoted(name)} already; give the added one another name")
            if len(added) == MOST_NODES:
                raise BadInput("--add", f"at most {MOST_NODES:,} nodes can be added")
            running = list(daemons.for_node(fact, request.like)) if running is None else running
            added[name] = AddedNode(
                fact, request.fact["name"], request.like, [_daemon_on(name, pod) for pod in running]
            )
    return list(added.values())


def _facts(request: NodeRequest, known: Mapping[str, Json]) -> Iterator[Json]:
    fact = request.fact
    if request.like:
        if request.like not in known:
            raise request.fault(missing_node(request.like, known))
        fact = _amended(known[request.like], fact)
    if not fact["allocatable"]:
        raise request.fault(f"the node {quoted(fact['name'])} needs status.allocatable, or deadreckon.io/like")
    count = request.count
    for name in [fact["name"]] if count is None else (f"{fact['name']}-{n + 1}" for n in range(count)):
        # Drivers of local storage label each node with its own name.
        own = {key: name for key, value in fact["labels"].items() if value == request.like and _names_a_node(key)}
        labels = dict(sorted({**fact["labels"], **own, names.HOSTNAME: name}.items()))
        yield {**fact, "name": name, "uid": f"added:{name}", "labels": labels}


def _names_a_node(label: str) -> bool:
    return label.lower().endswith(("/node", "nodename", "node-name", "nodeid", "hostname"))


def _amended(original: Json, stated: Json) -> Json:
    """A healthy node of the original's sort. Stated labels and amounts go over its own, and taints replace its own."""
    taints = stated["taints"] or lasting_taints(original)
    amounts = stated["allocatable"]
    return {key: value for key, value in original.items() if key not in ("created", "attached", "fence", "list")} | {
        "name": stated["name"],
        "labels": original["labels"] | stated["labels"],
        "allocatable": dict(sorted((original["allocatable"] | amounts).items())),
        "taints": taints,
        "unschedulable": stated["unschedulable"],
        "ready": True,
        "drained": "",
    }


def _daemon_on(node: str, pod: Json) -> Json:
    kind, owner, _ = pod.get("owner", ("", "", ""))
    name = f"{owner if kind == 'DaemonSet' else pod['name'].removesuffix('-' + pod['node'])}-{node}"
    kept = {key: value for key, value in pod.items() if key not in ("gates", "checks", "list", "failure")}
    running = {"node": node, "phase": "Running", "ready": True, "started": True}
    return kept | running | {"name": name, "uid": f"added:{pod['uid']}:{node}", "shape": pinned(pod["shape"], node)}
