"""Searches for the best replacement of a node, one appraisal at a time, and remembers when it found none."""

from collections.abc import Callable

from typing_extensions import override

from deadreckon.core.concerns.consolidation.pools.ages import Ages
from deadreckon.core.concerns.consolidation.pools.appraisal import AT_LIMIT, NO_CHEAPER, TOO_SMALL, Appraiser, Proposal
from deadreckon.core.concerns.consolidation.pools.nodes import PoolNodes
from deadreckon.core.concerns.consolidation.pools.partners import sets_with
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.kernel.concern import Listener
from deadreckon.core.kernel.plain_pods import skips_plain_pods
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.kernel.state import State, span
from deadreckon.schemas.base import Json
from deadreckon.schemas.kinds.node import NodeFact
from deadreckon.schemas.kinds.pod import PodFact
from deadreckon.schemas.pools.disruption import BudgetReason
from deadreckon.schemas.pools.replacing_rows import SEARCH, SearchRow

_MOST_FAILURES_IN_A_PASS = 16
# After a change elsewhere, a node is searched for again at most this often. So the work does not grow with the cluster.
_LEAST_PAUSE = span(120)
_PAUSE_PER_NODE = span(4)
# Each search in a row that finds nothing doubles that, so many times.
_MOST_DOUBLINGS = 4
# The packer's, for the set that has won. The others are priced by its first answer.
_EFFORT = 2
_RANKED_PER_PLACEMENT = 8

_DELETED = Reason("PoolDeleted", "its pool is deleted, so nothing is bought in its place", is_lasting=True)
_NO_PRICE = Reason("NoPrice", "its pool lists no price for it", is_lasting=True)

# Whether a node may be disrupted, as far as it alone goes.
IsFree = Callable[[str], bool]


