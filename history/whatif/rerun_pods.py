"""The nodes and pods of a rerun, and what became of each pod.

A pod that another scheduler placed, or that was already placed when first seen, goes where it really went. It is ours
to place only once that is impossible: the node is gone, cordoned by us, or filled by pods that we put there, or we
have given its volume or its devices to another.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable

from deadreckon.history.whatif.additions.daemons import node_of
from deadreckon.history.whatif.agenda import Agenda
from deadreckon.history.whatif.rerun_devices import as_placed
from deadreckon.history.whatif.rerun_objects import RerunObjects, uses_objects
from deadreckon.history.whatif.simulated_pod import SimulatedPod
from deadreckon.history.whatif.workload import FINISHED, RecordedPod
from deadreckon.schemas import names
from deadreckon.schemas.base import Json

_PLACEMENT = ("node", "phase", "ready", "started", "startedAt", "failure")


class RerunPods:
    def __init__(
        self,
        agenda: Agenda,
        objects: RerunObjects,
        without: Collection[str],
        schedulers: Callable[[], tuple[str, ...]],
        take_over: bool,
    ) -> None:
        """With `take_over`, the pods that arrived in shadow mode are ours whatever their scheduler."""
        self._take_over = take_over
        self._agenda, self.objects = agenda, objects
        self._schedulers = schedulers
        self._absent = set(without)
        self._fences: dict[str, str] = {}
        self._cordons: dict[str, str] = {}
        self._on: defaultdict[str, dict[SimulatedPod, None]] = defaultdict(dict)
        self._workers: Counter[str] = Counter()
        self.nodes: dict[str, Json] = {}
        self.simulated_pods: dict[RecordedPod, SimulatedPod] = {}
        self.by_uid: dict[str, SimulatedPod] = {}
        self.on_start: Callable[[SimulatedPod], None] = lambda _: None
        # With the node, and whether it exists.
        self.on_node: Callable[[Json, bool], None] = lambda *_: None
        self._replaced: set[str] = set()
        self._takes_all = False

    def leave_to_pools(self, nodes: Collection[str], takes_all: bool = False) -> None:
        """These nodes never come. With `takes_all`, every pod that arrives without a node is ours."""
        self._absent.update(nodes)
        self._replaced.update(nodes)
        self._takes_all |= takes_all

    @property
    def nodes_in_use(self) -> int:
        return len(self._workers)

    def our_name_for(self, scheduler: str | None) -> str:
        """A pod that names one of our profiles keeps it."""
        ours = self._schedulers()
        return scheduler if scheduler and scheduler in ours else ours[0]

    def observe_node(self, node: Json) -> None:
        if node["name"] not in self._absent:
            self.nodes[node["name"]] = node
            self.on_node(node, True)
            plan = self._cordons.get(node["name"])
            taints = [*node["taints"], *([] if plan is None else [(names.DISRUPTED, plan, "NoSchedule")])]
            fence = {"fence": self._fences[node["name"]]} if node["name"] in self._fences else {}
            self._agenda.show("node.observed", {**node, "taints": taints, **fence})

    def fence(self, name: str, value: str | None) -> None:
        """None takes the fence off."""
        self._fences.pop(name, None)
        if name in self.nodes:
            if value is not None:
                self._fences[name] = value
            self.observe_node(self.nodes[name])

    def cordon(self, name: str, plan: str | None) -> None:
        """None takes the cordon off."""
        self._cordons.pop(name, None)
        if name in self.nodes:
            if plan is not None:
                self._cordons[name] = plan
            self.observe_node(self.nodes[name])

    def delete_node(self, name: str, by_us: bool) -> None:
        if (node := self.nodes.pop(name, None)) is None:
            return
        self._cordons.pop(name, None)
        self._fences.pop(name, None)
        self._agenda.show("node.deleted", node)
        self.on_node(node, False)
        if by_us:
            self._absent.add(name)
        for simulated in list(self._on[name]):
            # The recording tells what became of the pods that really were there.
            if by_us or simulated.recorded_pod.node != name:
                self.displace(simulated)

    def observe(self, recorded_pod: RecordedPod, recorded: Json, deleted: bool) -> None:
        simulated = self.simulated_pods.get(recorded_pod)
        if simulated is None:
            self.arrive(recorded_pod)
            return
        over = deleted or recorded["phase"] in FINISHED
        ending = over or "terminating" in recorded
        if simulated.gone or (ending and recorded["uid"] in recorded_pod.ended_by_us):
            return
        if ending and simulated.ours and recorded_pod.runs_for is not None:
            # It ends when it has run as long as it really did.
            return
        if over:
            self.end(simulated, has_succeeded=recorded["phase"] == "Succeeded")
        elif recorded["uid"] == recorded_pod.first["uid"]:
            self._change(simulated, recorded)
        elif ending:
            self._show(simulated, {**simulated.pod, "terminating": True})

    def arrive(self, recorded_pod: RecordedPod) -> SimulatedPod:
        first = recorded_pod.first
        ours = "node" not in first and first["scheduler"] in self._schedulers()
        simulated = self.simulated_pods[recorded_pod] = self.by_uid[first["uid"]] = SimulatedPod(
            recorded_pod, _unplaced(first), ours
        )
        simulated.is_carried_over = first.get("node") in self._replaced
        is_taken = self._takes_all or (self._take_over and recorded_pod.shadowed)
        if first.get("resident") and node_of(first) in self._replaced:
            simulated.gone = True
            del self.by_uid[first["uid"]]
        elif ours:
            self._wait(simulated)
            self._show(simulated, first)
        elif is_taken and "node" not in first and not first.get("resident"):
            self._adopt(simulated, first)
        else:
            self._follow(simulated, first)
        return simulated

    def take_pending(self, pods: Iterable[SimulatedPod]) -> list[SimulatedPod]:
        """Those of them that wait for another scheduler become ours, and are returned."""
        taken = [each for each in pods if not (each.ours or "node" in each.pod or "terminating" in each.pod)]
        for each in taken:
            self._adopt(each, each.pod)
        return taken

    def bind(self, simulated: SimulatedPod, node: str) -> None:
        if "node" in simulated.pod:
            return
        self._move_in(simulated, node)
        self._show(simulated, {**simulated.pod, "node": node})
        if self.nodes[node]["labels"].get(names.LAUNCHER) != "true":
            self.start(simulated)

    def start(self, simulated: SimulatedPod) -> None:
        if simulated.ours and simulated.pod["phase"] == "Pending":
            # The pod was shown bound a moment ago, and need not be shown twice in one entry.
            facts = self._agenda.facts
            if facts and facts[-1]["type"] == "pod.observed" and facts[-1]["data"]["uid"] == simulated.pod["uid"]:
                facts.pop()
            running = {"phase": "Running", "started": True, "startedAt": self._agenda.now, "ready": True}
            self._show(simulated, {**simulated.pod, **running})
            if (runs_for := simulated.recorded_pod.runs_for) is not None:
                uid, succeeds = simulated.pod["uid"], simulated.recorded_pod.succeeds
                self._agenda.after(runs_for, lambda: self.end(simulated, succeeds) if uid in self.by_uid else None)
            self.on_start(simulated)

    def ungate(self, simulated: SimulatedPod) -> None:
        gates = [gate for gate in simulated.pod.get("gates", ()) if gate != names.CHECKS]
        self._show(simulated, _with_gates(simulated.pod, gates))

    def displace(self, simulated: SimulatedPod) -> None:
        """Its controller, if it has one, makes a replacement."""
        pod = simulated.pod
        self.end(simulated)
        if pod.get("resident") or "terminating" in pod:
            return
        if "owner" not in pod:
            simulated.lost = True
            return
        simulated.gone = False
        self._adopt(simulated, {**pod, "uid": f"{simulated.recorded_pod.first['uid']}+{len(simulated.homes)}"})

    def end(self, simulated: SimulatedPod, has_succeeded: bool = False) -> None:
        self.stop_waiting(simulated)
        simulated.gone = True
        del self.by_uid[simulated.pod["uid"]]
        if has_succeeded and "gang" in simulated.pod["shape"]:
            # It still counts towards its gang's minimum.
            self._agenda.show("pod.observed", {**simulated.pod, "phase": "Succeeded"})
        else:
            self._agenda.show("pod.deleted", simulated.pod)
        if uses_objects(simulated.pod):
            self.objects.leave(simulated)
        if node := simulated.pod.get("node"):
            del self._on[node][simulated]
            if not simulated.pod.get("resident"):
                self._workers[node] -= 1
                if not self._workers[node]:
                    del self._workers[node]

    def stop_waiting(self, simulated: SimulatedPod, at: int | None = None) -> None:
        if simulated.waiting_since is not None:
            simulated.waited += max((self._agenda.now if at is None else at) - simulated.waiting_since, 0)
            simulated.waiting_since = None

    def _change(self, simulated: SimulatedPod, recorded: Json) -> None:
        if not simulated.ours:
            self._follow(simulated, recorded)
            return
        kept = {key: simulated.pod[key] for key in (*_PLACEMENT, "uid", "scheduler", "version") if key in simulated.pod}
        # Our gate comes off when we say so, and the gates of others when they really did.
        gates = [gate for gate in simulated.pod.get("gates", ()) if gate in (names.CHECKS, *recorded.get("gates", ()))]
        changed = _with_gates({**_unplaced(recorded), **kept}, gates)
        if "checks" not in simulated.pod:
            changed.pop("checks", None)
        if changed != simulated.pod:
            self._show(simulated, changed)

    def _follow(self, simulated: SimulatedPod, recorded: Json) -> None:
        node = recorded.get("node")
        if node and "node" not in simulated.pod:
            if node in self._absent and (recorded.get("resident") or "terminating" in recorded):
                self.end(simulated)
                return
            if not recorded.get("resident") and self._closed_to(recorded, node):
                self._adopt(simulated, recorded)
                return
            self._move_in(simulated, node)
            self.objects.follow(recorded)
        elif not node and not simulated.ever_waited:
            self._wait(simulated)
        running = simulated.pod["phase"] == "Running"
        self._show(simulated, recorded)
        if recorded["phase"] == "Running" and not running:
            self.on_start(simulated)

    def _closed_to(self, pod: Json, node: str) -> bool:
        if node in self._absent or node in self._cordons or self.objects.contradicts(pod):
            return True
        if node not in self.nodes or all(each.recorded_pod.node == node for each in self._on[node]):
            return False
        requests = [pod["shape"]["requests"], *(each.pod["shape"]["requests"] for each in self._on[node])]
        has = self.nodes[node]["allocatable"]
        return any(sum(each.get(name, 0) for each in requests) > has.get(name, 0) for name in requests[0])

    def _adopt(self, simulated: SimulatedPod, pod: Json) -> None:
        simulated.ours = True
        self.by_uid[pod["uid"]] = simulated
        self._wait(simulated)
        if "node" in pod:
            self.objects.renew(pod)
        # Its checks have passed, or were never ours to enforce.
        released = {key: value for key, value in _unplaced(pod).items() if key != "checks"}
        gates = [gate for gate in pod.get("gates", ()) if gate != names.CHECKS]
        self._show(simulated, _with_gates({**released, "scheduler": self.our_name_for(pod["scheduler"])}, gates))

    def _wait(self, simulated: SimulatedPod) -> None:
        simulated.ever_waited = True
        if simulated.waiting_since is None:
            simulated.waiting_since = self._agenda.now

    def _move_in(self, simulated: SimulatedPod, node: str) -> None:
        self.stop_waiting(simulated)
        if simulated.is_carried_over and not simulated.homes:
            simulated.waited, simulated.ever_waited = 0, False
        simulated.homes.append(node)
        self._on[node][simulated] = None
        if not simulated.pod.get("resident"):
            self._workers[node] += 1

    def _show(self, simulated: SimulatedPod, pod: Json) -> None:
        simulated.pod = pod = as_placed(pod) if "deviceClaims" in pod["shape"] else pod
        if uses_objects(pod):
            self.objects.use(simulated)
        self._agenda.show("pod.observed", pod)


def _unplaced(pod: Json) -> Json:
    return {key: value for key, value in pod.items() if key not in _PLACEMENT} | {"phase": "Pending"}


def _with_gates(pod: Json, gates: list[str]) -> Json:
    return {key: value for key, value in pod.items() if key != "gates"} | ({"gates": gates} if gates else {})
