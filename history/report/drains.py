"""Why each node was drained. No command says it as a code, so it is read from the model while the drain lasts."""

from collections.abc import Sequence

from cachetools import LRUCache
from typing_extensions import override

from deadreckon.core.concerns.consolidation.concern import Consolidation
from deadreckon.core.explain.decisions import Decision
from deadreckon.core.explain.drain_causes import drain_cause
from deadreckon.history.report.reading import MOST_KEYS, Reading, ReportPart
from deadreckon.schemas.stored.entry import Entry


class DrainCauses(ReportPart):
    def __init__(self, reading: Reading) -> None:
        super().__init__(reading)
        self._by_plan: LRUCache[tuple[str, str], str] = LRUCache(MOST_KEYS)

    @override
    def entry_done(self, entry: Entry, decisions: Sequence[Decision]) -> None:
        for each in decisions:
            if each.command.type == "node.cordon":
                self.of(each.command.data["node"], each.command.data["plan"])

    def of(self, node: str, plan: str) -> str:
        consolidation = self.reading.model.concern(Consolidation)
        drain = consolidation.drains.rows.get(node)
        if drain and drain.plan == plan and (cause := drain_cause(consolidation, node)) != "drain":
            self._by_plan[node, plan] = cause
        return self._by_plan.get((node, plan), "drain")

    def under_way(self, node: str) -> str:
        """Empty if the node is not being drained."""
        drain = self.reading.model.concern(Consolidation).drains.rows.get(node)
        return self.of(node, drain.plan) if drain else ""