class ReplacementSearch(Listener):
    def __init__(self, state: State, appraiser: Appraiser, pool_nodes: PoolNodes, ages: Ages) -> None:
        self._state, self._appraiser, self._nodes, self._ages = state, appraiser, pool_nodes, ages
        self._rows = state.store.table(SEARCH)

    @property
    def _row(self) -> SearchRow:
        """For writing. A cluster without pools has none."""
        return self._rows.put("", self._rows.get("") or SearchRow())

    def _note_change(self) -> None:
        if self._ages.rows:
            self._row.changed_at = self._state.now

    @override
    @skips_plain_pods(unless=lambda self: self._rows)
    def pod_changed(self, pod: PodInfo, before: PodFact | None) -> None:
        if self._rows and pod.node and (before is None or before.get("node") != pod.node or pod.finished):
            self._note_change()

    @override
    @skips_plain_pods(unless=lambda self: self._rows)
    def pod_ended(self, pod: PodInfo) -> None:
        if self._rows:
            self._note_change()

    @override
    def node_changed(self, name: str, before: NodeFact | None) -> None:
        self._note_change()

    @override
    def object_changed(self, kind: str, key: str, before: Json | None) -> None:
        self._note_change()

    @override
    def pool_changed(self, name: str) -> None:
        self._note_change()
        # New prices or terms should not wait for a doubled pause.
        for node, record in self._ages.rows.items() if self._nodes.regrouped else ():
            if record.fruitless_repeats:
                record.fruitless_repeats = 0
                self._ages.rows.touch(node)

    @override
    def policy_changed(self) -> None:
        self._note_change()

    def begin_pass(self) -> None:
        if self._rows:
            row = self._row
            row.pass_began_at, row.failed_in_pass, row.node, row.sets = self._state.now, 0, "", []

    @property
    def node(self) -> str:
        """The one that it is busy with."""
        return self._rows[""].node if self._rows else ""

    @property
    def has_done_enough(self) -> bool:
        return self._row.failed_in_pass >= _MOST_FAILURES_IN_A_PASS

    def obstacle(self, name: str, cause: BudgetReason) -> Reason | None:
        """Why no replacement is searched for."""
        if self._nodes.market.pools.rows[self._nodes.pool_of[name]].deleted:
            return _DELETED
        if cause == "underused" and not self._nodes.price(name):
            return _NO_PRICE
        if forbidden := self._nodes.forbids(name, cause):
            return forbidden
        return rest[1] if (rest := self._ages.rest(name, cause == "underused")) else None

    def next_at(self, name: str, cause: BudgetReason) -> int | None:
        """When a search for it is next worth while. None until something changes."""
        record = self._ages.rows[name]
        if rest := self._ages.rest(name, cause == "underused"):
            return rest[0]
        if self.obstacle(name, cause):
            return None
        if record.searched_at is None or self._has_changed(name):
            return self._state.now
        if self._row.changed_at < record.searched_at:
            return None
        pause = max(_LEAST_PAUSE, _PAUSE_PER_NODE * len(self._ages.rows))
        return record.searched_at + (pause << record.fruitless_repeats)

    def _has_changed(self, name: str) -> bool:
        searched_at = self._ages.rows[name].searched_at
        return searched_at is None or self._state.pods.by_node[name].changed_at > searched_at

    def forget(self, name: str) -> None:
        if row := self._ages.rows.get(name):
            row.searched_at = None
            self._ages.rows.touch(name)

    def _sets(self, name: str, cause: BudgetReason, is_free: IsFree) -> list[list[str]]:
        def may_join(other: str) -> bool:
            return not (self._ages.due(other) or self.obstacle(other, cause)) and is_free(other)

        return sets_with(self._state, self._nodes, name, may_join) if cause == "underused" else [[name]]

    def start(self, name: str, cause: BudgetReason, is_free: IsFree) -> int:
        """Returns the work done."""
        row = self._row
        row.node, row.sets = name, self._sets(name, cause, is_free)
        row.attempt, row.best_attempt, row.verdict = 0, None, ""
        if self._has_changed(name):
            # The dearer nodes that earlier passes searched for could not have it as a partner then.
            row.changed_at = max(row.changed_at, row.pass_began_at - 1)
        return len(self._ages.rows) // _RANKED_PER_PLACEMENT + sum(map(len, row.sets))

    def _attempt(
        self, sets: list[list[str]], attempt: int, cause: BudgetReason, at_once: int, effort: int = 0
    ) -> Proposal:
        """Each set has two attempts: with the free space of the nodes that stay, and with new nodes alone."""
        return self._appraiser.appraise(sets[attempt // 2], cause, attempt % 2 == 0, at_once, effort)

    def _polished(self, sets: list[list[str]], attempt: int, cause: BudgetReason, at_once: int) -> Proposal:
        proposal = self._attempt(sets, attempt, cause, at_once, _EFFORT)
        if not self._improves(proposal, None):
            # The cheaper packing may break a rule that the first did not.
            self._improves(proposal := self._attempt(sets, attempt, cause, at_once), None)
        return proposal

    def step(self, cause: BudgetReason, at_once: int, is_free: IsFree) -> tuple[Proposal | None, int]:
        """One attempt, and after the last the best one afresh. Returns that, and the work done."""
        row = self._row
        if row.attempt >= 2 * len(row.sets):
            return self._conclude(row, cause, at_once, is_free)
        attempt, row.attempt = row.attempt, row.attempt + 1
        if not all(name in self._ages.rows for name in row.sets[attempt // 2]):
            return None, 1
        proposal = self._attempt(row.sets, attempt, cause, at_once)
        if self._improves(proposal, None if row.best_attempt is None else row.best_surplus):
            row.best_attempt, row.best_surplus = attempt, proposal.surplus
        elif proposal.obstacle and not row.verdict:
            row.verdict = str(proposal.obstacle)
        row.attempt = _after(attempt, proposal)
        return None, proposal.work

    def _improves(self, proposal: Proposal, best_surplus: int | None) -> bool:
        if proposal.obstacle or (best_surplus is not None and proposal.surplus <= best_surplus):
            return False
        proposal.obstacle = self._appraiser.verify(proposal)
        return proposal.obstacle is None

    def _conclude(
        self, row: SearchRow, cause: BudgetReason, at_once: int, is_free: IsFree
    ) -> tuple[Proposal | None, int]:
        name, sets, best = row.node, row.sets, row.best_attempt
        row.node, row.sets = "", []
        record = self._ages.rows[name]
        is_repeat = best is None and not self._has_changed(name)
        record.fruitless_repeats = min(record.fruitless_repeats + 1, _MOST_DOUBLINGS) if is_repeat else 0
        record.searched_at, record.verdict = self._state.now, row.verdict if best is None else ""
        self._ages.rows.touch(name)
        if best is not None and all(each in self._ages.rows and is_free(each) for each in sets[best // 2]):
            proposal = self._polished(sets, best, cause, at_once)
            if proposal.obstacle is None:
                return proposal, proposal.work
        row.failed_in_pass += 1
        return None, 1

    def best_now(self, name: str, cause: BudgetReason, at_once: int, is_free: IsFree) -> Proposal:
        """The whole search in one go, for an explanation. Failing that, the attempt that says most."""
        sets, attempt, best, best_surplus, failed = self._sets(name, cause, is_free), 0, None, None, []
        while attempt < 2 * len(sets):
            proposal = self._attempt(sets, attempt, cause, at_once)
            if self._improves(proposal, best_surplus):
                best, best_surplus = attempt, proposal.surplus
            else:
                failed.append(proposal)
            attempt = _after(attempt, proposal)
        return min(failed, key=_vagueness) if best is None else self._polished(sets, best, cause, at_once)


def _after(attempt: int, proposal: Proposal) -> int:
    return attempt + (2 if attempt % 2 == 0 and not proposal.may_gain_without_free_space else 1)


def _vagueness(proposal: Proposal) -> int:
    """What is known of the node alone comes first, then what kept a larger set from being taken."""
    assert proposal.obstacle
    code, is_alone = proposal.obstacle.code, len(proposal.nodes) == 1
    if code == NO_CHEAPER.code or (code == TOO_SMALL.code and not (proposal.quote or is_alone)):
        return 2 + (code != NO_CHEAPER.code)
    return 0 if is_alone or code == AT_LIMIT.code else 1
