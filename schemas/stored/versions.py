"""The versions of the decision logic and of the stored format.

A cluster is decided under one logic until an event raises it, and its records are written in that logic's format. So
a release behaves as its predecessor until every worker is replaced, and old history replays as it was decided.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

from deadreckon.schemas.base import BadInput, Json, quoted


@dataclass(frozen=True)
class Logic:
    """Each gate is false under logic 1. The core asks for a gate by name, and never compares numbers."""

    number: int
    format: int
    # Defaults that differ from the newest, which is in `Policy`: {"rooms": {"holdSeconds": 300}}.
    policy_defaults: Json = field(default_factory=dict)
    # A `history.lost` that is journalled again from the same source resets nothing.
    ignores_repeated_reset: bool = False
    # An allocation that outlived lost history gets its room's address when it is asked for again.
    readdresses_allocations: bool = False
    # Drains spare what an owner would lose, go a pod of a workload at a time, and keep to windows and limits.
    drains_with_care: bool = False
    # A nomination lapses, a node is fenced before another scheduler's pods are preempted, and nothing loops.
    preempts_with_care: bool = False
    # A pending daemon counts against its node, and a node whose kubelet refuses pods is offered last.
    heeds_daemons_and_kubelets: bool = False
    # Placement and the choice of victims follow kube-scheduler where logic 2 differed from it.
    follows_kube_scheduler: bool = False
    # After lost history, a late report of a pod that the new list lacked does not bring the pod back.
    trusts_list_after_reset: bool = False
    # An object past a stated limit is refused, timers repeat only so often between entries, and fewer lines are woken.
    bounds_work: bool = False
    # Heartbeats are journalled, so the policy can require the watcher's.
    heeds_heartbeats: bool = False
    # After lost history, a list that ends before the barrier is reached deletes nothing.
    distrusts_list_before_barrier: bool = False
    # Rooms are chosen by selectors and by their nodes, hold counters and lists, and have their status published.
    matches_rooms: bool = False
    # A fleet falls back on its last good version, leaves cordoned nodes, and ends a room whose server has exited.
    tends_fleets: bool = False
    # A room gets no port that another pod holds.
    avoids_held_ports: bool = False
    # A VM host is excluded only for failures of its own, and one that has the image is preferred.
    blames_hosts_fairly: bool = False
    # A pod that fits nowhere times out on its checks, and verdicts and misplaced checks are answered.
    closes_permit_gaps: bool = False
    # Pools are declared, nodes are bought for them, and their nodes are consolidated by price.
    buys_nodes: bool = False
    # Unbound claims are matched or provisioned, and attach limits and ReadWriteOncePod are obeyed.
    binds_volumes: bool = False
    # Resource claims are allocated.
    allocates_devices: bool = False
    # The members of a pod group are placed together.
    places_gangs: bool = False
    # Nodes that have a pod's images are preferred, and replicas are spread over zones.
    scores_images_and_zones: bool = False
    # A change of `newNodeSeconds` applies to the nodes that have already joined.
    renews_node_ages: bool = False
    # No pod is moved onto a pool's empty node that is about to go, none of its nodes is kept for a rejected pod, and
    # one that stays not Ready is warned of.
    tends_pool_nodes: bool = False
    # A drain keeps the headroom even if another scheduler puts its pods on the emptiest nodes.
    foresees_spreading: bool = False
    # A zombie of an older release passes over what it cannot read, so the cluster is listed again after its entries.
    relists_after_older_worker: bool = False
    # A list deletes nothing if one of its objects came before its start, as when lost history took the first start.
    distrusts_restarted_list: bool = False
    # An eviction is taken to have failed only once a stuck watch could no longer hide its effect.
    outwaits_stuck_watch: bool = False
    # After a gang's hold in vain, other pods get their turn even if a broken gang holds beside the waiting ones.
    rests_after_all_holds: bool = False
    # Nodes are not replaced together if a volume would be left that no node can reach.
    foresees_stranded_volumes: bool = False
    # A machine that is kept for its pods counts against its pool's limits until its Node is seen.
    counts_unseen_nodes: bool = False
    # A room that was deleted before its pod was seen is remembered for as long as that deletion can be applied.
    outwaits_room_deletion: bool = False


# A line for each logic, with what it changes. Gates carry over to later lines, and `policy_defaults` do not. Once
# tests/corpus has a logic's recording, its line changes only to keep a default that a later logic gives up.
_CHANGES: tuple[dict[str, Any], ...] = (
    {"number": 1, "format": 1},
    {"number": 2, "format": 2, "ignores_repeated_reset": True, "readdresses_allocations": True},
    {
        "number": 3,
        "drains_with_care": True,
        "preempts_with_care": True,
        "heeds_daemons_and_kubelets": True,
        "follows_kube_scheduler": True,
        "trusts_list_after_reset": True,
    },
    {
        "number": 4,
        "bounds_work": True,
        "heeds_heartbeats": True,
        "distrusts_list_before_barrier": True,
    },
    {
        "number": 5,
        "format": 3,
        "matches_rooms": True,
        "tends_fleets": True,
        "avoids_held_ports": True,
        "blames_hosts_fairly": True,
        "closes_permit_gaps": True,
    },
    {
        "number": 6,
        "format": 4,
        "buys_nodes": True,
        "renews_node_ages": True,
        "binds_volumes": True,
        "allocates_devices": True,
        "places_gangs": True,
        "scores_images_and_zones": True,
        "tends_pool_nodes": True,
        "foresees_spreading": True,
        "relists_after_older_worker": True,
    },
    {
        "number": 7,
        "distrusts_restarted_list": True,
        "outwaits_stuck_watch": True,
        "rests_after_all_holds": True,
        "foresees_stranded_volumes": True,
        "counts_unseen_nodes": True,
        "outwaits_room_deletion": True,
    },
)

_GATHERED: Iterable[dict[str, Any]] = accumulate(
    _CHANGES, lambda before, changes: {**before, "policy_defaults": {}, **changes}
)
LOGICS: dict[int, Logic] = {fields["number"]: Logic(**fields) for fields in _GATHERED}
LOGIC = max(LOGICS)
FORMAT = LOGICS[LOGIC].format
# For records that have not changed since, and that every release may read.
OLDEST_FORMAT = 1


class TooNew(BadInput):
    """A later release made this."""

    def __init__(self, field: str, problem: str) -> None:
        super().__init__(field, f"{problem}; upgrade deadreckon")


def logic_numbered(number: object, newest: int = LOGIC) -> Logic:
    """`newest` is lower only where a test or the simulation plays an older worker."""
    if type(number) is not int or number < 1:
        raise BadInput("logic", f"should be a whole number from 1 up, not {quoted(number)}")
    if number > newest:
        raise TooNew("logic", f"this release decides by logic {newest} at most, not {number}")
    return LOGICS[number]


def format_of(logic: int) -> int:
    return LOGICS[logic].format if logic in LOGICS else FORMAT


def check_format(found: object) -> None:
    if type(found) is not int or found < OLDEST_FORMAT:
        raise BadInput("format", f"should be a whole number from {OLDEST_FORMAT} up, not {quoted(found)}")
    if found > FORMAT:
        raise TooNew("format", f"this release reads formats {OLDEST_FORMAT} to {FORMAT}, not {quoted(found)}")
