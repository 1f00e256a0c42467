"""A gang that is bound only in part. It gets time to become whole; then its bound members make way, a few times."""

from deadreckon.core import words
from deadreckon.core.concerns.gangs.keeping import GANG, GANG_RETRY, Keeping
from deadreckon.core.concerns.gangs.roster import Gang, in_order
from deadreckon.core.concerns.gangs.spare import ByNode, add_to
from deadreckon.core.concerns.gangs.terms import GangTerms, group_of
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.kernel.concern import Concern, Context
from deadreckon.core.kernel.state import State, doubled, span
from deadreckon.schemas.commands import PodEvict
from deadreckon.schemas.concerns.gangs import GangRow
from deadreckon.schemas.kinds.pod_group import POD_GROUP

_EVICTING = span(300)
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 60, 3600


def warn(state: State, gang: Gang, code: str, message: str) -> None:
    """On its PodGroup, or without one on a member."""
    if group := group_of(state, gang):
        state.warn(POD_GROUP.name, group, code, message)
    elif pods := gang.waiting or gang.members:
        state.warn("Pod", pods[min(pods)].fact, code, message)


class GangRecovery:
    def __init__(self, context: Context, keeping: Keeping) -> None:
        self._state, self._concerns, self._keeping = context.state, context.concerns, keeping

    def review(self, gang: Gang, row: GangRow, terms: GangTerms) -> None:
        state = self._state
        is_short = len(gang.placed) + gang.succeeded.total() < terms.size
        if row.started_at is None or row.is_complete or not gang.placed or row.leaving:
            return
        if is_short and row.partial_at is None:
            row.partial_at = state.now
            counts = f"only {len(gang.placed)} of the {terms.size} members that it needs"
            warn(state, gang, "GangIncomplete", f"Pod group {gang.full_name} has {counts}, after a failed bind.")
        if row.partial_at is None or row.has_given_up:
            return
        deadline = row.partial_at + span(state.policy.gangs.complete_seconds)
        self._keep_places(gang, row, deadline)
        if state.now < deadline:
            state.timers.no_later_than(GANG, gang.key, deadline)
        # In shadow it would use up its releases, or give up, and nobody would be told.
        elif is_short and not state.cluster.shadow and not (gang.waiting and row.state in ("buying", "preempting")):
            self._release(gang, row)

    def _keep_places(self, gang: Gang, row: GangRow, ends_at: int) -> None:
        """While a member backs off, nobody else takes its place."""
        if self._keeping.purpose(gang.key) not in (None, "rebind"):
            return
        nodes: ByNode = {}
        pods = [pod for uid, pod in gang.by_role["absent"].items() if uid in row.rejected]
        for pod in pods:
            add_to(nodes, row.rejected[pod.uid], pod.profile.needs)
        self._keeping.keep(gang.key, "rebind", max((pod.profile.priority for pod in pods), default=0), nodes, ends_at)

    def _obstacle(self, gang: Gang, row: GangRow) -> str:
        if row.releases >= self._state.policy.gangs.max_releases:
            return f"it has been released {words.counted(row.releases, 'time')}, as often as the policy allows"
        for pod in in_order(gang.placed.values()):
            if pod.profile.owner is None:
                return f"{pod.full_name} has no controller to make it again"
            if "protected" in pod.fact or {"forbiddenBy", "forbiddenFor"} & pod.fact.get("disruption", {}).keys():
                return f"{pod.full_name} is marked not to be disrupted"
            if blocker := self._concerns.ask(Concern.eviction_blocker, pod):
                return str(blocker)
        return ""

    def _release(self, gang: Gang, row: GangRow) -> None:
        state, wait = self._state, words.duration(self._state.now - (row.partial_at or 0))
        opening = f"Pod group {gang.full_name} is still incomplete after {wait}"
        if obstacle := self._obstacle(gang, row):
            row.has_given_up = True
            warn(state, gang, "GangStuck", f"{opening}. Its bound members stay, because {obstacle}.")
            return
        row.starts_at = state.now + doubled(_FIRST_PAUSE_SECONDS, row.releases, _LONGEST_PAUSE_SECONDS)
        row.releases += 1
        warn(state, gang, "GangReleased", f"{opening}. Its bound members are evicted, so that it starts afresh.")
        self.stop(gang, row, f"its pod group {gang.full_name} could not be completed")

    def stop(self, gang: Gang, row: GangRow, reason: str) -> None:
        state = self._state
        row.leaving = [pod.uid for pod in in_order(gang.placed.values()) if self._may_evict(pod)]
        row.leaving_reason, row.leaving_until, row.evicts_at = reason, state.now + _EVICTING, state.now
        self._keeping.drop(gang.key)
        state.schedule_now(GANG, gang.key)
        state.schedule_now(GANG_RETRY, gang.key)

    def _may_evict(self, pod: PodInfo) -> bool:
        return not self._concerns.ask(Concern.eviction_blocker, pod)

    def evict(self, gang: Gang, row: GangRow) -> None:
        """Through the Eviction API, so budgets hold. It is repeated for a while, and then they stay."""
        state = self._state
        row.leaving = [uid for uid in row.leaving if uid in gang.placed] if not state.cluster.shadow else []
        if row.leaving and state.now >= row.leaving_until:
            staying = words.listed([gang.placed[uid].full_name for uid in row.leaving])
            warn(state, gang, "GangStuck", f"Pod group {gang.full_name} could not be stopped: {staying} did not leave.")
            row.leaving, row.has_given_up = [], True
        if not row.leaving:
            return
        if state.now >= row.evicts_at:
            row.evicts_at = state.repeat_at
            for pod in (gang.placed[uid] for uid in row.leaving if self._may_evict(gang.placed[uid])):
                node, reason = pod.charged_node, row.leaving_reason
                state.emit(PodEvict, **pod.reference(), node=node, expires=state.expiry, reason=reason)
        state.timers.no_later_than(GANG, gang.key, min(row.evicts_at, row.leaving_until))
