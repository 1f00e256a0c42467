"""What is done for a gang apart from placing it: deadlines, warnings, its status, and space for pods yet to come."""

from deadreckon.core import words
from deadreckon.core.buying.daemon_sets import imagined_pod
from deadreckon.core.concerns.gangs.attempts import GangAttempts
from deadreckon.core.concerns.gangs.keeping import GANG, GANG_RETRY, Keeping
from deadreckon.core.concerns.gangs.recovery import GangRecovery, warn
from deadreckon.core.concerns.gangs.roster import Gang
from deadreckon.core.concerns.gangs.spare import find_spare
from deadreckon.core.concerns.gangs.terms import GangTerms, group_of, terms_of, tier_key
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.kernel.state import State, span
from deadreckon.schemas.concerns.gangs import GangRow, GangState, PodGroupStatus
from deadreckon.schemas.kinds.pod_group import KUBERNETES, VOLCANO, PodGroupFact

_SLOW_SECONDS = 60
# A group without pods may be left over, or another scheduler's, so it keeps its space only briefly.
_WITHOUT_PODS = span(60)


def standing_of(gang: Gang, row: GangRow, terms: GangTerms | Reason | None = None) -> tuple[GangState, str]:
    """Of the gang as a whole. One that runs may have further members that wait."""
    name = f"Pod group {gang.full_name}"
    if gang.placed and row.is_complete:
        is_short = isinstance(terms, GangTerms) and len(gang.placed) + gang.succeeded.total() < terms.size
        return "running", f"{name} has started, and lacks members that it needs." if is_short else f"{name} runs."
    if gang.placed and row.partial_at is not None:
        return "partial", f"{name} is bound only in part."
    if gang.has_begun and (row.started_at is not None or not gang.waiting):
        return "starting", f"{name} has its nodes, and is being bound."
    if gang.waiting:
        return (row.state, row.message) if row.message else ("gathering", f"{name} is in the queue.")
    if gang.by_role["absent"]:
        return "gathering", f"{name} has only members that are gated, held back or another scheduler's."
    return ("finished", f"{name} has finished.") if gang.succeeded else ("empty", f"{name} has no members.")


