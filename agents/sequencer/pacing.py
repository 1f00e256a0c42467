"""Keeps a slow step from making the next one slower.

A step fires every timer since the last entry, and some set themselves again. Where they cost more than their period,
each step would leave the next a longer gap to fill. So a worker that is late takes the excess off the model's clock,
with an empty entry that is `behind`. That goes first, so the entry after it is an ordinary one at the true time: its
heartbeats count as usual, and its commands are not old when they are sent.
"""

import logging

from deadreckon.agents.runtime.context import Tuning
from deadreckon.core.concerns.consolidation.concern import Consolidation
from deadreckon.core.concerns.consolidation.passes import PASS
from deadreckon.core.model import Model
from deadreckon.schemas.base import SECOND
from deadreckon.schemas.stored.entry import Entry

logger = logging.getLogger(__name__)

# Timers that run a slice of work each time they fire. Provisioning keeps itself to one slice for an entry.
_SLICED = (PASS,)
# Up to so many, a whole pass is about as many slices as `timers_late_by` would let through.
_FEW_CANDIDATES = 20
_REPORT_AFTER = 10 * SECOND
_REST_SHARE = 4
_LONGEST_REST = SECOND // 2


class Pacer:
    def __init__(self, tuning: Tuning) -> None:
        self._tuning = tuning
        self._unreported: dict[str, int] = {}
        # The time of the last round that was late, and until when deadlines wait after it.
        self._late_round: int | None = None
        self.rests_until = 0

    def standstill(self, model: Model, time: int) -> Entry | None:
        """The entry that must come before one at `time`, if that would have too much to catch up on."""
        if (excess := self._excess(model, time)) <= 0:
            return None
        self._late_round = time
        self._report(model.cluster, excess)
        return Entry(model.cluster, -1, model.time + excess, [], behind=True, live=True, logic=model.logic)

    def round_ended(self, time: int) -> None:
        """A late worker always has something due, so it must leave time for checkpoints and other partitions."""
        if self._late_round is not None:
            self.rests_until = time + min((time - self._late_round) // _REST_SHARE, _LONGEST_REST)
            self._late_round = None

    def _excess(self, model: Model, time: int) -> int:
        timers, tuning = model.state.timers, self._tuning
        if not model.acting or (first := timers.first()) is None:
            return 0
        limits = [due + tuning.slices_late_by for each in _SLICED if (due := timers.due_at(each)) is not None]
        if len(model.concern(Consolidation).candidates.eligible) > _FEW_CANDIDATES:
            # Any timer may begin a long pass.
            limits.append(first[0] + tuning.timers_late_by)
        return time - max(min(limits) + model.state.cluster.stood_still, model.time) if limits else 0

    def _report(self, cluster: str, excess: int) -> None:
        lost = self._unreported.pop(cluster, 0) + excess
        if lost < _REPORT_AFTER:
            self._unreported[cluster] = lost
            return
        message = "this worker is too slow for the timers of cluster %r, and has postponed them by another %.0f s"
        logger.warning(message, cluster, lost / SECOND)
