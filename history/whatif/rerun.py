"""A recorded workload run through the real core again, in a cluster that obeys every command at once.

It works on journal facts, since the journal does not keep the objects that they came from. There is no chance in it:
the same recording, policy and nodes give the same outcome.
"""

from collections.abc import Callable, Collection, Iterable

from deadreckon.core.buying.market import Market
from deadreckon.core.concerns.consolidation.concern import Consolidation
from deadreckon.core.concerns.consolidation.costs import costs_of
from deadreckon.core.concerns.fleets.concern import Fleets
from deadreckon.core.kernel.gaps import LONG_GAP
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.kernel.state import State, span
from deadreckon.core.model import Model
from deadreckon.core.scheduling.preparations import Preparations
from deadreckon.history.whatif.agenda import Agenda
from deadreckon.history.whatif.bill import Bill
from deadreckon.history.whatif.made_claims import MadeClaims
from deadreckon.history.whatif.presence import KIND_OF_WORD
from deadreckon.history.whatif.rerun_objects import RerunObjects
from deadreckon.history.whatif.rerun_pods import RerunPods
from deadreckon.history.whatif.rerun_provider import RerunProvider
from deadreckon.history.whatif.rerun_rooms import RerunRooms
from deadreckon.history.whatif.simulated_pod import SimulatedPod
from deadreckon.history.whatif.supply import AS_RECORDED, RerunSupply
from deadreckon.history.whatif.workload import RecordedPod, Recording, WorkloadEntry, WorkloadEvent
from deadreckon.schemas.base import SECOND, BadInput, Json, format_time, validate
from deadreckon.schemas.commands import PodBind, PodEvict, PodUnschedulable
from deadreckon.schemas.concerns.consolidation import NodeCordon, NodeRemove, NodeUncordon
from deadreckon.schemas.concerns.launches import VmLaunch, VmStop
from deadreckon.schemas.concerns.permits import PodPermit, PodUngate
from deadreckon.schemas.concerns.preemption import NodeFence, NodeUnfence
from deadreckon.schemas.concerns.preparation import GuardedWrite
from deadreckon.schemas.declarations import CommandData, OnPod
from deadreckon.schemas.fleet_commands import RoomAnswer, RoomCreate, RoomDelete
from deadreckon.schemas.policy import Policy
from deadreckon.schemas.pools.commands import MachinesList, NodeAbandon, NodeCreate
from deadreckon.schemas.stored.entry import Entry
from deadreckon.streams.plugins import installed_plugin

# Simulated rooms report for ever, so the rest of a long gap is skipped as if we had been away.
_RUN_BEFORE_A_LEAP = 3600 * SECOND
_RUN_AFTER_THE_END = 3600 * SECOND
_MOST_STEPS_AT_ONE_TIME = 100_000

Intervention = Callable[["Rerun"], object]


