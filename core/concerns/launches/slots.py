"""VM slots. A slot belongs to a pod's UID, so it cannot be freed twice; a waiter holds none, so it cannot deadlock.

waiting --> launched --> running --> stopping --> freed, only by `vm.stopped`, `vm.failed` or an operator
"""

from typing_extensions import override

from deadreckon.core.concerns.launches.abandonment import Abandonment
from deadreckon.core.concerns.launches.blame import Blame
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.kernel.concern import Listener
from deadreckon.core.kernel.plain_pods import skips_plain_pods
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.kernel.state import State
from deadreckon.core.kernel.timers import Timer
from deadreckon.schemas import names
from deadreckon.schemas.base import SECOND, Json, quoted
from deadreckon.schemas.concerns.launches import HOSTS, Holder, HostRow, VmLaunch, VmStop
from deadreckon.schemas.kinds.node import NodeFact, is_slot_count, vm_slots_of
from deadreckon.schemas.kinds.pod import PodFact

VM_STOP = Timer("vm_stop", 50, live_only=True)
DOUBT = Timer("unsure", 70)
HOST = Timer("host", 80, live_only=True)

UNSURE = Reason(
    "VmsUnseen", "node(s) may still be stopping VMs that were not seen", "may still be stopping VMs that were not seen"
)
# The default grace period and a margin.
_DOUBT_LASTS = 45 * SECOND
# Apple's licence allows two, and Virtualization.framework refuses a third.
_MOST_ON_MACOS = 2


