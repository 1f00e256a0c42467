"""What a concern is told and asked. Concerns reach each other only through these, and never by import.

Every method has a default that does nothing, and one that is not overridden is never called.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain
from typing import Any, ClassVar, Literal, NamedTuple, TypeVar, TypeVarTuple

from deadreckon.core.explain.answer import Answer, Subject
from deadreckon.core.inventory.charges import ChargeOwner, Lingering
from deadreckon.core.inventory.lists import EndedList
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.inventory.profile import Profile
from deadreckon.core.kernel.plain_pods import condition_of
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.kernel.state import State
from deadreckon.core.kernel.timers import Timer
from deadreckon.core.scheduling.assumptions import Assumptions
from deadreckon.core.scheduling.awaited import Awaited
from deadreckon.schemas.base import Json
from deadreckon.schemas.declarations import ConcernSchemas
from deadreckon.schemas.kinds.node import NodeFact
from deadreckon.schemas.kinds.pod import PodFact
from deadreckon.schemas.pools.rows import PurchaseRow

Args = TypeVarTuple("Args")
T = TypeVar("T")
C = TypeVar("C", bound="Concern")

# A pod's node is cordoned by a drain; or has passed the recheck too, so the pod is to be replaced.
DrainStage = Literal["", "cordoned", "leaving"]


class Gauge(NamedTuple):
    # Its key in `state --json`, and its Prometheus name after `deadreckon_`.
    key: str
    metric: str
    meaning: str


class Listener:
    """Is told what changed. It changes rows and sets timers here; commands come when those fire."""

    def pod_changed(self, pod: PodInfo, before: PodFact | None) -> None:
        pass

    def pod_landing(self, pod: PodInfo, node: str) -> None:
        """We know it unbound, and it is about to be seen on this node. Change nothing."""

    def pod_ended(self, pod: PodInfo) -> None:
        pass

    def pod_came_and_went(self, pod: PodInfo, node: str) -> None:
        """We knew it unbound, and next hear of its end. In between it may have run on this node."""

    def pod_unplaced(self, pod: PodInfo, is_first_time: bool) -> None:
        """It fits nowhere, and waits in its line. Later only a line's head is tried again."""

    def gang_unplaced(self, members: Iterable[PodInfo]) -> None:
        """Its waiting members, in no order. `pod_unplaced` is never told of them."""

    def pod_preempted(self, pod: PodInfo) -> None:
        """Its eviction has just been sent."""

    def node_changed(self, name: str, before: NodeFact | None) -> None:
        """The node is gone if the state no longer has it."""

    def object_changed(self, kind: str, key: str, before: Json | None) -> None:
        """Of any other kind than pods and nodes. It is gone if `state.objects[kind]` no longer has it."""

    def object_rewritten(self, kind: str, key: str) -> None:
        """It has a new version, and nothing that we read has changed."""

    def list_ended(self, ended: EndedList) -> None:
        pass

    def space_claimed(self, kept: ChargeOwner) -> None:
        """A pod has taken what `space_kept_for` offered it."""

    def drain_changed(self, pod: PodInfo, stage: DrainStage) -> None:
        pass

    def drain_blockers_changed(self, node: str) -> None:
        """For a node whose pods were told of a drain."""

    def pool_changed(self, name: str) -> None:
        """Its declaration, or anything else that bears on what it can buy."""

    def purchase_changed(self, launch: str, purchase: PurchaseRow) -> None:
        pass

    def purchase_ended(self, launch: str, purchase: PurchaseRow) -> None:
        """Its row has gone: its node is an ordinary one if its stage was `ready`, and otherwise none is coming."""

    def policy_changed(self) -> None:
        pass

    def history_lost(self) -> None:
        """The model is new, and knows nothing of what its predecessor did."""

    def barrier_reached(self, data: Json) -> None:
        """After lost history, the actuator has answered every earlier command."""

    def start_over(self) -> None:
        """After lost history or a change of mode: what we think we sent may not have been, so look at all again."""

    def events_applied(self) -> None:
        """An entry's last event is in, and nothing has been decided for it yet. It is called while paused too."""


