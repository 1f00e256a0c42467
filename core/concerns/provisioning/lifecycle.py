"""Follows each purchase from its order to its end, by the provider's answers, its Node and the clock."""

from collections.abc import Callable
from dataclasses import replace

from typing_extensions import override

from deadreckon.core import words
from deadreckon.core.buying.back_offs import BUYING_BACK_OFF
from deadreckon.core.buying.market import Market
from deadreckon.core.buying.purchases import ON_ITS_WAY, PURCHASE
from deadreckon.core.buying.setbacks import NO_CAPACITY, SUPPLY, offer_key
from deadreckon.core.concerns.provisioning.abandoning import MACHINE_GONE, Abandoning
from deadreckon.core.concerns.provisioning.idle_purchases import IdlePurchases
from deadreckon.core.concerns.provisioning.landing import Landing
from deadreckon.core.concerns.provisioning.launched_nodes import LaunchedNodes, launch_of, unready_because
from deadreckon.core.kernel.concern import Context, Listener
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.kernel.state import span
from deadreckon.core.kernel.timers import Timer
from deadreckon.schemas.base import Json
from deadreckon.schemas.kinds.node import NodeFact
from deadreckon.schemas.kinds.resource_slice import RESOURCE_SLICE
from deadreckon.schemas.pools.rows import PurchaseRow

_AFTER_CREATION = span(60)
_A_MOMENT = span(0.5)

_JUST_BOUGHT = Reason("JustBought", "its launch {launch} is not over yet", "it has just been bought")
NOT_NEEDED = Reason("NotNeeded", "nothing needs it any more")
_POOL_DELETED = Reason("PoolDeleted", "its pool was deleted")
_NOT_JOINED = Reason("NotJoined", "after {wait}, {lack}")
_NODE_DELETED = Reason("NodeDeleted", "its Node was deleted before it was ready")
_MACHINE_FAILED = Reason("MachineFailed", "its provider reported {code} after its Node had registered")


