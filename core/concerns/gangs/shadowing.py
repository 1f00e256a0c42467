"""What live mode would have against a member's bind. Once another scheduler binds one, the rest are placed alone."""

from deadreckon.core.concerns.gangs.roster import Gang, in_order
from deadreckon.core.concerns.gangs.terms import terms_of
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.kernel.concern import Concern, Context
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.kernel.state import State

# Further members are taken to fit.
_MOST_TRIED = 256

_NO_TERMS = Reason("GroupUnusable", "its pod group {gang} {cause}", "its pod group {cause}")
_INCOMPLETE = Reason(
    "TooFewMembers",
    "its pod group {gang} needs {size} members to start, and only {able} could",
    "too few members of its pod group could start",
)
_OTHER_DOMAIN = Reason("GroupTopology", "its pod group must stay within one {key}")


def group_hold(context: Context, gang: Gang) -> Reason | None:
    state = context.state
    if isinstance(terms := terms_of(state, gang), Reason):
        return _NO_TERMS.about(gang=gang.full_name, cause=str(terms))._replace(code=terms.code)

    def is_free(pod: PodInfo) -> bool:
        return "checks" not in pod.fact or context.concerns.ask(Concern.live_hold, pod) is None

    able = gang.succeeded.total() + sum(map(is_free, gang.placed.values()))
    if able < terms.size:
        unplaced = (pod for pod in gang.members.values() if pod.awaits_node and pod.uid not in gang.placed)
        waiting = in_order(pod for pod in unplaced if "gates" not in pod.fact and is_free(pod))
        able += _fitting(state, waiting, terms.size - able)
    return _INCOMPLETE.about(gang=gang.full_name, size=terms.size, able=able) if able < terms.size else None


def _fitting(state: State, pods: list[PodInfo], wanted: int) -> int:
    found = 0
    with state.ledger.trial(without=[pod for pod in pods if pod in state.ledger.loads]) as trial:
        for pod in pods[:_MOST_TRIED]:
            if found < wanted and (node := state.placer.best(pod.profile, "pack")):
                trial.charge(pod, pod.profile, node, state.placer.takes(pod.profile, node))
                found += 1
    return found + len(pods[_MOST_TRIED:])


def group_refuses(state: State, gang: Gang, pod: PodInfo, node: str) -> Reason | None:
    if isinstance(terms := terms_of(state, gang), Reason) or not (terms.required and terms.confines(pod.profile)):
        return None
    peers = (each.node for each in gang.by_role["bound"].values() if terms.confines(each.profile))
    domains = {state.nodes[name]["labels"].get(terms.required) for name in (node, *peers) if name in state.nodes}
    return _OTHER_DOMAIN.about(key=terms.required) if len(domains) > 1 or None in domains else None
