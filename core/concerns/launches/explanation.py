"""Who holds a host's VM slots, and who waits for one."""

from collections.abc import Mapping

from deadreckon.core import words
from deadreckon.core.concerns.launches.blame import EXCLUSION, SUSPICION
from deadreckon.core.explain.answer import Answer, Link
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.kernel.state import State
from deadreckon.schemas.base import format_time, quoted
from deadreckon.schemas.concerns.launches import HostRow

_STOPPING = "A stopping VM keeps its slot until `vm.stopped`; `deadreckon release host` frees a dead host's."


def explain_pod(answer: Answer, state: State, pod: PodInfo, host: HostRow) -> None:
    if pod.uid in host.waiting:
        place = f"number {host.waiting.index(pod.uid) + 1} of {len(host.waiting)} in line"
        answer.conclude("waiting for a VM slot", f"It is bound to {pod.node} and waits for a VM slot, {place}.")
    is_nominated = pod.scheduling and pod.scheduling.stage == "nominated"
    if is_nominated or pod.uid in host.waiting or pod.uid in host.holders:
        tell_slots(answer, state, pod.node or pod.charged_node, host)


def explain_host(answer: Answer, state: State, name: str, host: HostRow) -> None:
    """A host's trouble comes before what consolidation makes of it."""
    if host.holders and not state.nodes[name]["ready"]:
        held = words.counted(len(host.holders), "VM slot")
        release = f"If no VM runs there, `deadreckon release host {name}` frees them."
        answer.headline = f"It is not ready, with {held} held. {release} {answer.headline}"
    elif host.excluded:
        answer.headline = f"It gets no pods for now, because its VM launches fail. {answer.headline}"
    tell_slots(answer, state, name, host)


def tell_slots(answer: Answer, state: State, name: str, host: HostRow) -> None:
    holders = sorted((f"{holder.namespace}/{holder.name}", holder.state) for holder in host.holders.values())
    waiting = [state.pods[uid].full_name for uid in host.waiting]
    answer.facts["vmSlots"] = {"limit": host.limit, "holders": dict(holders), "waiting": waiting}
    rows: list[list[str]] = [[Link("pod", pod), stage] for pod, stage in holders]
    rows += [[Link("pod", pod), "waiting"] for pod in waiting]
    answer.add(
        f"VM slots of {name}",
        f"{len(holders)} of {host.limit} held, {len(waiting)} waiting.",
        _STOPPING if any(stage == "stopping" for _, stage in holders) else "",
        *_failures(answer, state, name, host),
    ).table(["Pod", "VM"], rows, len(rows))


def _failures(answer: Answer, state: State, name: str, host: HostRow) -> list[str]:
    excluded_until, last_until = state.timers.due_at(EXCLUSION, name), state.timers.due_at(SUSPICION, name)
    latest = f", the last of {quoted(host.failed_images[-1])}" if host.failed_images else ""
    failures = f"Failed launches in a row: {host.failures_in_a_row}{latest}."
    if excluded_until is not None:
        answer.facts["vmSlots"]["excludedUntil"] = format_time(excluded_until + state.cluster.stood_still)
        return [failures, f"It is excluded for another {_left(state, excluded_until)}.", _lifting(name)]
    if last_until is not None:
        return [failures, f"It is offered last for another {_left(state, last_until)}, or until a VM starts there."]
    return []


def tell_exclusions(answer: Answer, state: State, pod: PodInfo, hosts: Mapping[str, HostRow]) -> None:
    """Of the hosts that the pod could otherwise use."""
    excluded = sorted((until, name) for name in hosts if (until := state.timers.due_at(EXCLUSION, name)) is not None)
    if not excluded or (allowed := state.placer.allowed(pod.profile)) is None:
        return
    slots = state.ledger.grid.slots
    if usable := [(until, name) for until, name in excluded if name in slots and allowed[slots[name]]]:
        rows: list[list[str]] = [[Link("node", name), _left(state, until)] for until, name in usable]
        answer.add("Excluded VM hosts", _lifting("NODE")).table(["Host", "Excluded for another"], rows, len(rows))


def _left(state: State, until: int) -> str:
    return words.duration(max(until - state.now, 0))


def _lifting(name: str) -> str:
    return f"Once the cause is mended, `deadreckon release exclusion {name}` lifts it at once."
