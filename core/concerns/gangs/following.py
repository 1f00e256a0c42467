"""Follows gangs' members and PodGroups, keeps each gang's row, and sets its timers."""

from typing_extensions import override

from deadreckon.core.concerns.gangs.attempts import GangAttempts
from deadreckon.core.concerns.gangs.keeping import GANG, GANG_RETRY, Keeping
from deadreckon.core.concerns.gangs.recovery import GangRecovery
from deadreckon.core.concerns.gangs.roster import WAITING, Filed, Gang, Roster
from deadreckon.core.concerns.gangs.terms import group_of, terms_of
from deadreckon.core.inventory.lists import EndedList
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.kernel.concern import Context, Listener
from deadreckon.core.kernel.plain_pods import skips_plain_pods
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.kernel.rows import Table
from deadreckon.core.scheduling.assumptions import PREPARING
from deadreckon.schemas.base import Json
from deadreckon.schemas.concerns.gangs import GangRow
from deadreckon.schemas.kinds.node import NodeFact
from deadreckon.schemas.kinds.pod import PodFact
from deadreckon.schemas.kinds.pod_group import POD_GROUP, WORKLOAD
from deadreckon.schemas.pools.rows import PurchaseRow

_NOT_TERMS = ("version", "phase")


def _is_stray(pod: PodFact) -> bool:
    """While it is gated, Kueue may yet choose its domain."""
    return "strayTopology" in pod and "gates" not in pod