class Concern(Listener):
    """One subject of the model. Its constructor opens its rows, and rebuilds whatever it derives from them."""

    schemas: ClassVar[ConcernSchemas]
    gauges: ClassVar[tuple[Gauge, ...]] = ()
    # Objects of its own that listen too. They are told after it, in this order.
    listeners: Sequence[Listener] = ()

    def __init__(self, context: "Context") -> None:
        pass

    def event_handlers(self) -> Mapping[str, Callable[[Json], None]]:
        """One for each event type of its schemas."""
        return {}

    def timer_handlers(self) -> Mapping[Timer, Callable[[str], None]]:
        return {}

    def schedule_work(self) -> bool:
        """Nothing else is due. Returns whether it set a timer."""
        return False

    # May this pod be placed?

    def is_outranked(self, pod: PodInfo) -> bool:
        """The pod is next in the queue, and has claims. Returns whether it woke pods that may have to come first."""
        return False

    def cannot_start(self, pod: PodInfo) -> bool:
        """Whether the pending pod would stay so however much space there were."""
        return False

    def places_member(self, pod: PodInfo) -> int:
        """A gang's member is next in the queue, and must be taken out. Returns the work done, in placements."""
        return 0

    def turns_away(self, pod: PodInfo) -> bool:
        """The pod is next in the queue. Returns whether it parked the pod instead."""
        return False

    def placement_hold(self, pod: PodInfo) -> Reason | None:
        """Why the pod may not be bound yet, nor preempt. Once it fits, `hold` is called in place of a bind."""
        return None

    def hold(self, pod: PodInfo, node: str) -> None:
        """Must take the pod out of the queue, by `Assumptions.move`."""
        raise NotImplementedError("a concern with `placement_hold` needs `hold`")

    def awaits(self, pod: PodInfo) -> Sequence[Awaited]:
        """What is to be written and seen before the bind. The pod has claims, a node and `holds`. Change nothing."""
        return ()

    def space_kept_for(self, pod: PodInfo) -> ChargeOwner | None:
        """A charge of its own that this pod may take the place of."""
        return None

    # May it be evicted, and may this node be drained?

    def eviction_blocker(self, pod: PodInfo) -> Reason | None:
        """Why neither a preemption nor a drain may take the pod."""
        return None

    def move_blocker(self, pod: PodInfo) -> Reason | None:
        """Why a drain may not take it, though a preemption may."""
        return None

    def lost_with(self, victims: Sequence[PodInfo]) -> Sequence[PodInfo]:
        """Every running member of the gangs that could not go on without these."""
        return ()

    def awaits_launch(self, launch: str) -> bool:
        """Whether the node is needed by a gang that has yet to start, so that it may stand empty meanwhile."""
        return False

    def manages(self, pod: PodInfo) -> bool:
        """It replaces and deletes this pod itself when told of a drain, so the pod is not evicted."""
        return False

    def spaces_like(self, pod: PodInfo, kept: ChargeOwner) -> Sequence[ChargeOwner]:
        """Those that the pod may take in place of `kept`, and that are kept for pods which still run."""
        return ()

    def budgets_spent(self) -> Sequence[Profile]:
        """Evicted pods that a budget's status may still count, apart from preemption's victims that still run."""
        return ()

    def drain_blocker(self, node: str) -> Reason | None:
        return None

    def slots_outliving_pods(self, node: str) -> Mapping[str, str]:
        """The UIDs and names of pods that have gone while their VMs still hold slots."""
        return {}

    def lingering(self, node: str | None) -> Sequence[Lingering]:
        """Of the pods whose devices this node reaches, or for None any node."""
        return ()

    # What does it show?

    def read_gauges(self) -> Mapping[str, int]:
        """By the keys of `gauges`. It is called every second."""
        return {}

    def live_hold(self, pod: PodInfo) -> Reason | None:
        """What live mode would wait for before the pod's bind, and shadow mode does not. It decides nothing."""
        return None

    def group_hold(self, pod: PodInfo) -> Reason | None:
        """Likewise, where it is for other pods that it would wait."""
        return None

    def group_refuses(self, pod: PodInfo, node: str) -> Reason | None:
        """Why its group rules out a node that another scheduler chose, though the pod alone would fit it."""
        return None

    def summarize(self, summary: Json) -> None:
        """Adds to `state --json`."""

    def summarize_node(self, name: str, summary: Json) -> None:
        pass

    def subjects(self) -> Mapping[str, Iterable[str]]:
        """For each kind of subject in its schemas, the names that `why` can be asked about."""
        return {}

    def explain(self, answer: Answer, subject: Subject) -> PodInfo | None:
        """Concludes the answer if the subject is one of its own. Returns the subject's pod, if it has one."""
        return None

    def explain_pod(self, answer: Answer, pod: PodInfo) -> None:
        """Adds its part, and concludes anew if it knows better."""

    def explain_node(self, answer: Answer, name: str) -> None:
        pass


