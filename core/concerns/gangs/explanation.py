"""A gang's part of `why` and of `state`."""

from dataclasses import replace

from deadreckon.core import words
from deadreckon.core.concerns.gangs.attempts import GangAttempts
from deadreckon.core.concerns.gangs.roster import Gang, in_order, role_of
from deadreckon.core.concerns.gangs.shortfall import shortfall_of
from deadreckon.core.concerns.gangs.terms import GangTerms, quorum_of, terms_of
from deadreckon.core.concerns.gangs.upkeep import standing_of
from deadreckon.core.explain.answer import Answer, Link
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.kernel.state import State, span
from deadreckon.schemas.base import Json, format_time
from deadreckon.schemas.concerns.gangs import EarmarkRow, GangRow

_PURPOSES = {
    "hold": "what is freed",
    "minResources": "space for the rest of its minResources",
    "places": "its places while it waits for others",
    "rebind": "the places of the members whose binds failed",
}


def gang_summary(state: State, gang: Gang, row: GangRow) -> Json:
    terms = terms_of(state, gang)
    standing, message = standing_of(gang, row, terms)
    earmark = state.ledger.earmarks.get(gang.key)
    return {
        "api": gang.api,
        "state": standing,
        "message": message,
        "minMember": None if isinstance(terms, Reason) else terms.size,
        "members": len(gang.members),
        "waiting": len(gang.waiting),
        "placed": len(gang.placed),
        "domain": "".join(row.domain) or None,
        "keeps": earmark and {"purpose": earmark.purpose, "nodes": len(earmark.nodes)},
        "launches": list(row.launches),
    }


def earmark_note(state: State, name: str, earmark: EarmarkRow) -> str:
    left = words.duration(earmark.ends_at - state.now)
    note = f"Pod group {name} keeps {_PURPOSES[earmark.purpose]} on {words.listed(sorted(earmark.nodes))}, "
    note += f"for {left} at most, from pods of priority {earmark.priority} or below."
    is_lent = earmark.lends_until > state.cluster.time
    return note + (f" It is lent to pods that end by {format_time(earmark.lends_until)}." if is_lent else "")


class GangExplainer:
    def __init__(self, state: State, attempts: GangAttempts) -> None:
        self._state, self._attempts = state, attempts

    def gang(self, answer: Answer, gang: Gang, row: GangRow) -> None:
        answer.conclude(*standing_of(gang, row, terms_of(self._state, gang)))
        self._tell(answer, gang, row)
        # Those that hold it up first.
        pods = sorted(in_order(gang.members.values()), key=lambda pod: pod.uid in gang.placed)
        rows = ([Link("pod", pod.full_name), _stage(pod), _node(pod)] for pod in pods)
        if pods:
            answer.add("Members").table(["Pod", "State", "Node"], rows, len(pods))

    def member(self, answer: Answer, gang: Gang, row: GangRow, pod: PodInfo) -> None:
        stage = pod.scheduling.stage if pod.scheduling else ""
        if stage in ("grouped", "stuck") and row.message and answer.state == "queued":
            answer.conclude("grouped", f"It waits with its gang. {row.message}")
        self._tell(answer, gang, row)

    def _tell(self, answer: Answer, gang: Gang, row: GangRow) -> None:
        state, terms = self._state, terms_of(self._state, gang)
        facts = answer.facts["gang"] = {"name": gang.full_name, **gang_summary(state, gang, row)}
        counts = f"{words.counted(len(gang.members), 'member')}: {len(gang.placed)} placed, {len(gang.waiting)} waiting"
        if preparing := len(gang.by_role["preparing"]):
            counts += f", {preparing} preparing"
        notes = [f"It has {counts}."]
        if not isinstance(terms, Reason):
            notes += [self._terms(terms, row), *self._prospects(facts, gang, row, terms)]
        if earmark := state.ledger.earmarks.get(gang.key):
            notes.append(earmark_note(state, gang.full_name, earmark))
        if row.launches:
            notes.append(f"Its launches are {words.listed(row.launches)}.")
        if row.why_not_bought:
            notes.append(f"No node is bought for it: {row.why_not_bought}.")
        if row.unheeded:
            notes.append(f"Not obeyed: {words.listed(row.unheeded, most=10)}.")
        answer.add(f"Pod group {gang.full_name}", *notes, self._recovery(row))

    @staticmethod
    def _terms(terms: GangTerms, row: GangRow) -> str:
        parts = [words.counted(terms.size, "member")]
        parts += [f"{count} of the task {task}" for task, count in sorted(terms.tasks.items())]
        parts += [f"resources of {words.amounts(terms.resources)}"] if terms.resources else []
        parts += [f"one {terms.required}" + "".join(f" ({each})" for each in row.domain)] if terms.required else []
        return f"It needs {'; '.join(parts)}." + (f" It prefers one {terms.preferred}." if terms.preferred else "")

    def _prospects(self, facts: Json, gang: Gang, row: GangRow, terms: GangTerms) -> list[str]:
        state = self._state
        quorum = quorum_of(gang, terms) if gang.waiting else None
        if quorum is None or row.blocked_at is None or row.state == "preempting":
            return []
        shortfall = shortfall_of(self._attempts.request(gang, replace(row), terms, quorum))
        facts["fitting"] = shortfall.fitting
        stopped = f"Then {shortfall.pod.full_name} finds no node. " if shortfall.pod else ""
        notes = [f"Of those that wait, {shortfall.fitting} would fit now. {stopped}{shortfall.cause}"]
        failures = self._attempts.preemption.nominations.failures
        notes += [str(hold)] if shortfall.pod and (hold := failures.hold(shortfall.pod)) else []
        begins_at = max(row.blocked_at + span(state.policy.gangs.hold_after_seconds), row.holds_at)
        holders = [key for key, each in state.ledger.earmarks.items() if each.purpose == "hold" and not each.is_repair]
        if gang.key in state.ledger.earmarks or row.state == "buying" or not state.policy.gangs.hold_seconds:
            return notes
        if quorum.is_alone and len(gang.placed) >= terms.size:
            return [*notes, "It holds no space for members beyond those that it needs."]
        if state.now < begins_at:
            return [*notes, f"It may hold what is freed in {words.duration(begins_at - state.now)}."]
        if holders and not quorum.is_alone:
            return [*notes, f"It holds nothing, while {holders[0].rpartition('/')[0]} does."]
        return [*notes, "It holds nothing, since it would not fit on emptied nodes either."]

    def _recovery(self, row: GangRow) -> str:
        if row.leaving:
            return f"Its members are being evicted, because {row.leaving_reason}."
        if row.partial_at is None:
            return ""
        if row.has_given_up:
            return "Its bound members are left where they are. Delete them to start it afresh."
        left = row.partial_at + span(self._state.policy.gangs.complete_seconds) - self._state.now
        return f"Unless it is whole in {words.duration(left)}, its bound members are evicted if they can be made again."


def _stage(pod: PodInfo) -> str:
    role = role_of(pod)
    if role == "absent":
        return pod.scheduling.stage if pod.scheduling else "not ours"
    return "waiting" if role in ("queued", "grouped") else role


def _node(pod: PodInfo) -> str:
    return Link("node", node) if (node := pod.node or pod.charged_node) else ""
