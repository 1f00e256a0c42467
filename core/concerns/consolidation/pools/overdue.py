"""Warns of drifted and expired nodes that have been kept for long."""

from itertools import islice

from deadreckon.core import words
from deadreckon.core.concerns.consolidation.candidates import Candidates
from deadreckon.core.concerns.consolidation.planner import Planner
from deadreckon.core.concerns.consolidation.pools.parts import PoolParts
from deadreckon.core.kernel.state import State, span
from deadreckon.core.scheduling.budgets import Budgets

_PATIENCE = span(3600)
_REPEAT = span(6 * 3600)
_MOST_IN_A_PASS = 8


def warn_of_overdue(state: State, planner: Planner, candidates: Candidates, pools: PoolParts) -> None:
    def is_overdue(name: str) -> bool:
        row = pools.ages.rows[name]
        assert row.due_at is not None
        is_time = state.now >= (row.due_at + _PATIENCE if row.warned_at is None else row.warned_at + _REPEAT)
        return is_time and not (pools.nodes.is_dry(name) or pools.replacements.of(name))

    for name in islice(filter(is_overdue, sorted(pools.ages.note_due())), _MOST_IN_A_PASS):
        row, due = pools.ages.rows[name], pools.ages.due(name)
        assert due
        assert row.due_at is not None
        row.warned_at = state.now
        pools.ages.rows.touch(name)
        because = (
            next(iter(planner.blockers(name)), None)
            or Budgets(state, ()).drain_obstacle(planner.movable(name))
            or candidates.pool_budgets().hold(name, due.cause)
            or candidates.wait_reason(name)
            or candidates.hold_reason(name)
            or row.verdict
        )
        if because:
            wait = words.duration(state.now - row.due_at)
            message = f"The node has waited {wait} to be replaced, because {due.reason}. It is kept because {because}."
            state.warn("Node", state.nodes[name], "ReplacementOverdue", message)
