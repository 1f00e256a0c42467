"""Where each of the two reruns gets its nodes: which pools buy, and which recorded nodes they take the place of."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from deadreckon.history.whatif.workload import Recording, missing_node
from deadreckon.schemas import names
from deadreckon.schemas.base import SECOND, BadInput, Json, quoted

BOOT_SECONDS = 60
_MOST_BOOT_SECONDS = 86_400


@dataclass(frozen=True)
class OtherPools:
    """What `--pool`, `--keep-node` and `--boot-seconds` ask for."""

    declared: Sequence[Json] = ()
    keep: Collection[str] = ()
    boot_seconds: float = BOOT_SECONDS

    def __post_init__(self) -> None:
        if type(self.boot_seconds) not in (int, float) or not 0 <= self.boot_seconds <= _MOST_BOOT_SECONDS:
            problem = f"should be from 0 to {_MOST_BOOT_SECONDS:,}, not {quoted(self.boot_seconds)}"
            raise BadInput("--boot-seconds", problem)
        if self.keep and not self.declared:
            raise BadInput("--keep-node", "needs --pool; without it every node stays")


@dataclass(frozen=True)
class RerunSupply:
    boot_time: int = BOOT_SECONDS * SECOND
    # Declarations that price the nodes of no known pool.
    price_lists: Sequence[Json] = ()
    # Facts, for a source that has only their pods.
    daemon_sets: Sequence[Json] = ()
    # Declared from the start.
    pools: Sequence[Json] = ()
    # They take the place of every recorded pool, and of the nodes in `replaced`.
    is_exclusive: bool = False
    replaced: Collection[str] = ()

    def supersedes(self, pool: str) -> bool:
        return self.is_exclusive or any(each["name"] == pool for each in self.pools)


NO_OTHER_POOLS, AS_RECORDED = OtherPools(), RerunSupply()


def supplies(recording: Recording, other: OtherPools, added: Sequence[Json]) -> tuple[RerunSupply, RerunSupply]:
    """As it was, and as it might have been."""
    if other.declared and not recording.moments:
        raise BadInput("--pool", "the source holds no events, so there are no pods to buy for")
    for name in other.keep:
        if name not in recording.nodes:
            raise BadInput("--keep-node", missing_node(name, recording.nodes))
        if name in recording.bought:
            raise BadInput("--keep-node", f"{quoted(name)} was bought within the history, and a rerun buys its own")
    # A pool that is being tried out is often written as a dry run.
    pools = list({each["name"]: {**each, "dryRun": False} for each in (*other.declared, *added)}.values())
    infers = (pools or recording.pools) and not recording.shows_daemon_sets
    as_it_was = RerunSupply(round(other.boot_seconds * SECOND), pools, _daemon_sets(recording) if infers else ())
    replaced = _replaceable(recording) - set(other.keep) if other.declared else ()
    return as_it_was, replace(as_it_was, pools=pools, is_exclusive=bool(other.declared), replaced=replaced)


def _replaceable(recording: Recording) -> set[str]:
    """The nodes of our pools. Where they have had none, every node but the control plane's."""
    labels = {name: node["labels"] for name, node in recording.nodes.items()}
    in_pools = {name for name, of_node in labels.items() if of_node.get(names.POOL) in recording.pools}
    return in_pools or {name for name, of_node in labels.items() if of_node.keys().isdisjoint(names.CONTROL_PLANE)}


def _daemon_sets(recording: Recording) -> list[Json]:
    """From the newest pod of each. Its controller has overwritten its node affinity, so that is not known."""
    newest: dict[tuple[str, str], Json] = {}
    for pod in sorted((each.first for each in recording.recorded_pods), key=lambda pod: pod.get("created", 0)):
        if pod.get("owner", ("",))[0] == "DaemonSet":
            newest[pod["namespace"], pod["owner"][1]] = pod
    return [
        {
            "namespace": namespace,
            "name": name,
            "uid": pod["owner"][2],
            "version": 0,
            "shape": {key: value for key, value in pod["shape"].items() if key != "nodeAffinity"},
            **({"labels": pod["labels"]} if "labels" in pod else {}),
        }
        for (namespace, name), pod in sorted(newest.items())
    ]
