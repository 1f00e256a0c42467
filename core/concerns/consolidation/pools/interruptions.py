"""A machine that is about to be taken away. Its node is closed, bought for and drained at once."""

from typing_extensions import override

from deadreckon.core.buying.offers import key_of_node
from deadreckon.core.concerns.consolidation.drains import Drains
from deadreckon.core.concerns.consolidation.moves import Moves, keep_in_trial
from deadreckon.core.concerns.consolidation.planner import Planner
from deadreckon.core.concerns.consolidation.pools.nodes import PoolNodes
from deadreckon.core.concerns.consolidation.pools.replacements import Replacements
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.kernel.concern import Listener
from deadreckon.core.kernel.plain_pods import skips_plain_pods
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.kernel.state import State, span
from deadreckon.core.kernel.timers import Timer
from deadreckon.schemas import names
from deadreckon.schemas.base import Json, parse_time
from deadreckon.schemas.kinds.node import NodeFact
from deadreckon.schemas.kinds.pod import PodFact
from deadreckon.schemas.pools.replacing_rows import INTERRUPTIONS, AwaitedPod, InterruptionRow

# After the queue is served, so that a successor which fits somewhere has been placed.
INTERRUPTION = Timer("interruption", 162)

_USUAL_NOTICE = span(120)
_LONGEST_NOTICE = span(3600)

_CLOSED = Reason("Interrupted", "node(s) were about to be taken away", "about to be taken away")
_SHUNNED = Reason("Interrupted", "a node of it was interrupted")
_TAKEN_AWAY = Reason("Interrupted", "its machine is about to be taken away")


