"""What we make of a node that another scheduler chose. `why` and `report` both ask here.

A shadow bind alone proves little: shadow mode waits for no check and no volume, and counts our own choices, which never
happen, against the nodes. So the verdict is given when the real bind is seen, on the cluster as it really was.
"""

import heapq
from collections.abc import Iterable
from typing import Literal, NamedTuple

from deadreckon.core import words
from deadreckon.core.explain.answer import Answer
from deadreckon.core.inventory.charges import ChargeOwner
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.kernel.concern import Concern, Context
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.placement.ranking import OFFERED_FIRST, RESOURCE_UNIT, Score
from deadreckon.core.placement.rule import Refusal
from deadreckon.schemas.base import Json
from deadreckon.schemas.commands import Command

Grade = Literal["same", "equal", "lower", "refused", "unplaceable", "unknown"]

# With more pods waiting than this, our own choices are lifted only from the two nodes in question, and from
# the few that run the fewest pods, which are the likeliest to beat them.
_MOST_LIFTED = 256
_EMPTIEST = 8

_NOT_ACTING = Reason("NotActing", "we were not deciding then: {cause}", "we were not deciding then")
_NODE_UNSEEN = Reason("NodeUnseen", "its node had not been seen")
_NO_NODE = Reason("Unschedulable", "{message}", "no node fits: {causes}")
_SPACE_GIVEN = Reason("SpaceGiven", "we had given the space that it needs to other pods")
_OFFERED_LAST = Reason("OfferedLast", "it is offered last")
_PREFERENCE = Reason("Preference", "another node meets the pod's preferences better")
_CROWDING = Reason("Replicas", "another node or zone has fewer of the pod's replicas")
_RESOURCES = {
    "spread": Reason("Resources", "another node is left emptier, or has the pod's images"),
    "pack": Reason("Resources", "another node is left fuller, or has the pod's images"),
}


class Agreement(NamedTuple):
    grade: Grade
    # Where it was really bound, and where we would have bound it.
    node: str
    choice: str = ""
    reason: Reason | None = None
    # It was given in a burst, with some of our own choices still counted against other nodes.
    is_approximate: bool = False

    def to_json(self) -> Json:
        reason = {"code": self.reason.code, "reason": str(self.reason)} if self.reason else {}
        return {"grade": self.grade, "node": self.node, "choice": self.choice or None, **reason} | (
            {"approximate": True} if self.is_approximate else {}
        )

    def tell(self, answer: Answer) -> None:
        """It follows the headline's first sentence."""
        answer.facts["agreement"] = self.to_json()
        answer.headline += f" {self}"
        if self.is_approximate:
            answer.add("Agreement", "So many pods were waiting that this comparison is approximate.")
        elif self.grade == "equal":
            answer.add("Agreement", f"When it was bound, no node ranked higher than {self.node}.")

    def __str__(self) -> str:
        reason = str(self.reason).removesuffix(".")
        if self.grade == "unplaceable":
            return f"Another scheduler bound it, and we could not have: {reason}."
        if self.grade == "unknown":
            return f"Another scheduler bound it. There is no choice of ours to compare, because {reason}."
        ours = f"We would have chosen {'the same' if self.grade == 'same' else self.choice}; another bound it."
        if self.grade == "lower":
            return f"{ours} We would allow {self.node}, but rank it lower: {reason}."
        return f"{ours} We would have refused {self.node}: {reason}." if self.grade == "refused" else ours


def is_anothers(context: Context, pod: PodInfo, sent: Command | None) -> bool:
    """Whether its bind, which is about to be seen, is another scheduler's. `sent` is our last recorded one."""
    if sent:
        return sent.shadow
    if pod.scheduling and pod.scheduling.stage == "assumed":
        return pod.scheduling.shadow
    return context.state.cluster.shadow or not context.assumptions.is_ours(pod)


def live_obstacle(context: Context, pod: PodInfo) -> Reason | None:
    """Why live mode would not bind the pod now, whichever node it ranked first."""
    concerns = context.concerns
    if isinstance(refusal := context.state.placer.node_constraints(pod.profile), Refusal):
        return refusal.reason
    return concerns.ask(Concern.live_hold, pod) or concerns.ask(Concern.group_hold, pod)


