"""How gangs take part in the model."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence

from typing_extensions import override

from deadreckon.core.concerns.gangs import shadowing
from deadreckon.core.concerns.gangs.attempts import GangAttempts
from deadreckon.core.concerns.gangs.explanation import GangExplainer, earmark_note, gang_summary
from deadreckon.core.concerns.gangs.following import GangFollower
from deadreckon.core.concerns.gangs.keeping import GANG, GANG_RETRY, Keeping
from deadreckon.core.concerns.gangs.recovery import GangRecovery
from deadreckon.core.concerns.gangs.terms import group_of, terms_of
from deadreckon.core.concerns.gangs.upkeep import GangUpkeep, standing_of
from deadreckon.core.explain.answer import ROWS_SHOWN, Answer, Subject
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.kernel.concern import Concern, Context, Gauge
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.kernel.timers import Timer
from deadreckon.core.scheduling.awaited import Awaited
from deadreckon.core.scheduling.preparations import Preparations
from deadreckon.schemas.base import Json
from deadreckon.schemas.concerns.gangs import GANG_ROWS, GANGS

_MEMBER = Reason("GangMember", "{pod} is a member of the gang {gang}", "a gang's member")
_TOO_FEW = Reason("TooFewMembers", "too few members of its pod group {gang} would start with it")
_KEPT = Reason("KeptForGang", "space is kept here for the pod group {gang}", "kept for a pod group")
_NOT_WAITING = ("empty", "starting", "partial", "running", "finished")


class Gangs(Concern):
    schemas = GANGS
    gauges = (
        Gauge("gangs_waiting", "gangs_waiting", "Gangs that have members and have not started."),
        Gauge("gangs_partial", "gangs_partial", "Gangs that are bound only in part."),
        Gauge("gang_nodes", "gang_kept_nodes", "Nodes on which free space is kept for a gang."),
    )

    def __init__(self, context: Context) -> None:
        self._context = context
        state = self._state = context.state
        self._assumptions, self._preparations = context.assumptions, context.concerns.get(Preparations)
        self.rows, self._keeping = state.store.table(GANG_ROWS), Keeping(state)
        self._keeping.blocked |= {key for key, row in self.rows.items() if row.blocked_at is not None}
        self._attempts = GangAttempts(context, self.rows, self._keeping)
        recovery = GangRecovery(context, self._keeping)
        self._upkeep = GangUpkeep(state, self._keeping, self._attempts, recovery)
        self._follower = GangFollower(context, self.rows, self._keeping, self._attempts, recovery)
        self._explainer = GangExplainer(state, self._attempts)
        self.roster = self._follower.roster
        self.listeners = (self._follower,)

    @override
    def timer_handlers(self) -> Mapping[Timer, Callable[[str], None]]:
        return {GANG: self._review, GANG_RETRY: self._retry}

    def _review(self, key: str) -> None:
        gang = self.roster.gang(key)
        self._upkeep.review(gang, self._follower.row(key))
        if not gang.members and (gang.object_key != key or group_of(self._state, gang) is None):
            self._keeping.drop(key)
            self.rows.drop(key)
            for timer in (GANG, GANG_RETRY):
                self._state.timers.cancel(timer, key)

    def _retry(self, key: str) -> None:
        """Its first member takes the gang's turn. One that is held by its checks stays as it is, if it can."""
        gang = self.roster.gang(key)
        if gang.waiting and self._state.now < (retry_at := self.rows[key].retry_at):
            self._state.timers.no_later_than(GANG_RETRY, key, retry_at)
        elif gang.waiting:
            self._assumptions.requeue(min(gang.waiting.values(), key=_turn))

    @override
    def places_member(self, pod: PodInfo) -> int:
        return self._attempts.serve(self.roster.gangs[pod.profile.gang], self._follower.row(pod.profile.gang))

    @override
    def awaits(self, pod: PodInfo) -> Sequence[Awaited]:
        """A member that was placed alone must not start the gang, if the others have gone while it waited."""
        if not pod.profile.gang or not (together := self._preparations.size_of_group(pod.uid)):
            return ()
        gang = self.roster.gangs[pod.profile.gang]
        if gang.placed or isinstance(terms := terms_of(self._state, gang), Reason):
            return ()
        is_enough = together + gang.succeeded.total() >= terms.size
        return () if is_enough else (Awaited(_TOO_FEW.about(gang=gang.full_name), has_failed=True),)

    @override
    def cannot_start(self, pod: PodInfo) -> bool:
        row = self.rows.get(pod.profile.gang)
        return row is not None and row.state in ("unknown", "refused", "gathering")

    @override
    def lost_with(self, victims: Sequence[PodInfo]) -> Sequence[PodInfo]:
        lost: list[PodInfo] = []
        if not self.roster.gangs:
            return lost
        for key, count in sorted(Counter(pod.profile.gang for pod in victims if pod.profile.gang).items()):
            gang, loads = self.roster.gangs[key], self._state.ledger.loads
            terms = terms_of(self._state, gang)
            size = len(gang.placed) if isinstance(terms, Reason) or terms.falls_together else terms.size
            needed = min(size, len(gang.placed))
            # Those that this preemption has taken already are no longer charged. A broken gang costs nothing more.
            left = [pod for pod in gang.placed.values() if pod in loads]
            if needed > 1 and len(left) - count < needed <= len(left):
                lost += left
        return lost

    @override
    def move_blocker(self, pod: PodInfo) -> Reason | None:
        """Consolidation itself spares the pods that name their group by a label or an annotation."""
        if not pod.profile.gang or "gang" in pod.fact.get("disruption", ()):
            return None
        terms = terms_of(self._state, self.roster.gangs[pod.profile.gang])
        if isinstance(terms, Reason) or terms.is_gang or terms.required:
            return _MEMBER.about(pod=pod.full_name, gang=pod.profile.shape["gang"]["name"])
        return None

    @override
    def drain_blocker(self, node: str) -> Reason | None:
        keys = self._keepers_of(node)
        return _KEPT.about(gang=self.roster.gang(keys[0]).full_name) if keys else None

    def _keepers_of(self, node: str) -> list[str]:
        return sorted(key for key, row in self._keeping.rows.items() if node in row.nodes)

    @override
    def awaits_launch(self, launch: str) -> bool:
        return launch in self._attempts.buying.gang_of

    @override
    def group_hold(self, pod: PodInfo) -> Reason | None:
        gang = self.roster.gangs.get(pod.profile.gang)
        return shadowing.group_hold(self._context, gang) if gang else None

    @override
    def group_refuses(self, pod: PodInfo, node: str) -> Reason | None:
        gang = self.roster.gangs.get(pod.profile.gang)
        return shadowing.group_refuses(self._state, gang, pod, node) if gang else None

    @override
    def read_gauges(self) -> Mapping[str, int]:
        standings = [standing_of(self.roster.gang(key), row)[0] for key, row in self.rows.items() if row.is_ours]
        return {
            "gangs_waiting": sum(each not in _NOT_WAITING for each in standings),
            "gangs_partial": standings.count("partial"),
            "gang_nodes": len({node for row in self._keeping.rows.values() for node in row.nodes}),
        }

    @override
    def summarize(self, summary: Json) -> None:
        gangs: Json = {}
        for key, row in sorted(self.rows.items()):
            gang = self.roster.gang(key)
            gangs[key if gang.full_name in gangs else gang.full_name] = gang_summary(self._state, gang, row)
        summary["gangs"] = gangs

    @override
    def subjects(self) -> Mapping[str, Iterable[str]]:
        return {"podgroup": {key.rpartition("/")[0] for key in self.rows}}

    @override
    def explain(self, answer: Answer, subject: Subject) -> PodInfo | None:
        """Of groups with one name, that with the most members. A Workload's name stands for its groups."""
        name = subject.full_name
        keys = [key for key in self.rows if key == name or key.startswith((f"{name}/", f"{name}:"))]
        if subject.kind == "podgroup" and keys:
            key = min(keys, key=lambda key: (-len(self.roster.gang(key).members), key))
            self._explainer.gang(answer, self.roster.gang(key), self.rows[key])
            if others := sorted(set(keys) - {key}):
                answer.add("Others of this name", *(f"podgroup/{each}" for each in others[:ROWS_SHOWN]))
        return None

    @override
    def explain_pod(self, answer: Answer, pod: PodInfo) -> None:
        if (row := self.rows.get(pod.profile.gang)) and row.is_ours:
            self._explainer.member(answer, self.roster.gang(pod.profile.gang), row, pod)

    @override
    def explain_node(self, answer: Answer, name: str) -> None:
        if keys := self._keepers_of(name):
            names = answer.facts["keptFor"] = [self.roster.gang(key).full_name for key in keys]
            notes = (
                earmark_note(self._state, each, self._keeping.rows[key]) for each, key in zip(names, keys, strict=True)
            )
            answer.add("Gangs", *notes)


def _turn(pod: PodInfo) -> tuple[bool, int, int, str]:
    assert pod.scheduling
    return pod.scheduling.stage == "reserved", -pod.profile.priority, pod.scheduling.since, pod.fact["name"]
