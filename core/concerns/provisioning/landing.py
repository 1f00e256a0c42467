"""A purchase's last stage: its node is ready, and keeps space for a while for the pods that it was bought for."""

from deadreckon.core import words
from deadreckon.core.buying.back_offs import workload_of
from deadreckon.core.buying.market import Market
from deadreckon.core.buying.purchases import ON_ITS_WAY
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.inventory.profile import Profile
from deadreckon.core.kernel.concern import Concern, Context
from deadreckon.core.kernel.state import span
from deadreckon.schemas.kinds.node import NodeFact
from deadreckon.schemas.pools.rows import PurchaseRow

_LANDING = span(60)
# Consolidation ends a replacement long before this.
_LONGEST_REPLACEMENT = span(6 * 3600)


class Landing:
    def __init__(self, context: Context, market: Market) -> None:
        self._state, self._concerns, self._market = context.state, context.concerns, market

    def review(self, launch: str, purchase: PurchaseRow) -> int | None:
        """Ends it, or returns when to look again."""
        state, is_replacement = self._state, purchase.purpose == "replacement"
        ends_at = purchase.since_at + (_LONGEST_REPLACEMENT if is_replacement else _LANDING)
        expects_more = purchase.daemons or (purchase.pods and not self._is_too_small_for_the_rest(purchase))
        if state.now < ends_at and (is_replacement or expects_more):
            return ends_at
        waiting = [pod for uid in purchase.pods if (pod := state.pods.get(uid)) and pod.awaits_node]
        latest = purchase.since_at + span(state.policy.provisioning.join_seconds)
        is_awaited = self._concerns.ask(Concern.awaits_launch, launch)
        if state.now < latest and (is_awaited or (waiting and expects_more and self._awaits_siblings(waiting))):
            return min(state.now + _LANDING, latest)
        # In this order, so that the space kept for a pod is not taken for its obstacle.
        self._market.purchases.end(launch)
        self._back_off(purchase, waiting)
        return None

    def _is_too_small_for_the_rest(self, purchase: PurchaseRow) -> bool:
        """The node has less than planned, and none of the pods that still wait fits beside those that have landed."""
        state = self._state
        if (node := state.nodes.get(purchase.node)) is None or not (short := _short_of(purchase, node)):
            return False
        left = {name: node["allocatable"].get(name, 0) for name in short}
        for landed in state.pods.on(purchase.node):
            for name, amount in landed.profile.needs:
                if name in left:
                    left[name] -= amount
        pods = (pod for uid in purchase.pods if (pod := state.pods.get(uid)))
        return all(
            not pod.charged_node and any(name in left and amount > left[name] for name, amount in pod.profile.needs)
            for pod in pods
        )

    def _awaits_siblings(self, waiting: list[PodInfo]) -> bool:
        """Pods that are spread over zones can land only in step with those whose nodes come later."""
        state = self._state
        workloads = set(map(workload_of, {pod.profile for pod in waiting}))
        for other in self._market.purchases.rows.values():
            if other.stage in ON_ITS_WAY or (other.stage == "ready" and state.now < other.since_at + _LANDING):
                profiles = {pod.profile for uid in other.pods if (pod := state.pods.get(uid))}
                if not workloads.isdisjoint(map(workload_of, profiles)):
                    return True
        return False

    def _back_off(self, purchase: PurchaseRow, waiting: list[PodInfo]) -> None:
        """Backs off from these pods, unless buying again would get further than this purchase did."""
        state, back_offs = self._state, self._market.supply.back_offs
        if not waiting or (node := state.nodes.get(purchase.node)) is None:
            return
        settled = set(map(workload_of, {pod.profile for pod in state.pods.on(purchase.node)}))
        # The next plan knows the real size.
        short = _short_of(purchase, node)
        for pod in waiting:
            profile = pod.profile
            if pod.charged_node or workload_of(profile) in settled or back_offs.reason(profile):
                continue
            obstacle, resource = self._obstacle(profile, purchase.node)
            if resource in short or (pod.scheduling and state.placer.fits(profile, purchase.node)):
                continue
            length = back_offs.begin(profile, purchase.pool, purchase.node, obstacle)
            message = (
                f"Node {purchase.node} was bought for {pod.full_name} and did not take it: {obstacle}. "
                f"Nothing is bought for such pods for {words.duration(length)}."
            )
            state.warn("NodePool", self._market.pools.rows[purchase.pool].declared, "PodsDidNotLand", message)
            state.warn("Pod", pod.fact, "PodsDidNotLand", message)

    def _obstacle(self, profile: Profile, node: str) -> tuple[str, str]:
        """What keeps the pod off the node, and the resource if it lacks one."""
        state = self._state
        slot = state.ledger.grid.slots[node]
        for group in state.placer.rejections(profile):
            for _, _, obstacle in group:
                if obstacle.nodes[slot]:
                    return obstacle.reason.brief, obstacle.resource
        return f"its scheduler, {profile.scheduler}, did not bind it", ""


def _short_of(purchase: PurchaseRow, node: NodeFact) -> set[str]:
    return {name for name, has in purchase.expected["allocatable"].items() if node["allocatable"].get(name, 0) < has}