class Rerun:
    def __init__(
        self,
        recording: Recording,
        policy: Policy | None = None,
        without: Collection[str] = (),
        take_over: bool = False,
        in_question: Collection[str] = (),
        supply: RerunSupply = AS_RECORDED,
    ) -> None:
        """`policy` replaces every recorded one. `in_question` are the nodes that another rerun goes without."""
        self._in_question = in_question
        # What it would cost to move each pod that was already on such a node when first seen.
        self.costs_of_leaving: dict[RecordedPod, list[Reason]] = {}
        self._recording = recording
        self._fixed_policy = policy
        self._policy = policy or Policy()
        self.model = Model("whatif", plugins=installed_plugin)
        self.agenda = Agenda()
        self.objects = RerunObjects(self.agenda, recording)
        self.pods = RerunPods(
            self.agenda, self.objects, without, lambda: self._policy.placement.scheduler_names, take_over
        )
        self.made_claims = MadeClaims(self.objects)
        self.rooms = RerunRooms(self.agenda, self.pods, self.made_claims, recording, self._silence_of)
        self._supply = supply
        self.bill = Bill(supply.price_lists)
        self.provider = RerunProvider(self.agenda, self.pods, self.model, self.bill, supply.boot_time, recording)
        self.pods.leave_to_pools({*recording.bought, *supply.replaced}, takes_all=supply.is_exclusive)
        # Nodes times microseconds.
        self.node_time = 0
        self.node_time_in_use = 0
        self.pending_at_end: set[SimulatedPod] = set()
        # By their preemptor's namespace/name.
        self.victims: dict[str, list[SimulatedPod]] = {}
        if policy:
            self._tell_policy(policy.stated())
        for declared in supply.pools:
            self._declare(declared)
        for daemon_set in supply.daemon_sets:
            self.agenda.tell("daemonset.observed", daemon_set)

    @property
    def state(self) -> State:
        return self.model.state

    def run(
        self,
        on_moment: Callable[[], object] = lambda: None,
        at_start: Iterable[Intervention] = (),
        at_end: Iterable[Intervention] = (),
    ) -> "Rerun":
        """The core settles after each of `at_end`. Time then passes only while nodes are being bought."""
        previous = None
        for moment in self._recording.moments:
            is_leap = previous is not None and moment.time - previous.time > LONG_GAP
            end = self.agenda.now + _RUN_BEFORE_A_LEAP if is_leap else moment.time
            # While the recorder was away, we would have been away too.
            while previous and not moment.behind and (due := self._next_due()) is not None and due < end:
                self._advance(due)
                self._settle(previous.live, behind=False)
            self._advance(moment.time)
            for intervene in () if previous else at_start:
                intervene(self)
            self._meet(moment, moment.behind or is_leap)
            previous = moment
            on_moment()
        self.bill.close()
        end, was_live = self.agenda.now, bool(previous and previous.live)
        self._finish_buying(was_live)
        for intervene in at_end:
            intervene(self)
            # Live, a large fleet's rooms come in batches, with pauses. But a live hold must still hold.
            self._settle(was_live and not self.model.acting, behind=False)
            self._finish_buying(was_live)
        for simulated in self.pods.by_uid.values():
            if simulated.waiting_since is not None:
                self.pending_at_end.add(simulated)
                if preparation := self.model.concern(Preparations).rows.get(simulated.pod["uid"]):
                    simulated.message = (
                        f"It has a node, and waits for {preparation.message or 'the rest of its group'}."
                    )
                self.pods.stop_waiting(simulated, end)
        return self

    def _finish_buying(self, was_live: bool) -> None:
        """Let the nodes that the last pods need be bought and join. A dump is one instant, and would get none."""
        if not (self.model.concern(Market).pools.rows and self.model.acting):
            return
        agenda = self.agenda
        began, batch = agenda.now, span(self._policy.provisioning.max_batch_seconds) + SECOND
        # The history has no more heartbeats.
        for role in ("watcher", "actuator"):
            agenda.tell("heartbeats.ended", {"role": role})
        self._settle(was_live, behind=False)
        while (due := self._next_due()) is not None and due < began + self._supply.boot_time + _RUN_AFTER_THE_END:
            is_waiting = any(each.ours and each.waiting_since is not None for each in self.pods.by_uid.values())
            if not (self.provider.booting or (is_waiting and due <= max(began, self.provider.last_join) + batch)):
                break
            agenda.advance(due)
            self._settle(was_live, behind=False)

    def _tell_policy(self, stated: Json) -> None:
        if self._supply.pools and "provisioning" in stated:
            stated = {**stated, "provisioning": {**stated["provisioning"], "dryRun": False}}
        self.agenda.tell("policy.changed", stated)

    def _declare(self, declared: Json) -> None:
        self.bill.declare(declared)
        self.agenda.tell("pool.declared", declared)

    def _silence_of(self, key: str) -> float:
        rooms = self.model.concern(Fleets).rooms
        return (rooms.timeouts(room) if (room := rooms.rows.get(key)) else self._policy.rooms).silence_seconds

    def _next_due(self) -> int | None:
        return min(
            (due for due in (self.agenda.next_due(), self.model.next_deadline()) if due is not None), default=None
        )

    def _advance(self, time: int) -> None:
        passed = max(time - self.agenda.now, 0)
        self.node_time += passed * len(self.pods.nodes)
        self.node_time_in_use += passed * self.pods.nodes_in_use
        self.bill.advance(time)
        self.agenda.advance(time)

    def _meet(self, moment: WorkloadEntry, behind: bool) -> None:
        for workload_event in moment.events:
            self._happen(workload_event)
        self.objects.show_changes(self.pods.nodes)
        if self.agenda.facts or behind or moment is self._recording.moments[-1]:
            self._settle(moment.live, behind)
        arrived = (each.recorded_pod for each in moment.events if each.recorded_pod)
        if found := {
            each.first["uid"]: each
            for each in arrived
            if each.first.get("node") in self._in_question and each not in self.costs_of_leaving
        }:
            costs = self._costs_of(found)
            self.costs_of_leaving |= {each: costs.get(uid, []) for uid, each in found.items()}

    def _costs_of(self, uids: Iterable[str]) -> dict[str, list[Reason]]:
        """By UID, as `savings` and `why` put them. A pod loses nothing before it starts, and a daemon never moves."""
        context = self.model.parts.context
        known = filter(None, map(context.state.pods.get, uids))
        pods = [pod for pod in known if "started" in pod.fact and pod.is_movable]
        costs = costs_of(context, self.model.concern(Consolidation).workloads, pods)
        return {pod.uid: costs[pod.full_name] for pod in pods}

    def _happen(self, workload_event: WorkloadEvent) -> None:
        data, (word, _, verb) = workload_event.data, workload_event.type.partition(".")
        if workload_event.recorded_pod:
            self.pods.observe(workload_event.recorded_pod, data, workload_event.type == "pod.deleted")
        elif workload_event.match:
            self.rooms.join(data, workload_event.match)
        elif workload_event.type == "pod.observed":
            self.agenda.show(workload_event.type, data)
        elif workload_event.type == "node.observed":
            self.pods.observe_node(data)
        elif workload_event.type == "node.deleted":
            self.pods.delete_node(data["name"], by_us=False)
        elif KIND_OF_WORD.get(word) in self.objects.mirrors:
            self.objects.observe(KIND_OF_WORD[word], data, verb == "deleted")
        elif workload_event.type.startswith("pool.") and self._supply.supersedes(data["name"]):
            pass
        elif workload_event.type == "pool.declared":
            self._declare(data)
        elif workload_event.type != "policy.changed":
            self.agenda.tell(workload_event.type, data)
        elif not self._fixed_policy:
            self._policy = validate(Policy, data)
            self._tell_policy(data)

    def _settle(self, live: bool, behind: bool) -> None:
        """Step until the core has nothing more to say at this time."""
        agenda, model = self.agenda, self.model
        self.objects.show_changes(self.pods.nodes)
        for _ in range(_MOST_STEPS_AT_ONE_TIME):
            facts, agenda.facts = agenda.facts, []
            # Rooms are named after offsets. Going by time keeps one more entry from renaming every later room.
            offset = max(model.offset + 1, agenda.now)
            orders = [
                each.payload() for each in model.step(Entry(model.cluster, offset, agenda.now, facts, behind, live))
            ]
            for uid, costs in self._costs_of(each.uid for each in orders if isinstance(each, PodEvict)).items():
                if simulated := self.pods.by_uid.get(uid):
                    simulated.costs += costs
            for order in orders:
                self._obey(order)
            agenda.advance(agenda.now)
            self.objects.show_changes(self.pods.nodes)
            deadline = model.next_deadline()
            if not agenda.facts and (deadline is None or deadline > agenda.now):
                return
        raise BadInput("", f"the cluster never comes to rest at {format_time(agenda.now)} under this policy")

    def _obey(self, order: CommandData) -> None:
        simulated = self.pods.by_uid.get(order.uid) if isinstance(order, OnPod) else None
        match order:
            case PodBind() if simulated:
                self.pods.bind(simulated, order.node)
            case PodUnschedulable() | PodPermit() if simulated:
                simulated.message = order.message
            case GuardedWrite():
                self.objects.write(order, self.pods.nodes)
            case PodUngate() if simulated:
                self.pods.ungate(simulated)
            case PodEvict() if simulated:
                simulated.evictions += 1
                if order.preemptor:
                    self.victims.setdefault(order.preemptor, []).append(simulated)
                self.pods.displace(simulated)
            case VmLaunch() if simulated:
                self.agenda.tell("vm.started", {"uid": order.uid})
                self.pods.start(simulated)
            case VmStop():
                self._stop_vm(order)
            case NodeCordon():
                self.pods.cordon(order.node, order.plan)
            case NodeUncordon():
                self.pods.cordon(order.node, None)
            case NodeFence() | NodeUnfence():
                self.pods.fence(order.node, order.fence if isinstance(order, NodeFence) else None)
            case NodeRemove():
                self.pods.delete_node(order.node, by_us=True)
            case NodeCreate():
                self.provider.create(order)
            case NodeAbandon():
                self.provider.abandon(order)
            case MachinesList():
                self.provider.list_machines(order)
            case RoomCreate():
                self.rooms.create(order)
            case RoomDelete():
                self.rooms.delete(order)
            case RoomAnswer():
                self.rooms.answer(order)

    def _stop_vm(self, order: VmStop) -> None:
        delay = 0 if order.launcher else order.grace_seconds * SECOND
        self.agenda.after(delay, lambda: self.agenda.tell("vm.stopped", {"uid": order.uid}))