class Slots(Listener):
    def __init__(self, state: State) -> None:
        self._state = state
        self.hosts = state.store.table(HOSTS)
        self.blame = Blame(state, self.hosts)
        self.abandonment = Abandonment(state)
        # pod uid: the host where it holds a slot or waits for one
        self._host_of = {uid: name for name, host in self.hosts.items() for uid in (*host.holders, *host.waiting)}
        for name, host in self.hosts.items():
            state.ledger.set_vm_capacity(name, self._capacity(name, host))
            state.ledger.set_closed(name, UNSURE, state.timers.due_at(DOUBT, name) is not None)

    def _slots(self, node: NodeFact | None) -> int | None:
        """None for a node that is no host."""
        return vm_slots_of(node["labels"], self._state.policy.launches.darwin_slots) if node else None

    def _capacity(self, name: str, host: HostRow) -> int | None:
        """The ledger counts a slot for each charged pod. Correct that to the holders and waiters that there are."""
        if self._slots(self._state.nodes.get(name)) is None:
            return None
        bound = sum(not pod.resident for pod in self._state.pods.on(name))
        return host.limit + bound - len(host.holders) - len(host.waiting)

    def _settle(self, name: str) -> None:
        state, host = self._state, self.hosts[name]
        capacity = self._capacity(name, host)
        if capacity != state.ledger.vm_capacity.get(name):
            state.ledger.set_vm_capacity(name, capacity)
            state.queue.space_freed(name)
            state.revise()
        self.hosts.touch(name)
        if capacity is None and not host.holders:
            self.blame.forget(name)
            self.hosts.drop(name)
            self.end_doubt(name)
        elif host.waiting and len(host.holders) < host.limit:
            state.schedule_now(HOST, name)

    @override
    def node_changed(self, name: str, before: NodeFact | None) -> None:
        state = self._state
        node = state.nodes.get(name)
        slots = self._slots(node)
        if slots is None and name not in self.hosts:
            return
        host = self.hosts.setdefault(name, HostRow())
        limit_before, host.limit = host.limit, slots or 0
        if node is None or slots is None:
            for uid in host.waiting:
                del self._host_of[uid]
            host.waiting = []
        else:
            host.launcher = node["labels"].get(names.LAUNCHER) == "true"
            text = node["labels"].get(names.VM_SLOTS, "0")
            if not is_slot_count(text) and (before is None or before["labels"].get(names.VM_SLOTS) != text):
                message = f"{names.VM_SLOTS} is {quoted(text)}, not a whole number, so no new VM starts here"
                state.warn("Node", node, "BadSlotLabel", message)
            if state.logic.blames_hosts_fairly and slots != limit_before:
                self._warn_of_too_many(node, slots)
            for pod in sorted(state.pods.on(name), key=lambda pod: pod.arrival):
                self._follow(pod, name, host)
        self._settle(name)

    def _warn_of_too_many(self, node: NodeFact, slots: int) -> None:
        if slots > _MOST_ON_MACOS and node["labels"].get(names.OPERATING_SYSTEM) == "darwin":
            message = f"It has {slots} VM slots, but a third macOS guest fails to start. Only Linux guests can use more"
            self._state.warn("Node", node, "TooManySlots", message)

    @override
    def policy_changed(self) -> None:
        for name in sorted(self.hosts):
            self.node_changed(name, self._state.nodes.get(name))

    @override
    def start_over(self) -> None:
        for name, host in sorted(self.hosts.items()):
            for uid, holder in host.holders.items():
                if holder.state == "launched":
                    holder.state = "granted"
                elif holder.state == "stopping":
                    self._state.schedule_now(VM_STOP, uid)
            self.hosts.touch(name)
            self._state.schedule_now(HOST, name)
            if self._is_unguarded(host):
                self._state.set_closed(name, UNSURE, True)
                self._state.timers.set(DOUBT, name, self._state.now + _DOUBT_LASTS)

    def _is_unguarded(self, host: HostRow) -> bool:
        """Its kubelet starts whatever we bind, and tells us nothing of a VM whose pod has gone."""
        return self._state.cluster.live and not self._state.cluster.shadow and not host.launcher

    def end_doubt(self, name: str) -> None:
        self._state.timers.cancel(DOUBT, name)
        self._state.set_closed(name, UNSURE, False)

    @override
    def pod_came_and_went(self, pod: PodInfo, node: str) -> None:
        host = self.hosts.get(node)
        if host and self._is_unguarded(host) and not pod.resident and pod.uid not in self._host_of:
            self._host_of[pod.uid] = node
            self._hold(pod, host)
            self._wind_down(pod.uid, host)
            self._settle(node)

    @override
    @skips_plain_pods(unless=lambda self: self.hosts)
    def pod_changed(self, pod: PodInfo, before: PodFact | None) -> None:
        if not self.hosts:
            return
        if self._host_of.get(pod.uid, pod.node) != pod.node:
            self.pod_ended(pod)
        if before and (left := before.get("node", "")) != pod.node and left in self.hosts:
            self._settle(left)
        if host := self.hosts.get(pod.node):
            self._follow(pod, pod.node, host)
            self._settle(pod.node)

    @override
    @skips_plain_pods(unless=lambda self: self.hosts)
    def pod_ended(self, pod: PodInfo) -> None:
        if name := self._host_of.get(pod.uid):
            self._wind_down(pod.uid, self.hosts[name])
            self._settle(name)
        if pod.node != name and pod.node in self.hosts:
            self._settle(pod.node)

    def _follow(self, pod: PodInfo, name: str, host: HostRow) -> None:
        uid, phase = pod.uid, pod.fact["phase"]
        if uid not in self._host_of:
            if pod.resident or pod.vm_ended or pod.finished or self._slots(self._state.nodes.get(name)) is None:
                return
            self._host_of[uid] = name
            host.waiting.append(uid)
        elif self._host_of[uid] != name:
            return
        if phase == "Running":
            self._started(pod, host)
        holder = host.holders.get(uid)
        # Where the kubelet runs VMs, the pod's status is the only word on a failed start.
        if holder and phase == "Failed" and holder.state == "launched" and not host.launcher and not pod.terminating:
            self.blame.failed(name, holder)
        if pod.finished or pod.terminating:
            self._wind_down(uid, host)

    def _hold(self, pod: PodInfo, host: HostRow) -> Holder:
        if pod.uid in host.waiting:
            host.waiting.remove(pod.uid)
        fact = pod.fact
        holder = host.holders[pod.uid] = Holder(fact["namespace"], fact["name"], fact.get("graceSeconds", 0), "granted")
        if self._state.logic.blames_hosts_fairly:
            holder.image = fact.get("image", "")
        self._state.revise()
        return holder

    def _started(self, pod: PodInfo, host: HostRow) -> None:
        holder = host.holders.get(pod.uid) or self._hold(pod, host)
        if holder.state in ("granted", "launched"):
            holder.state, holder.started_at = "running", self._state.now
            self.blame.started(self._host_of[pod.uid], holder)

    def _wind_down(self, uid: str, host: HostRow) -> None:
        holder = host.holders.get(uid)
        if holder is None:
            if self._host_of.pop(uid, None):
                host.waiting.remove(uid)
        elif self._state.cluster.shadow:
            self._free(uid, host)
        elif holder.state != "stopping":
            holder.state = "stopping"
            self._state.schedule_now(VM_STOP, uid)

    def _free(self, uid: str, host: HostRow) -> None:
        state = self._state
        state.queue.space_freed(self._host_of.pop(uid))
        del host.holders[uid]
        state.timers.cancel(VM_STOP, uid)
        state.revise()
        if pod := state.pods.get(uid):
            pod.vm_ended = True
            state.pods.touch(pod)

    def vm_started(self, data: Json) -> None:
        name, pod = self._host_of.get(data["uid"]), self._state.pods.get(data["uid"])
        if name and pod:
            self._started(pod, self.hosts[name])
            self._settle(name)

    def vm_stopped(self, data: Json, failed: bool = False) -> None:
        name = self._host_of.get(data["uid"], "")
        host = self.hosts.get(name)
        if host and (holder := host.holders.get(data["uid"])):
            if failed:
                self.blame.failed(name, holder)
            else:
                self.blame.ended_well(name, holder)
            self._free(data["uid"], host)
            self._settle(name)
        elif host is None and (pod := self._state.pods.get(data["uid"])) and pod.node and pod.node not in self.hosts:
            # Its host is yet to be seen.
            pod.vm_ended = True
            self._state.pods.touch(pod)

    def vm_failed(self, data: Json) -> None:
        self.vm_stopped(data, failed=True)

    def host_released(self, data: Json) -> None:
        name = data["node"]
        if (host := self.hosts.get(name)) is None:
            return
        lost = self.abandonment.lost_pods(name, host) if self._state.logic.blames_hosts_fairly else []
        for uid in sorted(host.holders):
            self._free(uid, host)
        for uid in lost:
            # One that was first seen on another host may still hold a slot there.
            if self._host_of.get(uid) == name:
                self._wind_down(uid, host)
            self._state.pods[uid].vm_ended = True
            self._state.pods.touch(self._state.pods[uid])
        self.abandonment.begin(lost)
        self._settle(name)

    def host_readmitted(self, data: Json) -> None:
        if data["node"] in self.hosts:
            self.blame.forget(data["node"])

    def grant(self, name: str) -> None:
        state, host = self._state, self.hosts.get(name)
        if host is None:
            return
        while host.waiting and len(host.holders) < host.limit:
            self._hold(state.pods[host.waiting[0]], host)
        granted = [state.pods[uid] for uid, holder in host.holders.items() if holder.state == "granted"]
        for pod in sorted(granted, key=lambda pod: pod.arrival):
            holder = host.holders[pod.uid]
            holder.state = "launched"
            host.launched += 1
            requests = pod.fact["shape"]["requests"]
            state.emit(
                VmLaunch,
                **pod.reference(),
                node=name,
                launcher=host.launcher,
                grace_seconds=holder.grace_seconds,
                image=pod.fact.get("image", ""),
                cpu=requests.get("cpu", 0),
                memory=requests.get("memory", 0),
                reason=f"{len(host.holders)} of {host.limit} slots held",
            )
        self.hosts.touch(name)

    def send_stop(self, uid: str) -> None:
        state, name = self._state, self._host_of[uid]
        host = self.hosts[name]
        holder = host.holders[uid]
        state.emit(
            VmStop,
            namespace=holder.namespace,
            name=holder.name,
            uid=uid,
            node=name,
            launcher=host.launcher,
            grace_seconds=holder.grace_seconds,
            reason="its pod finished or was deleted",
        )
        state.timers.set(VM_STOP, uid, state.repeat_at)
