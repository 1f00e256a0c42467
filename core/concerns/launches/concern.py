"""How VM slots take part in the model."""

from collections.abc import Callable, Mapping

from typing_extensions import override

from deadreckon.core.concerns.launches.abandonment import ABANDON
from deadreckon.core.concerns.launches.blame import EXCLUSION, SUSPICION
from deadreckon.core.concerns.launches.explanation import explain_host, explain_pod, tell_exclusions
from deadreckon.core.concerns.launches.slots import DOUBT, HOST, VM_STOP, Slots
from deadreckon.core.explain.answer import Answer
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.kernel.concern import Concern, Context, Gauge
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.kernel.timers import Timer
from deadreckon.schemas.base import Json
from deadreckon.schemas.concerns.launches import LAUNCHES

_SLOTS_HELD = Reason("VmSlotsHeld", "{held} VM(s) hold its slots and {waiting} wait", "VMs")


class Launches(Concern):
    schemas = LAUNCHES
    gauges = (
        Gauge("vm_slots", "vm_slots", "VM slots on all hosts."),
        Gauge("vm_held", "vm_slots_held", "VM slots that a pod holds."),
        Gauge("vm_waiting", "vm_waiting", "Pods that wait for a VM slot."),
    )

    def __init__(self, context: Context) -> None:
        self._state = context.state
        self._slots = Slots(context.state)
        self.hosts = self._slots.hosts
        self.listeners = (self._slots,)

    @override
    def event_handlers(self) -> Mapping[str, Callable[[Json], None]]:
        slots = self._slots
        return {
            "vm.started": slots.vm_started,
            "vm.failed": slots.vm_failed,
            "vm.stopped": slots.vm_stopped,
            "host.released": slots.host_released,
            "host.readmitted": slots.host_readmitted,
        }

    @override
    def timer_handlers(self) -> Mapping[Timer, Callable[[str], None]]:
        slots = self._slots
        return {
            VM_STOP: slots.send_stop,
            ABANDON: slots.abandonment.send,
            EXCLUSION: slots.blame.end_exclusion,
            SUSPICION: slots.blame.end_suspicion,
            DOUBT: slots.end_doubt,
            HOST: slots.grant,
        }

    @override
    def drain_blocker(self, node: str) -> Reason | None:
        if (host := self.hosts.get(node)) and (host.holders or host.waiting):
            return _SLOTS_HELD.about(held=len(host.holders), waiting=len(host.waiting))
        return None

    @override
    def slots_outliving_pods(self, node: str) -> Mapping[str, str]:
        if (host := self.hosts.get(node)) is None:
            return {}
        pods, loads = self._state.pods, self._state.ledger.usage(node).loads
        return {
            uid: f"{each.namespace}/{each.name}" for uid, each in host.holders.items() if pods.get(uid) not in loads
        }

    @override
    def read_gauges(self) -> Mapping[str, int]:
        hosts = self.hosts.values()
        return {
            "vm_slots": sum(host.limit for host in hosts),
            "vm_held": sum(len(host.holders) for host in hosts),
            "vm_waiting": sum(len(host.waiting) for host in hosts),
        }

    @override
    def summarize_node(self, name: str, summary: Json) -> None:
        if host := self.hosts.get(name):
            counts = {"held": len(host.holders), "waiting": len(host.waiting), "launched": host.launched}
            summary["vmSlots"] = {"limit": host.limit, **counts, "failed": host.failed, "excluded": host.excluded}

    @override
    def explain_pod(self, answer: Answer, pod: PodInfo) -> None:
        if host := self.hosts.get(pod.node or pod.charged_node):
            explain_pod(answer, self._state, pod, host)
        elif pod.scheduling and pod.scheduling.stage == "stuck":
            tell_exclusions(answer, self._state, pod, self.hosts)

    @override
    def explain_node(self, answer: Answer, name: str) -> None:
        if host := self.hosts.get(name):
            explain_host(answer, self._state, name, host)
