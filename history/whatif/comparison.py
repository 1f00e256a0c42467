"""What would have been different: one workload, rerun as it was and as it might have been.

Both sides are reruns, so the simulated cluster's simplifications cancel out, and with nothing changed nothing differs.
"""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping

from deadreckon.core.kernel.reasons import Reason
from deadreckon.history.history import History
from deadreckon.history.policy_changes import policy_changes
from deadreckon.history.replay import replay, starting_model
from deadreckon.history.whatif.additions.applying import Applying, take_pending
from deadreckon.history.whatif.additions.manifests import Additions
from deadreckon.history.whatif.bill import recorded_bill
from deadreckon.history.whatif.opening import opening_entries
from deadreckon.history.whatif.rerun import Intervention, Rerun
from deadreckon.history.whatif.simulated_pod import SimulatedPod
from deadreckon.history.whatif.supply import NO_OTHER_POOLS, OtherPools, RerunSupply, supplies
from deadreckon.history.whatif.workload import RecordedPod, Recording, missing_node
from deadreckon.schemas.base import SECOND, BadInput, Json, format_time
from deadreckon.schemas.commands import Command
from deadreckon.schemas.policy import Policy
from deadreckon.schemas.scheduler_profiles import PluginUnavailable

_HOUR = 3600 * SECOND
_PERCENTILES = {"p50": 50, "p90": 90, "p99": 99, "max": 100}


def record(history: History) -> Recording:
    try:
        # First, since it refuses a damaged snapshot in the usual words.
        model = starting_model(history)
        return Recording(model, opening_entries(history), history.entries(), _commands(history), history.notes)
    except PluginUnavailable as error:
        why = "whatif compares with a run under the history's own policy, so it needs that policy's plug-ins"
        raise PluginUnavailable("", f"{why}: {error}") from None


def _commands(history: History) -> Iterable[Command]:
    if next(history.commands(), None) is None or history.commands_expired:
        return (command for _, caused in replay(history) for command in caused)
    return history.commands()


def compare(
    recording: Recording,
    policy: Policy | None,
    without: Collection[str],
    on_moment: Callable[[], object] = lambda: None,
    additions: Additions | None = None,
    other_pools: OtherPools = NO_OTHER_POOLS,
) -> Json:
    """The report that `whatif --json` prints. `on_moment` is called twice for each of the recording's moments."""
    for name in without:
        if name not in recording.nodes:
            raise BadInput("--without-node", missing_node(name, recording.nodes))
    if additions and not recording.moments:
        raise BadInput("--add", "the source holds no events, so there is no cluster to add to")
    # A policy would change nothing for pods that another scheduler placed, so both sides then place those too.
    take_over = policy is not None
    at_end: list[Intervention] = [take_pending] if additions else []
    as_it_was, as_it_might_be = supplies(recording, other_pools, list(additions.pools.values()) if additions else [])
    before = Rerun(recording, None, (), take_over, without, as_it_was).run(on_moment, (), at_end)
    after = Rerun(recording, policy, without, take_over, (), as_it_might_be)
    applying = additions and Applying(additions, recording, before)
    if applying:
        after.run(on_moment, [applying.at_start], [applying.before_end, applying.at_end])
    else:
        after.run(on_moment)
    for recorded_pod, costs in before.costs_of_leaving.items():
        after.pods.simulated_pods[recorded_pod].costs[:0] = costs
    added = {"added": applying.report(after)} if applying else {}
    pods = _differing_pods(before, after, applying.causes if applying else {})
    totals = {"before": _totals(before), "after": _totals(after)}
    buying = {}
    if recording.pools or as_it_might_be.pools:
        for side, rerun in (("before", before), ("after", after)):
            totals[side]["cost"] = rerun.bill.to_json() | {"bought": rerun.provider.bought()}
        buying = {"buying": _buying(recording, as_it_might_be, before, after)}
    moments = recording.moments
    return {
        "different": bool(pods) or totals["before"] != totals["after"],
        "from": format_time(moments[0].time) if moments else None,
        "to": format_time(moments[-1].time) if moments else None,
        "policyChanges": [] if policy is None else policy_changes(recording.last_policy, policy),
        **totals,
        "fidelity": _fidelity(recording, before),
        "pods": pods,
        **added,
        **buying,
    }


def _buying(recording: Recording, supply: RerunSupply, before: Rerun, after: Rerun) -> Json:
    kept = recording.nodes.keys() & after.pods.nodes.keys()
    return {
        "pools": [each["name"] for each in supply.pools],
        "bootSeconds": supply.boot_time / SECOND,
        "replacedNodes": sorted(supply.replaced),
        "keptNodes": sorted(kept) if supply.is_exclusive else [],
        "inferredDaemonSets": [f"{each['namespace']}/{each['name']}" for each in supply.daemon_sets],
        "morePending": _more_pending(before, after),
        "recorded": recorded_bill(recording, supply.price_lists).to_json(),
    }