class GangUpkeep:
    def __init__(self, state: State, keeping: Keeping, attempts: GangAttempts, recovery: GangRecovery) -> None:
        self._state, self._keeping, self._attempts, self._recovery = state, keeping, attempts, recovery

    def review(self, gang: Gang, row: GangRow) -> None:
        state = self._state
        group, terms = group_of(state, gang), terms_of(state, gang)
        self._end_earmark(gang, row)
        if not gang.waiting:
            self._attempts.let_go(gang, row)
            row.message, row.waiting_at, row.has_warned = "", None, False
        if gang.members and not row.is_ours:
            self._keeping.drop(gang.key)
            return
        if isinstance(terms, Reason):
            self._keeping.drop(gang.key)
        else:
            self._recovery.review(gang, row, terms)
            if group and not row.has_reserved:
                self._reserve(gang, row, group, terms)
        if row.leaving:
            self._recovery.evict(gang, row)
        self._warn_of_wait(gang, row, group)
        if group and (row.is_ours or self._admits(group)):
            self._warn_of_fields(gang, row, group)
            self._publish(gang, row, group)

    def _end_earmark(self, gang: Gang, row: GangRow) -> None:
        state, earmark = self._state, self._keeping.rows.get(gang.key)
        if earmark and state.now < earmark.ends_at:
            state.timers.no_later_than(GANG, gang.key, earmark.ends_at)
        elif earmark:
            self._keeping.drop(gang.key)
            if earmark.purpose == "hold":
                length = span(state.policy.gangs.hold_seconds)
                row.holds_at, wait = state.now + length, words.duration(length)
                message = f"Pod group {gang.full_name} held space in vain, and holds none for {wait}."
                warn(state, gang, "GangHoldEnded", message)
                self._attempts.holding.rest()
                state.schedule_now(GANG_RETRY, gang.key)

    def _reserve(self, gang: Gang, row: GangRow, group: PodGroupFact, terms: GangTerms) -> None:
        """For a group that is new, before its first pod: all of `minResources`, or nothing."""
        state, row.has_reserved = self._state, True
        age = max(state.cluster.time - group.get("created", state.cluster.time), 0)
        left = min(_WITHOUT_PODS, span(state.policy.gangs.reserve_seconds)) - age
        if gang.members or not terms.resources or left <= 0 or group.get("phase", "") not in ("", "Pending", "Inqueue"):
            return
        priority = group.get("priority", 0)
        pod = imagined_pod(group["namespace"], group["name"], {"requests": {}, "priority": priority})
        if not (spare := find_spare(state, [state.pods.profiles.of(pod)], terms.resources, None)).lacking:
            self._keeping.keep(gang.key, "minResources", priority, spare.nodes, state.now + left)

    def _warn_of_wait(self, gang: Gang, row: GangRow, group: PodGroupFact | None) -> None:
        state = self._state
        if not gang.waiting or row.has_warned:
            return
        row.waiting_at = state.now if row.waiting_at is None else row.waiting_at
        due_at = row.waiting_at + span(group.get("timeoutSeconds", _SLOW_SECONDS) if group else _SLOW_SECONDS)
        if state.now < due_at:
            state.timers.no_later_than(GANG, gang.key, due_at)
        elif row.message:
            row.has_warned = True
            warn(
                state, gang, "GangWaiting", f"{row.message} It has waited {words.duration(state.now - row.waiting_at)}."
            )

    def _warn_of_fields(self, gang: Gang, row: GangRow, group: PodGroupFact) -> None:
        state, unheeded = self._state, list(group.get("unheeded", ()))
        if "networkTier" in group and not (group["networkTier"]["isHard"] or tier_key(state, group)):
            unheeded.append("spec.networkTopology")
        priorities = {next(iter(pods.values())).profile.priority for pods in gang.shapes.values()}
        if "priority" in group and (priorities - {group["priority"]} or "spec.priority" in row.unheeded):
            unheeded.append("spec.priority")
        if unheeded and unheeded != row.unheeded:
            message = f"deadreckon does not obey {words.listed(unheeded, most=10)}. The pods are placed without that."
            warn(state, gang, "FieldNotObeyed", message)
        row.unheeded = unheeded

    def _admits(self, group: PodGroupFact) -> bool:
        """Nothing in a group without pods says whose it is, and Volcano's own scheduler may be there too."""
        policy = self._state.policy
        takes_over = policy.gangs.enqueue_volcano_groups or VOLCANO.name in policy.placement.scheduler_names
        return group["api"] == VOLCANO.name and takes_over

    def _publish(self, gang: Gang, row: GangRow, group: PodGroupFact) -> None:
        state, (standing, message) = self._state, standing_of(gang, row, terms_of(self._state, gang))
        is_volcano = group["api"] == VOLCANO.name
        if state.cluster.shadow or not (is_volcano or (group["api"] == KUBERNETES.name and standing != "empty")):
            return
        if gang.by_role["queued"] and not row.message and not gang.has_begun:
            # It is about to be tried, and is looked at again then.
            return
        # Volcano's Job controller makes no pods until it sees a phase, so that is repeated.
        is_unseen = is_volcano and group.get("phase", "Pending") == "Pending"
        if message != row.published or (is_unseen and state.now >= row.publishes_at):
            row.published, row.publishes_at = message, state.repeat_at
            state.emit(
                PodGroupStatus,
                api_version=group["apiVersion"],
                namespace=group["namespace"],
                name=group["name"],
                uid=group["uid"],
                state=standing,
                message=message,
                reason=f"the gang is {standing}",
            )
        if is_unseen:
            state.timers.no_later_than(GANG, gang.key, row.publishes_at)