class Concerns:
    """All of them, in the order of the wiring. A hook is named by its method: `tell(Listener.pod_ended, pod)`."""

    def __init__(self) -> None:
        self.all: list[Concern] = []
        self.onlookers: Sequence[Listener] = ()
        self._overrides: defaultdict[object, list[Any]] = defaultdict(list)
        # Each override with its condition: for other pods, then for plain ones.
        self._about_pods: defaultdict[object, tuple[list[Any], list[Any]]] = defaultdict(lambda: ([], []))

    def add(self, concern: Concern) -> None:
        self.all.append(concern)
        for listener in (concern, *concern.listeners):
            self._listen(listener)

    def _listen(self, listener: Listener) -> None:
        for name, hook in (*vars(Listener).items(), *vars(Concern).items()):
            if callable(hook) and getattr(type(listener), name, hook) is not hook:
                self._add_override(hook, getattr(listener, name))

    def set_onlookers(self, *onlookers: Listener) -> None:
        """They are told after every concern, and must change nothing. They take the place of any earlier ones."""
        for overrides in self._overrides.values():
            overrides[:] = [each for each in overrides if each.__self__ not in self.onlookers]
        for overrides in chain.from_iterable(self._about_pods.values()):
            overrides[:] = [each for each in overrides if each[1].__self__ not in self.onlookers]
        self.onlookers = onlookers
        for onlooker in onlookers:
            self._listen(onlooker)

    def _add_override(self, hook: object, override: object) -> None:
        self._overrides[hook].append(override)
        for_others, for_plain = self._about_pods[hook]
        for_others.append((True, override))
        if (condition := condition_of(override)) != ():
            for_plain.append((condition, override))

    def skip_nothing(self) -> None:
        """For tests, to show that skipping changes no result."""
        for for_others, for_plain in self._about_pods.values():
            for_plain[:] = for_others

    def get(self, wanted: type[C]) -> C:
        return next(concern for concern in self.all if isinstance(concern, wanted))

    def tell(self, hook: Callable[[Any, *Args], None], *args: *Args) -> None:
        for override in self._overrides[hook]:
            override(*args)

    def tell_pod_changed(self, pod: PodInfo, before: PodFact | None, was_plain: bool) -> None:
        for matters, override in self._about_pods[Listener.pod_changed][was_plain and pod.is_plain]:
            if matters:
                override(pod, before)

    def tell_pod_ended(self, pod: PodInfo) -> None:
        for matters, override in self._about_pods[Listener.pod_ended][pod.is_plain]:
            if matters:
                override(pod)

    def ask_about(self, question: Callable[[Any, PodInfo], T], pod: PodInfo) -> T | None:
        """As `ask`, but it heeds `skips_plain_pods`."""
        for matters, override in self._about_pods[question][pod.is_plain]:
            if matters and (answer := override(pod)):
                found: T = answer
                return found
        return None

    def ask(self, question: Callable[[Any, *Args], T], *args: *Args) -> T | None:
        """The first answer that is not empty."""
        for override in self._overrides[question]:
            answer: T = override(*args)
            if answer:
                return answer
        return None

    def gather(self, question: Callable[[Any, *Args], T], *args: *Args) -> list[T]:
        """Every answer."""
        return [override(*args) for override in self._overrides[question]]

    def who(self, question: Callable[[Any, PodInfo], object], pod: PodInfo) -> Concern | None:
        """The first concern whose answer is not empty."""
        for matters, override in self._about_pods[question][pod.is_plain]:
            if matters and override(pod):
                concern: Concern = override.__self__
                return concern
        return None


class Context(NamedTuple):
    state: State
    assumptions: Assumptions
    concerns: Concerns