def judge(context: Context, pod: PodInfo, node: str, sent: Command | None) -> Agreement:
    """The pod is about to be seen on `node`. The model decides the same afterwards."""
    state, stage = context.state, pod.scheduling.stage if pod.scheduling else ""
    choice = sent.data["node"] if sent else pod.charged_node if stage == "assumed" else ""
    if not choice and (cause := state.not_acting_reason()):
        return Agreement("unknown", node, "", _NOT_ACTING.about(cause=str(cause)))
    if obstacle := live_obstacle(context, pod):
        return Agreement("unplaceable", node, "", obstacle)
    # What a pod with claims may use can change while it would have waited for them.
    if choice == node and not pod.profile.holds:
        return Agreement("same", node, node)
    if node not in state.nodes:
        return Agreement("unknown", node, choice, _NODE_UNSEEN)
    kept = context.concerns.ask(Concern.space_kept_for, pod)
    with state.ledger.trial(without=[kept] if kept else []):
        is_crowded_out = not choice and stage == "stuck" and state.placer.best(pod.profile, "spread") is None
        with state.ledger.trial(without=_never_happened(context, pod, (node, choice))):
            verdict = _compare(context, pod, node, choice)
    if is_crowded_out and verdict.grade != "unplaceable":
        return Agreement("unplaceable", node, "", _SPACE_GIVEN)
    return verdict._replace(is_approximate=len(state.pods.off_node) > _MOST_LIFTED)


def _never_happened(context: Context, pod: PodInfo, nodes: tuple[str, str]) -> list[ChargeOwner]:
    """The charges of our shadow binds, and the pod's own."""
    state = context.state
    others: Iterable[ChargeOwner] = state.pods.off_node.values()
    if len(state.pods.off_node) > _MOST_LIFTED:
        emptiest = heapq.nsmallest(_EMPTIEST, ((len(state.pods.on(name)), name) for name in state.nodes))
        names = {*filter(None, nodes), *(name for _, name in emptiest)}
        others = [owner for name in sorted(names) for owner in state.ledger.usage(name).loads]
    pods = (each for each in others if isinstance(each, PodInfo) and each is not pod)
    assumed = (each for each in pods if each.scheduling and each.scheduling.shadow)
    return [each for each in (pod, *assumed) if each in state.ledger.loads]


def _compare(context: Context, pod: PodInfo, node: str, choice: str) -> Agreement:
    state, profile = context.state, pod.profile
    grid, strategy = state.ledger.grid, state.policy.placement.strategy_of(profile.scheduler)
    ranks, slot = state.placer.ranks(profile, strategy), grid.slots[node]
    if ranks is None or ranks.max() < 0:
        causes = words.listed(sorted({each.obstacle.reason.brief for each in state.placer.ruled_out(profile)}))
        message = state.placer.diagnose(profile).message
        return Agreement("unplaceable", node, "", _NO_NODE.about(message=message, causes=causes))
    best, real = int(ranks.max()), int(ranks[slot])
    if not choice or (real < 0 and choice == node):
        choice = grid.names[int(ranks.argmax())]
    if real < 0:
        against = (each.obstacle for each in state.placer.ruled_out(profile))
        reason = next(each.reason for each in against if each.nodes[slot])
        return Agreement("refused", node, choice, Reason(reason.code, "{cause}").about(cause=reason.brief))
    if outside := context.concerns.ask(Concern.group_refuses, pod, node):
        return Agreement("refused", node, choice if choice != node else "another node", outside)
    if choice == node:
        return Agreement("same", node, node)
    # Below this unit is only the node's name.
    if real // RESOURCE_UNIT == best // RESOURCE_UNIT:
        return Agreement("equal", node, choice)
    return Agreement("lower", node, choice, _margin(best, real) or _RESOURCES[strategy])


def _margin(best: int, real: int) -> Reason | None:
    first, second = Score.of(best), Score.of(real)
    if best // OFFERED_FIRST != real // OFFERED_FIRST:
        return _OFFERED_LAST
    if first.preference != second.preference:
        return _PREFERENCE
    return _CROWDING if first.replicas_there != second.replicas_there else None