class GangFollower(Listener):
    def __init__(
        self, context: Context, rows: Table[GangRow], keeping: Keeping, attempts: GangAttempts, recovery: GangRecovery
    ) -> None:
        self._state, self._assumptions = context.state, context.assumptions
        self._rows, self._keeping, self._attempts, self._recovery = rows, keeping, attempts, recovery
        self.roster = Roster(context.state.pods.values())
        context.assumptions.member_moved = self._refile

    def row(self, key: str) -> GangRow:
        """To be changed."""
        return self._rows.put(key, self._rows.get(key) or GangRow())

    def _refile(self, pod: PodInfo, is_gone: bool = False) -> None:
        before, now = self.roster.file(pod, is_gone)
        if before == now or (before and now and before[1:] == now[1:] and {before.role, now.role} <= set(WAITING)):
            return
        if before and (now is None or now.profile.gang != before.profile.gang):
            self._member_changed(pod, before, None)
            before = None
            if not is_gone and pod.scheduling and pod.scheduling.stage in ("grouped", "nominated"):
                self._attempts.preemption.nominations.end(pod.uid)
                self._assumptions.move(pod, "queued")
        if now:
            self._member_changed(pod, before, now)

    def _member_changed(self, pod: PodInfo, before: Filed | None, now: Filed | None) -> None:
        filed = now or before
        assert filed
        state, key = self._state, filed.profile.gang
        gang, row = self.roster.gang(key), self.row(key)
        state.schedule_now(GANG, key)
        row.is_ours = row.is_ours or self._assumptions.is_ours(pod)
        was, role = before.role if before else "", now.role if now else "over"
        if before and was == "assumed" and role == "absent":
            row.rejected[pod.uid] = before.node
        elif role == "over" or was == "absent":
            row.rejected.pop(pod.uid, None)
        if role in ("bound", "succeeded"):
            self._note_completion(gang, row)
        if was in ("assumed", "bound", "preparing") and not gang.has_begun:
            self._reset(gang, row)
        if was in ("assumed", "bound") and not gang.placed:
            for uid in sorted(gang.by_role["preparing"]):
                state.schedule_now(PREPARING, uid)
        # Any other change is our own doing, or puts the pod in the queue.
        has_left = role in ("absent", "over", "succeeded") and was not in ("", "over")
        is_reshaped = before is not None and now is not None and before.shape != now.shape
        if gang.waiting and (has_left or is_reshaped or was == "preparing" or (role == "bound" and was != "assumed")):
            self._retry(key, row)

    def _retry(self, key: str, row: GangRow) -> None:
        if row.state == "checking":
            # Or it would go on waiting for the checks.
            row.state = "gathering"
        self._state.schedule_now(GANG_RETRY, key)

    def _note_completion(self, gang: Gang, row: GangRow) -> None:
        if row.is_complete or not gang.placed or isinstance(terms := terms_of(self._state, gang), Reason):
            return
        if len(gang.by_role["bound"]) + gang.succeeded.total() >= terms.size:
            row.is_complete, row.partial_at, row.has_given_up, row.releases, row.rejected = True, None, False, 0, {}
            self._keeping.drop(gang.key, "rebind")

    def _reset(self, gang: Gang, row: GangRow) -> None:
        """None of it has a node any more, so its next members start together again."""
        row.started_at, row.is_complete, row.partial_at, row.has_given_up = None, False, None, False
        row.domain, row.near, row.rejected, row.leaving = [], [], {}, []
        self._keeping.drop(gang.key)

    @override
    @skips_plain_pods(unless=lambda self: self.roster.filed)
    def pod_changed(self, pod: PodInfo, before: PodFact | None) -> None:
        if pod.profile.gang or pod.uid in self.roster.filed:
            self._refile(pod)
        if (
            "strayTopology" in pod.fact
            and pod.scheduling
            and _is_stray(pod.fact)
            and not (before and _is_stray(before))
        ):
            message = f"{pod.fact['strayTopology']} is not obeyed, because the pod is in no pod group."
            self._state.warn("Pod", pod.fact, "FieldNotObeyed", message)

    @override
    @skips_plain_pods(unless=lambda self: self.roster.filed)
    def pod_ended(self, pod: PodInfo) -> None:
        if pod.uid in self.roster.filed:
            self._refile(pod, is_gone=True)

    @override
    def pod_preempted(self, pod: PodInfo) -> None:
        if not pod.profile.gang:
            return
        gang, row = self.roster.gang(pod.profile.gang), self.row(pod.profile.gang)
        if not row.leaving and "fallsTogether" in (group_of(self._state, gang) or ()):
            row.is_ours = True
            self._recovery.stop(gang, row, f"its pod group {gang.full_name} is preempted as a whole")
        if pod.uid in row.leaving:
            row.leaving.remove(pod.uid)

    @override
    def object_changed(self, kind: str, key: str, before: Json | None) -> None:
        if kind != POD_GROUP.name:
            return
        state = self._state
        fact = found.fact if (found := state.objects[kind].get(key)) else None
        is_same = before and fact and all(before.get(f) == fact.get(f) for f in {*before, *fact} - set(_NOT_TERMS))
        for each in sorted(self.roster.of_object.get(key, ())) if key.endswith(WORKLOAD.name) else (key,):
            row = self.row(each)
            state.schedule_now(GANG, each)
            if is_same:
                continue
            if not (before and fact and before["uid"] == fact["uid"]):
                row.published, row.unheeded, row.has_reserved, row.releases = "", [], False, 0
            row.retry_at, row.explained_at, row.domain, row.near = 0, 0, [], []
            self._note_completion(self.roster.gang(each), row)
            self._retry(each, row)

    @override
    def list_ended(self, ended: EndedList) -> None:
        """What is said of an unknown group depends on whether its API has been listed."""
        for key, row in self._rows.items() if ended.kind.startswith(POD_GROUP.name) else ():
            if row.state == "unknown":
                self._state.schedule_now(GANG_RETRY, key)

    @override
    def node_changed(self, name: str, before: NodeFact | None) -> None:
        """A member that has a place there stands in no line."""
        for owner in self._state.ledger.usage(name).loads if self._rows and before else ():
            if isinstance(owner, PodInfo) and owner.profile.gang and self.roster.filed[owner.uid].role in WAITING:
                self._retry(owner.profile.gang, self.row(owner.profile.gang))

    @override
    def purchase_changed(self, launch: str, purchase: PurchaseRow) -> None:
        if (key := self._attempts.buying.gang_of.get(launch)) is None:
            return
        if purchase.stage == "abandoning":
            self._attempts.buying.launch_ended(self.row(key), launch, was_ready=False)
        if purchase.stage in ("abandoning", "registered", "ready"):
            self._state.schedule_now(GANG_RETRY, key)

    @override
    def purchase_ended(self, launch: str, purchase: PurchaseRow) -> None:
        if key := self._attempts.buying.gang_of.get(launch):
            self._attempts.buying.launch_ended(self.row(key), launch, purchase.stage == "ready")
            self._state.schedule_now(GANG_RETRY, key)

    @override
    def pool_changed(self, name: str) -> None:
        for key in self._keeping.blocked:
            self._state.schedule_now(GANG_RETRY, key)

    @override
    def policy_changed(self) -> None:
        for key in sorted(self._rows):
            gang, row = self.roster.gang(key), self.row(key)
            row.is_ours = (row.is_ours and not gang.members) or any(
                map(self._assumptions.is_ours, gang.members.values())
            )
            self._state.schedule_now(GANG, key)
            self._retry(key, row)

    @override
    def start_over(self) -> None:
        for key in self._rows:
            row = self.row(key)
            row.published, row.retry_at = "", 0
        self.policy_changed()
