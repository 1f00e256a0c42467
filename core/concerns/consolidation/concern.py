"""How consolidation takes part in the model."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from typing_extensions import override

from deadreckon.core.buying.market import Market
from deadreckon.core.concerns.consolidation.blockers import Blockers
from deadreckon.core.concerns.consolidation.candidates import Candidates
from deadreckon.core.concerns.consolidation.drains import DRAIN, Drains
from deadreckon.core.concerns.consolidation.dry_runs import DryRuns
from deadreckon.core.concerns.consolidation.evictions import EVICTION, Evictions
from deadreckon.core.concerns.consolidation.explanation import NodeProspects
from deadreckon.core.concerns.consolidation.moves import MOVE, Moves
from deadreckon.core.concerns.consolidation.newcomers import JOINED
from deadreckon.core.concerns.consolidation.pacing import EvictionPacing
from deadreckon.core.concerns.consolidation.passes import PASS, QUIET, WINDOW, Passes
from deadreckon.core.concerns.consolidation.planner import Planner
from deadreckon.core.concerns.consolidation.pools.headroom import HeadroomGuard
from deadreckon.core.concerns.consolidation.pools.interruptions import INTERRUPTION
from deadreckon.core.concerns.consolidation.pools.nodes import PoolNodes
from deadreckon.core.concerns.consolidation.pools.parts import PoolParts
from deadreckon.core.concerns.consolidation.pools.replacements import REPLACEMENT
from deadreckon.core.concerns.consolidation.rests import REST, Rests
from deadreckon.core.concerns.consolidation.timed_marks import MARK_ENDS, TimedMarks
from deadreckon.core.concerns.consolidation.workloads import Workloads
from deadreckon.core.explain.answer import Answer
from deadreckon.core.inventory.charges import ChargeOwner
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.inventory.profile import Profile
from deadreckon.core.kernel.concern import Concern, Context, Gauge
from deadreckon.core.kernel.plain_pods import skips_plain_pods
from deadreckon.core.kernel.timers import Timer
from deadreckon.schemas.base import Json
from deadreckon.schemas.concerns.consolidation import CONSOLIDATION


class Consolidation(Concern):
    schemas = CONSOLIDATION
    gauges = (
        Gauge("draining", "draining_nodes", "Nodes that consolidation is disrupting."),
        Gauge("replacing", "replacing_nodes", "Nodes that wait for their replacements, or for their turn to drain."),
        Gauge("outdated", "outdated_nodes", "Nodes of pools that have drifted or expired."),
        Gauge("interrupted", "interrupted_nodes", "Nodes whose machines are about to be taken away."),
    )

    def __init__(self, context: Context) -> None:
        self._context = context
        pool_nodes = PoolNodes(context.state, context.concerns.get(Market))
        self.moves = Moves(context.state)
        self.workloads = workloads = Workloads(context.state)
        self._marks = TimedMarks(context.state)
        self._evictions = Evictions(context.state, workloads)
        rests, pacing = Rests(context.state), EvictionPacing(context, workloads, self._evictions)
        self._blockers = blockers = Blockers(context, pacing)
        self.planner = planner = Planner(context, blockers, HeadroomGuard(pool_nodes.market))
        self.drains = drains = Drains(context, planner, self.moves, self._evictions, pacing, rests, pool_nodes)
        self.pools = pools = PoolParts(context.state, planner, drains, self.moves, rests, pool_nodes)
        self.candidates = Candidates(
            context.state, planner, drains, pacing, rests, pool_nodes, pools.ages, pools.replacements
        )
        self.passes = Passes(context.state, planner, drains, self.candidates, DryRuns(context.state, self.moves), pools)
        self.listeners = (
            pool_nodes,
            workloads,
            self._evictions,
            rests,
            blockers.volumes,
            blockers.newcomers,
            self._marks,
            self.moves,
            drains,
            *pools.listeners,
            self.candidates,
            self.passes,
        )

    @override
    def event_handlers(self) -> Mapping[str, Callable[[Json], None]]:
        return {"node.interrupted": self.pools.interruptions.notified}

    @override
    def timer_handlers(self) -> Mapping[Timer, Callable[[str], None]]:
        passes = self.passes
        return {
            MOVE: self.moves.drop,
            DRAIN: self.drains.advance,
            INTERRUPTION: self.pools.interruptions.advance,
            REPLACEMENT: partial(self.pools.replacements.advance, self.candidates.turn_hold),
            EVICTION: self._evictions.lapse,
            WINDOW: passes.window_opened,
            QUIET: passes.quiet_ran_out,
            JOINED: self._blockers.newcomers.no_longer_new,
            MARK_ENDS: self._marks.ended,
            REST: passes.rest_ran_out,
            PASS: passes.run_slice,
        }

    @override
    def schedule_work(self) -> bool:
        return self.passes.schedule()

    @override
    @skips_plain_pods(unless=lambda self: self.moves.rows)
    def space_kept_for(self, pod: PodInfo) -> ChargeOwner | None:
        return self.moves.claimable_by(pod)

    @override
    def spaces_like(self, pod: PodInfo, kept: ChargeOwner) -> Sequence[ChargeOwner]:
        return self.moves.yet_to_move(pod, kept)

    @override
    def budgets_spent(self) -> Sequence[Profile]:
        return list(self._evictions.unreported(with_running_victims=False))

    @override
    def read_gauges(self) -> Mapping[str, int]:
        pools = self.pools
        return {
            "draining": len(self.drains.rows) - self.drains.count("drained"),
            "replacing": sum(1 for _ in pools.replacements.waiting()),
            "outdated": sum(pools.ages.due(name) is not None for name in pools.ages.rows),
            "interrupted": sum(map(pools.interruptions.is_there, pools.interruptions.rows)),
        }

    @override
    def summarize(self, summary: Json) -> None:
        summary["consolidation"] = {
            "passes": self.passes.progress.passes,
            "attemptedAt": self.passes.progress.attempted_at_revision,
            "draining": {name: drain.stage for name, drain in sorted(self.drains.rows.items())},
            "dryRun": sorted(self.passes.dry_plans),
        }

    @override
    def explain_node(self, answer: Answer, name: str) -> None:
        NodeProspects(
            self._context, self.planner, self.moves, self.drains, self.candidates, self.workloads, self.pools
        ).tell(answer, name)