class Interruptions(Listener):
    def __init__(
        self,
        state: State,
        planner: Planner,
        drains: Drains,
        moves: Moves,
        pool_nodes: PoolNodes,
        replacements: Replacements,
    ) -> None:
        self._state, self._planner, self._drains, self._moves = state, planner, drains, moves
        self._nodes, self._replacements = pool_nodes, replacements
        self._market, self._purchases = pool_nodes.market, pool_nodes.market.purchases
        self.rows = state.store.table(INTERRUPTIONS)
        for name in filter(self.is_there, self.rows):
            state.ledger.set_closed(name, _CLOSED, True)

    def is_there(self, name: str) -> bool:
        node, row = self._state.nodes.get(name), self.rows.get(name)
        return bool(node and row and node["uid"] == row.uid)

    def notified(self, data: Json) -> None:
        state, name = self._state, self._node_meant(data)
        notice = parse_time(data["deadline"]) - state.cluster.time if "deadline" in data else _USUAL_NOTICE
        launch = (state.nodes[name]["labels"].get(names.LAUNCH) if name else None) or data.get("launch", "")
        purchase = self._purchases.rows.get(launch)
        if notice <= -span(state.policy.consolidation.timeout_seconds):
            # A queue may deliver it again after the alarm has proved false.
            self._ignore(name, "its deadline is long past")
        elif purchase and purchase.stage in ("requested", "registered") and not (name and self._planner.movable(name)):
            self._market.supply.shun(key_of_node(purchase.expected["labels"]), _SHUNNED)
            self._purchases.abandon(launch, _TAKEN_AWAY)
        elif name not in self._nodes.pool_of:
            self._ignore(name, "the node is in no known pool")
        elif self._nodes.is_dry(name):
            self._ignore(name, "this is a dry run")
        elif not self.is_there(name):
            self._end(name)
            deadline_at = state.now + min(max(notice, 0), _LONGEST_NOTICE)
            self.rows.put(name, InterruptionRow(state.nodes[name]["uid"], deadline_at))
            self._market.supply.shun(key_of_node(state.nodes[name]["labels"]), _SHUNNED)
            state.set_closed(name, _CLOSED, True)
            state.schedule_now(INTERRUPTION, name)
            if purchase and purchase.stage == "ready":
                self._purchases.end(launch)

    def _node_meant(self, data: Json) -> str:
        """Empty if there is none. Clouds reuse names, so the launch decides where the two disagree."""
        nodes, name, launch = self._state.nodes, data.get("node", ""), data.get("launch")
        if name in nodes and (not launch or nodes[name]["labels"].get(names.LAUNCH, launch) == launch):
            return str(name)
        of_launch = (each for each, node in nodes.items() if node["labels"].get(names.LAUNCH) == launch)
        return min(of_launch, default="") if launch else ""

    def _ignore(self, name: str, because: str) -> None:
        if name:
            message = f"Nothing is done about a notice that its machine is to be taken away, because {because}."
            self._state.warn("Node", self._state.nodes[name], "InterruptionIgnored", message)

    @override
    def node_changed(self, name: str, before: NodeFact | None) -> None:
        if name in self.rows:
            self._state.set_closed(name, _CLOSED, self.is_there(name))
            self._state.schedule_now(INTERRUPTION, name)

    @override
    @skips_plain_pods(unless=lambda self: self.rows)
    def pod_changed(self, pod: PodInfo, before: PodFact | None) -> None:
        for name, row in self.rows.items() if self.rows and pod.awaits_node else ():
            if any(each.group == pod.profile.group for each in row.awaited):
                self._state.schedule_now(INTERRUPTION, name)

    @override
    def start_over(self) -> None:
        for name in self.rows:
            self._state.schedule_now(INTERRUPTION, name)

    def advance(self, name: str) -> None:
        state, row = self._state, self.rows.get(name)
        if row is None:
            return
        self.rows.touch(name)
        policy, is_there = state.policy.consolidation, self.is_there(name)
        is_ours = is_there and name in self._nodes.pool_of and not self._nodes.is_dry(name)
        if not is_there:
            row.deadline_at = min(row.deadline_at, state.now)
        # A node that outlives its notice by so long was a false alarm.
        ends_at = row.deadline_at + span(policy.timeout_seconds if is_there else 2 * policy.replacement_seconds)
        if state.now >= ends_at or is_there != is_ours:
            self._end(name)
            return
        if is_there and not row.is_provided_for:
            self._provide(name, row)
        if is_there:
            self._drains.evacuate(name, row.deadline_at)
        self._hand_over(row)
        state.timers.no_later_than(INTERRUPTION, name, ends_at)

    def _provide(self, name: str, row: InterruptionRow) -> None:
        """For the pods that are left to run as well, since their controllers replace them when the machine goes."""
        state, pools = self._state, self._market.pools
        row.is_provided_for, row.launches = True, self._replacements.surrender(name)
        covered = {uid for launch in row.launches for uid in self._purchases.rows[launch].pods}
        pods = [pod for pod in self._planner.movable(name) if pod.profile.group and pod.uid not in covered]
        moved = {pod.uid: move.target for pod in pods if (move := self._moves.rows.get(pod.uid))}
        pods = [pod for pod in pods if moved.get(pod.uid) not in state.nodes or moved[pod.uid] in state.ledger.closed]
        targets, quote = {}, None
        with state.ledger.trial(without=pods) as trial:
            for pod in pods:
                if target := self._planner.target(pod, None, None):
                    keep_in_trial(state, trial, pod, target)
                    targets[pod.uid] = target
            if rest := [pod for pod in pods if pod.uid not in targets]:
                quote = self._market.planner.quote(rest, sorted(each for each in pools.rows if not pools.is_dry(each)))
        self._drains.keep_space(targets)
        row.launches += self._market.planner.buy(quote, "replacement", [name]) if quote else []
        for launch in row.launches:
            uids = self._purchases.rows[launch].pods if launch in self._purchases.rows else ()
            row.awaited += [AwaitedPod(uid, state.pods[uid].profile.group, launch) for uid in uids]

    def _hand_over(self, row: InterruptionRow) -> None:
        """Each pending successor takes its predecessor's place in a launch, so that nothing more is bought for it."""
        state, purchases = self._state, self._purchases
        usable = {
            each for each in row.launches if each in purchases.rows and purchases.rows[each].stage != "abandoning"
        }
        row.awaited = [each for each in row.awaited if each.launch in usable]
        groups = {each.group for each in row.awaited}
        pending = (pod for pod in state.pods.off_node.values() if pod.awaits_node and pod.profile.group in groups)
        for pod in sorted(pending, key=lambda pod: (-pod.arrival, pod.uid)) if groups else ():
            alike = [each for each in row.awaited if each.group == pod.profile.group]
            if not alike or pod.charged_node or self._market.reservations.launch_of(pod.uid):
                continue
            # Of one that has gone or is going, if there is one.
            taken = min(alike, key=lambda each: each.uid in state.pods and not state.pods[each.uid].terminating)
            row.awaited.remove(taken)
            purchase = purchases.rows[taken.launch]
            purchase.pods = [*(uid for uid in purchase.pods if uid != taken.uid), pod.uid]
            purchase.purpose = "pods"
            purchases.changed(taken.launch)

    def _end(self, name: str) -> None:
        if (row := self.rows.drop(name)) is None:
            return
        state, purchases = self._state, self._purchases
        state.set_closed(name, _CLOSED, False)
        unclaimed = {each.uid for each in row.awaited}
        for launch in row.launches:
            if purchase := purchases.rows.get(launch):
                # From here on it ends like any purchase that no pod needs.
                purchase.purpose, purchase.pods = "pods", [uid for uid in purchase.pods if uid not in unclaimed]
                purchases.changed(launch)
