"""Builds the parts of consolidation that only pools need."""

from deadreckon.core.concerns.consolidation.drains import Drains
from deadreckon.core.concerns.consolidation.moves import Moves
from deadreckon.core.concerns.consolidation.planner import Planner
from deadreckon.core.concerns.consolidation.pools.ages import Ages
from deadreckon.core.concerns.consolidation.pools.appraisal import Appraiser
from deadreckon.core.concerns.consolidation.pools.interruptions import Interruptions
from deadreckon.core.concerns.consolidation.pools.nodes import PoolNodes
from deadreckon.core.concerns.consolidation.pools.replacements import Replacements
from deadreckon.core.concerns.consolidation.pools.search import ReplacementSearch
from deadreckon.core.concerns.consolidation.rests import Rests
from deadreckon.core.kernel.state import State


class PoolParts:
    def __init__(
        self, state: State, planner: Planner, drains: Drains, moves: Moves, rests: Rests, nodes: PoolNodes
    ) -> None:
        self.nodes = nodes
        self.ages = Ages(state, nodes)
        self.search = ReplacementSearch(state, Appraiser(state, planner, nodes, self.ages), nodes, self.ages)
        self.replacements = Replacements(state, planner, drains, moves, rests, nodes, self.ages)
        self.interruptions = Interruptions(state, planner, drains, moves, nodes, self.replacements)
        self.listeners = (self.ages, self.search, self.replacements, self.interruptions)