def _more_pending(before: Rerun, after: Rerun) -> int:
    """A pod that gains a node does not make up for one that loses it. Rooms stand in for each other, though."""
    was, would_be = ({each.recorded_pod for each in rerun.pending_at_end} for rerun in (before, after))
    return max(sum(not pod.alias for pod in would_be - was), len(would_be) - len(was))


def add_warning(report: Json, warning: str) -> None:
    """Empty for none."""
    if warning and "added" in report:
        report["added"]["warnings"].append(warning)


def _totals(rerun: Rerun) -> Json:
    simulated_pods = rerun.pods.simulated_pods.values()
    waits = sorted(simulated.waited for simulated in simulated_pods if simulated.ever_waited)
    costs = Counter(cost.code for simulated in simulated_pods for cost in _costs(simulated))
    return {
        "placed": sum(bool(simulated.homes) for simulated in simulated_pods),
        "neverPlaced": sum(simulated.ever_waited and not simulated.homes for simulated in simulated_pods),
        "pendingAtEnd": len(rerun.pending_at_end),
        "waitSeconds": {
            name: waits[math.ceil(len(waits) * percent / 100) - 1] / SECOND if waits else 0.0
            for name, percent in _PERCENTILES.items()
        },
        "nodeHours": rerun.node_time / _HOUR,
        "nodeHoursInUse": rerun.node_time_in_use / _HOUR,
        "nodesInUseAtEnd": rerun.pods.nodes_in_use,
        "evictions": sum(simulated.evictions for simulated in simulated_pods),
        "restarts": costs["Restart"],
        "scratchLosses": costs["ScratchLost"],
        "requestsWithoutRoom": sum(not given for given in rerun.rooms.answers.values()),
    }


def _costs(simulated: SimulatedPod) -> list[Reason]:
    """A pod that nothing replaces does not restart."""
    return [cost for cost in simulated.costs if not (simulated.lost and cost.code == "Restart")]


def _fidelity(recording: Recording, before: Rerun) -> Json:
    """Of the pods that were seen to get a node, how many the unchanged rerun puts on the same one."""
    placed = [
        recorded_pod
        for recorded_pod in recording.recorded_pods
        if recorded_pod.node and "node" not in recorded_pod.first and recorded_pod.node not in recording.bought
    ]
    same = sum(before.pods.simulated_pods[recorded_pod].homes[:1] == [recorded_pod.node] for recorded_pod in placed)
    return {"placed": len(placed), "sameNode": same}


def _differing_pods(before: Rerun, after: Rerun, causes: Mapping[RecordedPod, str]) -> list[Json]:
    def by_identity(rerun: Rerun) -> dict[RecordedPod | tuple[str, str], SimulatedPod]:
        simulated_pods = rerun.pods.simulated_pods.items()
        return {
            (recorded_pod.first["namespace"], recorded_pod.alias) if recorded_pod.alias else recorded_pod: simulated
            for recorded_pod, simulated in simulated_pods
            if recorded_pod not in rerun.provider.daemon_pods
        }

    earlier, later = by_identity(before), by_identity(after)
    differing = []
    for identity, simulated in (earlier | later).items():
        was, would_be = _fate(before, earlier.get(identity)), _fate(after, later.get(identity))
        if change := "removed" if simulated.removed else _change(was, would_be, "resident" in simulated.pod):
            recorded_pod = simulated.recorded_pod
            name = {
                "namespace": recorded_pod.first["namespace"],
                "name": recorded_pod.alias or recorded_pod.first["name"],
            }
            cause = {"addition": causes[recorded_pod]} if recorded_pod in causes else {}
            differing.append({**name, "change": change, "before": was, "after": would_be, **cause})
    return differing


def _fate(rerun: Rerun, simulated: SimulatedPod | None) -> Json | None:
    if simulated is None:
        return None
    pending = simulated in rerun.pending_at_end or (simulated.ever_waited and not simulated.homes)
    fate = {"nodes": simulated.homes, "pending": pending, "waitSeconds": simulated.waited / SECOND}
    return (
        fate
        | {"evictions": simulated.evictions, "lost": simulated.lost}
        | {"costs": [{**cost.to_json(), "message": str(cost)} for cost in _costs(simulated)]}
        | ({"message": simulated.message} if pending else {})
    )


def _change(was: Json | None, would_be: Json | None, resident: bool) -> str:
    if was is None or would_be is None:
        return "absent" if was else "added"
    if resident:
        # It comes and goes with its node.
        return ""
    if would_be["lost"] and not was["lost"]:
        return "lost"
    if was["pending"] != would_be["pending"]:
        return "pending" if would_be["pending"] else "placed"
    if was["nodes"] != would_be["nodes"]:
        return "moved"
    if was["waitSeconds"] != would_be["waitSeconds"]:
        return "delayed" if would_be["waitSeconds"] > was["waitSeconds"] else "sooner"
    return ""
