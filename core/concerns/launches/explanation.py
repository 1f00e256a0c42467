"""Who holds a host's VM slots, and who waits for one."""

from deadreckon.core.explain.answer import Answer, Link
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.kernel.state import State
from deadreckon.schemas.concerns.launches import HostRow

_STOPPING = "A stopping VM keeps its slot until `vm.stopped`; `deadreckon release host` frees a dead host's."


def explain_pod(answer: Answer, state: State, pod: PodInfo, host: HostRow) -> None:
    if pod.uid in host.waiting:
        place = f"number {host.waiting.index(pod.uid) + 1} of {len(host.waiting)} in line"
        answer.conclude("waiting for a VM slot", f"It is bound to {pod.node} and waits for a VM slot, {place}.")
    is_nominated = pod.scheduling and pod.scheduling.stage == "nominated"
    if is_nominated or pod.uid in host.waiting or pod.uid in host.holders:
        tell_slots(answer, state, pod.node or pod.charged_node, host)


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
        f"{host.failures_in_a_row} launches in a row have failed." if host.excluded else "",
    ).table(["Pod", "VM"], rows, len(rows))
