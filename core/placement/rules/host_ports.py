"""Two pods on a node cannot have the same host port, unless each names a different address."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import compress

from typing_extensions import override

from deadreckon.core.inventory.profile import Profile
from deadreckon.core.inventory.selectors import Query
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.placement import topology
from deadreckon.core.placement.remedy import Remedy
from deadreckon.core.placement.rule import LoadRule, Obstacle, Scene
from deadreckon.schemas.kinds.selectors import NODE_NAME

PORTS_TAKEN = Reason(
    "HostPortTaken",
    "node(s) didn't have free ports for the requested pod ports",
    "does not have free ports for the requested pod ports",
)

_FEW_PORTS = 8

# Each port as port/protocol, with the pods that would clash with it.
Ports = tuple[tuple[str, Query], ...]


def _tags(protocol: str, port: int, address: str) -> tuple[str, str]:
    """The port on whatever address, and on exactly this one."""
    return f" port {protocol} {port}", f" port {protocol} {port} on {address}"


def _rivals(protocol: str, port: int, address: str) -> Query:
    anywhere, here = _tags(protocol, port, address)
    return Query((here, _tags(protocol, port, "")[1]) if address else (anywhere,))


class HostPorts(LoadRule[Ports]):
    code = "host-ports"
    neighbour_holds = "the host port"

    @override
    def constraint(self, profile: Profile) -> Ports | None:
        ports = profile.shape.get("ports")
        return tuple((f"{port[1]}/{port[0]}", _rivals(*port)) for port in ports) if ports else None

    @override
    def tags(self, profile: Profile) -> Iterable[str]:
        ports = profile.shape.get("ports")
        return {tag for port in ports for tag in _tags(*port)} if ports else ()

    @override
    def reject(self, constraint: Ports, scene: Scene) -> Iterator[Obstacle]:
        if len(constraint) > _FEW_PORTS:
            # A port whose rivals all hold an earlier one too rules out no further node.
            constraint = tuple(compress(constraint, scene.ledger.census.adding_pods(each for _, each in constraint)))
        for port, rivals in constraint:
            taken = scene.ledger.census.count(rivals) > 0
            yield Obstacle(PORTS_TAKEN, taken, rivals.tags, (NODE_NAME, rivals), part=port)

    @override
    def describe(self, constraint: Ports, obstacle: Obstacle, scene: Scene, nodes: Sequence[str]) -> Iterator[str]:
        yield f"host port {obstacle.part} is taken"

    @override
    def relax_pod(self, constraint: Ports, obstacle: Obstacle, scene: Scene, remedy: Remedy) -> bool:
        remedy.pod["shape"].pop("ports", None)
        remedy.step("give up its host ports")
        return True

    @override
    def relax_cluster(self, constraint: Ports, obstacle: Obstacle, scene: Scene, remedy: Remedy) -> bool:
        remedy.removed += topology.in_the_way(scene.ledger, obstacle, remedy.node["name"])
        return True