class Lifecycle(Listener):
    def __init__(self, context: Context, market: Market) -> None:
        state = self._state = context.state
        self._market, self._pools, self._purchases = market, market.pools, market.purchases
        self._setbacks = market.supply.setbacks
        self.nodes = LaunchedNodes(state)
        self._idle = IdlePurchases(context, market)
        self._landing = Landing(context, market)
        self._abandoning = Abandoning(state, market, self.nodes)
        self.listeners: tuple[Listener, ...] = (self, self._abandoning)

    def timer_handlers(self) -> dict[Timer, Callable[[str], None]]:
        return {
            PURCHASE: self._review,
            SUPPLY: self._setbacks.review,
            BUYING_BACK_OFF: self._market.supply.back_offs.review,
            MACHINE_GONE: self._abandoning.close_or_open,
        }

    def drain_blocker(self, node: str) -> Reason | None:
        launch = launch_of(self._state.nodes.get(node))
        return _JUST_BOUGHT.about(launch=launch) if launch in self._purchases.rows else None

    def _ordered(self, launch: str) -> PurchaseRow | None:
        purchase = self._purchases.rows.get(launch)
        return purchase if purchase and purchase.stage not in ("drafted", "proposed") else None

    def created(self, data: Json) -> None:
        if (purchase := self._ordered(data["launch"])) and not (purchase.created_time and purchase.machine):
            if not purchase.created_time and purchase.stage == "requested":
                # A rare repeat lets an actuator that has restarted label the Node.
                purchase.repeat_at = self._state.now + _AFTER_CREATION
            purchase.created_time = purchase.created_time or self._state.cluster.time
            purchase.machine = data.get("machine") or purchase.machine
            purchase.provider_error = ""
            self._purchases.rows.touch(data["launch"])

    def delayed(self, data: Json) -> None:
        """It changes no decision: the command is repeated as if there had been no answer."""
        launch, message = data["launch"], data["message"]
        if purchase := self._ordered(launch):
            # One Event for a whole plan.
            if not any(each.provider_error for each in self._purchases.rows.values() if each.pool == purchase.pool):
                pool = self._pools.rows[purchase.pool].declared
                self._state.warn("NodePool", pool, "ProviderFailed", f"Launch {launch} is delayed: {message}")
            purchase.provider_error = message
            self._purchases.rows.touch(launch)

    def failed(self, data: Json) -> None:
        launch, code = data["launch"], data["code"]
        purchase = self._ordered(launch)
        # A ready Node is better evidence than an answer, which may be to an earlier attempt.
        if purchase is None or purchase.stage == "ready":
            return
        if purchase.stage != "abandoning" or code == NO_CAPACITY:
            self._setbacks.failed(launch, purchase, code, data.get("message") or "")
        if purchase.stage == "registered":
            self._purchases.abandon(launch, _MACHINE_FAILED.about(code=code))
        else:
            self._abandoning.machine_gone(launch)
            self._purchases.end(launch)

    @override
    def node_changed(self, name: str, before: NodeFact | None) -> None:
        self.nodes.update(name, before)
        if self._purchases.rows:
            for launch in sorted({launch_of(before), launch_of(self._state.nodes.get(name))}):
                if purchase := self._ordered(launch):
                    self._attach_node(launch, purchase)
                    self._state.schedule_now(PURCHASE, launch)

    @override
    def object_changed(self, kind: str, key: str, before: Json | None) -> None:
        row = self._state.objects[kind].get(key) if kind == RESOURCE_SLICE.name else None
        if row and self._ordered(launch := launch_of(self._state.nodes.get(row.fact.get("node", "")))):
            self._state.schedule_now(PURCHASE, launch)

    def _attach_node(self, launch: str, purchase: PurchaseRow) -> None:
        state, candidates = self._state, self.nodes.of(launch)
        # A Node that has lost its label still has its machine.
        if purchase.node in state.nodes and (purchase.stage == "ready" or not candidates):
            return
        ranked = (
            (bool(unready_because(state, purchase, state.nodes[each])), each != purchase.node, each)
            for each in candidates
        )
        node = min(ranked)[2] if candidates else ""
        if node != purchase.node:
            purchase.node = node
            self._purchases.move(launch, "registered" if purchase.stage == "requested" else purchase.stage)

    @override
    def purchase_changed(self, launch: str, purchase: PurchaseRow) -> None:
        if purchase.pods:
            purchase.idle_at = None
        elif purchase.stage != "drafted":
            self._state.schedule_now(PURCHASE, launch)

    @override
    def pool_changed(self, name: str) -> None:
        pool = self._pools.rows.get(name)
        for launch, purchase in self._purchases.rows.items() if pool else ():
            is_outdated = purchase.stage == "proposed" and not self._pools.is_dry(purchase.pool)
            if pool and purchase.pool == name and (pool.deleted or is_outdated):
                self._state.schedule_now(PURCHASE, launch)

    @override
    def policy_changed(self) -> None:
        for launch in self._purchases.rows:
            self._state.schedule_now(PURCHASE, launch)

    @override
    def start_over(self) -> None:
        for launch in sorted(self._purchases.rows):
            if self._purchases.rows[launch].stage == "proposed":
                self._purchases.end(launch)
        self.policy_changed()

    def _review(self, launch: str) -> None:
        purchase = self._purchases.rows.get(launch)
        if purchase is None or purchase.stage == "drafted":
            return
        if purchase.stage == "proposed":
            due_at = self._review_proposal(launch, purchase)
        elif purchase.stage in ON_ITS_WAY:
            due_at = self._review_on_its_way(launch, purchase)
        elif purchase.stage == "abandoning":
            due_at = self._abandoning.review(launch, purchase)
        elif purchase.node:
            due_at = self._landing.review(launch, purchase)
        else:
            self._purchases.end(launch)
            return
        if due_at is not None:
            self._state.timers.no_later_than(PURCHASE, launch, due_at)

    def _review_proposal(self, launch: str, purchase: PurchaseRow) -> int | None:
        is_current = self._pools.is_dry(purchase.pool) and not self._pools.rows[purchase.pool].deleted
        if (is_needed := is_current and self._idle.is_needed(launch, purchase)) is None:
            return self._state.now + _A_MOMENT
        if not is_needed:
            self._purchases.end(launch)
        elif not purchase.pods:
            return self._state.now + span(self._state.policy.provisioning.unneeded_seconds)
        return None

    def _review_on_its_way(self, launch: str, purchase: PurchaseRow) -> int | None:
        state = self._state
        self._attach_node(launch, purchase)
        node = state.nodes.get(purchase.node)
        if node and not unready_because(state, purchase, node):
            self._become_ready(launch, purchase, node)
        elif state.cluster.shadow:
            # Nothing that we send is applied. Going live looks at it again.
            pass
        elif self._pools.rows[purchase.pool].deleted and purchase.purpose != "found":
            self._purchases.abandon(launch, _POOL_DELETED)
        elif purchase.stage == "registered" and node is None:
            self.fail(launch, _NODE_DELETED)
        elif purchase.purpose == "found" and node is None:
            return self._await_found(launch, purchase)
        else:
            return self._await_node(launch, purchase, node)
        return None

    def _await_found(self, launch: str, purchase: PurchaseRow) -> int | None:
        """Only an audit abandons it. But once it is overdue it is no capacity, so that its pods need not wait."""
        deadline = purchase.requested_at + span(self._state.policy.provisioning.join_seconds)
        if self._state.now < deadline:
            return deadline
        if purchase.expected["allocatable"]:
            self._purchases.end(launch)
            emptied = replace(purchase, expected={**purchase.expected, "allocatable": {}}, pods=[], daemons=[])
            self._purchases.rows.put(launch, emptied)
            self._purchases.changed(launch)
        return None

    def _become_ready(self, launch: str, purchase: PurchaseRow, node: NodeFact) -> None:
        self._market.supply.book.measure(offer_key(purchase), node)
        self._setbacks.joined(purchase)
        if len(twins := self.nodes.of(launch)) > 1:
            message = f"Nodes {words.listed(twins)} have one launch id, {launch}. A launch must start one machine."
            self._state.warn("NodePool", self._pools.rows[purchase.pool].declared, "DuplicateLaunch", message)
        self._purchases.move(launch, "ready")
        self._state.revise()
        self._state.schedule_now(PURCHASE, launch)

    def _await_node(self, launch: str, purchase: PurchaseRow, node: NodeFact | None) -> int | None:
        state, policy = self._state, self._state.policy.provisioning
        wait = span(policy.join_seconds)
        deadlines = [purchase.requested_at + wait]
        if state.now >= deadlines[0]:
            lack = "no Node has registered" if purchase.created_time else "its provider has not answered"
            lack = purchase.provider_error or lack
            lack = f"node {node['name']} {unready_because(state, purchase, node)}" if node else lack
            self.fail(launch, _NOT_JOINED.about(wait=words.duration(wait), lack=lack))
            return None
        if node:
            return deadlines[0]
        if not purchase.pods:
            if (idle_until := self._await_pods(launch, purchase)) is None:
                return None
            deadlines.append(idle_until)
        # A pool that has turned dry buys nothing, not even by a repeat.
        if state.now >= purchase.repeat_at and not self._pools.is_dry(purchase.pool):
            self._purchases.send(launch)
        return min(*deadlines, purchase.repeat_at if purchase.repeat_at > state.now else state.repeat_at)

    def _await_pods(self, launch: str, purchase: PurchaseRow) -> int | None:
        """It has none, but the next burst could use it. Abandons it, or returns when to look again."""
        now, grace = self._state.now, span(self._state.policy.provisioning.unneeded_seconds)
        if purchase.idle_at is not None:
            if now < purchase.idle_at + grace:
                return purchase.idle_at + grace
            if (is_needed := self._idle.is_needed(launch, purchase)) is None:
                return now + _A_MOMENT
            if not is_needed:
                self._setbacks.count(purchase.pool, "unneeded")
                self._purchases.abandon(launch, NOT_NEEDED)
                return None
        purchase.idle_at = now
        self._purchases.rows.touch(launch)
        return now + grace

    def fail(self, launch: str, reason: Reason) -> None:
        """Abandons it, and holds that against its pool."""
        self._setbacks.failed(launch, self._purchases.rows[launch], reason.code, str(reason))
        self._purchases.abandon(launch, reason)
