"""How provisioning takes part in the model."""

from collections.abc import Callable, Iterable, Mapping

from typing_extensions import override

from deadreckon.core.buying.market import Market
from deadreckon.core.buying.standing import launch_standing, offer_json, pool_standings
from deadreckon.core.concerns.provisioning.audits import AUDIT, Audits
from deadreckon.core.concerns.provisioning.batches import BATCH_CLOSES, NEXT_SLICE, Batches
from deadreckon.core.concerns.provisioning.demand import Demand
from deadreckon.core.concerns.provisioning.explanation import BuyingExplainer
from deadreckon.core.concerns.provisioning.lifecycle import Lifecycle
from deadreckon.core.concerns.provisioning.status import POOL_STATUS, PoolStatuses
from deadreckon.core.concerns.provisioning.unused_nodes import UNUSED_NODE, UnusedNodes
from deadreckon.core.explain.answer import Answer, Subject
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.kernel.concern import Concern, Context
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.kernel.timers import Timer
from deadreckon.schemas.base import Json
from deadreckon.schemas.concerns.provisioning import PROVISIONING


class Provisioning(Concern):
    schemas = PROVISIONING

    def __init__(self, context: Context) -> None:
        self._context = context
        self.market = context.concerns.get(Market)
        self.lifecycle = Lifecycle(context, self.market)
        self.audits = Audits(context, self.market, self.lifecycle)
        self._statuses = PoolStatuses(context.state, self.market)
        self._unused = UnusedNodes(context.state, self.market)
        self.batches = Batches(context, self.market)
        self.explainer = BuyingExplainer(context.state, self.market, self.batches, Demand(context, self.market))
        self.listeners = (
            self.batches,
            self.batches.top_ups,
            *self.lifecycle.listeners,
            *self.audits.listeners,
            self._statuses,
            self._unused,
        )

    @override
    def timer_handlers(self) -> Mapping[Timer, Callable[[str], None]]:
        return {
            **self.lifecycle.timer_handlers(),
            BATCH_CLOSES: self.batches.close,
            NEXT_SLICE: self.batches.run_slice,
            AUDIT: self.audits.review,
            POOL_STATUS: self._statuses.publish,
            UNUSED_NODE: self._unused.warn,
        }

    @override
    def schedule_work(self) -> bool:
        self.batches.watch_headroom()
        return False

    @override
    def drain_blocker(self, node: str) -> Reason | None:
        return self.lifecycle.drain_blocker(node)

    @override
    def summarize(self, summary: Json) -> None:
        state, purchases = self._context.state, sorted(self.market.purchases.rows.items())
        summary["pools"] = pool_standings(state, self.market)
        summary["launches"] = {launch: launch_standing(state, launch, purchase) for launch, purchase in purchases}
        for launch, purchase in purchases:
            for pod in filter(None, map(state.pods.get, purchase.pods)):
                if pod.full_name in summary["unbound"]:
                    summary["unbound"][pod.full_name]["launch"] = launch

    @override
    def summarize_node(self, name: str, summary: Json) -> None:
        if offer := self.market.supply.offer_of(self._context.state.nodes[name]):
            summary["offer"] = offer_json(offer)

    @override
    def subjects(self) -> Mapping[str, Iterable[str]]:
        return {"pool": self.market.pools.rows, "launch": self.market.purchases.rows}

    @override
    def explain(self, answer: Answer, subject: Subject) -> PodInfo | None:
        if subject.kind == "pool" and subject.name in self.market.pools.rows:
            self.explainer.pool(answer, subject.name)
        if subject.kind == "launch" and subject.name in self.market.purchases.rows:
            self.explainer.launch(answer, subject.name)
        return None

    @override
    def explain_pod(self, answer: Answer, pod: PodInfo) -> None:
        self.explainer.pod(answer, pod)

    @override
    def explain_node(self, answer: Answer, name: str) -> None:
        self.explainer.node(answer, name)

    @override
    def event_handlers(self) -> Mapping[str, Callable[[Json], None]]:
        pools = self.market.pools
        return {
            "pool.declared": pools.declared,
            "pool.refused": pools.refused,
            "pool.deleted": pools.deleted,
            "node.created": self.audits.created,
            "node.delayed": self.lifecycle.delayed,
            "node.failed": self.lifecycle.failed,
            "machines.listed": self.audits.listed,
        }
