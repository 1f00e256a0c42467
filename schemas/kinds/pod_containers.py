"""What a room's containers are doing: which wait, and which have exited. Their messages and logs are never read."""

from typing import NotRequired

from typing_extensions import TypedDict

from deadreckon.schemas.base import Json, parse_time
from deadreckon.schemas.kinds.pod_spec import Container, ContainerStatus, Pod, TerminatedState

_LONGEST_REASON = 64
_STATE_FIELDS = ("state", "lastState", "restartCount")


class ContainerFact(TypedDict):
    name: str
    # The kubelet's reason, such as ImagePullBackOff.
    waiting: NotRequired[str]
    exited: NotRequired[bool]
    # It has exited before, and runs again.
    restarted: NotRequired[bool]
    # Of its last exit, if the kubelet still knows.
    exitCode: NotRequired[int]
    exitReason: NotRequired[str]
    exitedAt: NotRequired[int]


def containers_of(pod: Pod) -> list[ContainerFact]:
    """In the spec's order, with init containers last. Empty while all is well."""
    statuses = {each.name: each for each in (*pod.status.container_statuses, *pod.status.init_container_statuses)}
    facts = [_fact(each.name, statuses.get(each.name), counts_exit=True) for each in pod.spec.containers]
    for each in pod.spec.init_containers:
        status = statuses.get(each.name)
        facts.append(_fact(each.name, status, counts_exit=_is_failed_step(each, status)))
    return facts if any(len(fact) > 1 for fact in facts) else []


def _is_failed_step(container: Container, status: ContainerStatus | None) -> bool:
    """An init container is meant to exit with 0, and a native sidecar is killed when the pod ends."""
    ended = status.state.terminated if status else None
    return container.restart_policy != "Always" and ended is not None and ended.exit_code != 0


def _fact(name: str, status: ContainerStatus | None, *, counts_exit: bool) -> ContainerFact:
    fact: ContainerFact = {"name": name}
    if status is None:
        return fact
    if status.state.waiting:
        fact["waiting"] = status.state.waiting.reason[:_LONGEST_REASON]
    ended = status.state.terminated or status.last_state.terminated
    if counts_exit and (ended or status.restart_count):
        fact["exited" if status.state.terminated or status.state.waiting else "restarted"] = True
        if ended:
            _note_exit(fact, ended)
    return fact


def _note_exit(fact: ContainerFact, ended: TerminatedState) -> None:
    fact["exitCode"] = ended.exit_code
    if ended.reason:
        fact["exitReason"] = ended.reason[:_LONGEST_REASON]
    if ended.finished_at:
        fact["exitedAt"] = parse_time(ended.finished_at)


def drop_container_states(trimmed: Json) -> None:
    """For a pod that is no room."""
    for key in ("containerStatuses", "initContainerStatuses"):
        for status in trimmed.get("status", {}).get(key, ()):
            for field in _STATE_FIELDS:
                status.pop(field, None)
