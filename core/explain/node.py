"""What is on a node. The concerns add what they make of it."""

from collections import Counter

from deadreckon.core import words
from deadreckon.core.explain.answer import Answer, Link
from deadreckon.core.inventory.profile import VM_SLOT
from deadreckon.core.kernel.concern import Concern, Context
from deadreckon.core.kernel.state import State
from deadreckon.schemas.base import Json
from deadreckon.schemas.kinds.oversized import is_refused_node

_ALWAYS_SHOWN = ("cpu", "memory", "pods")
_REFUSED = (
    "It is refused, as past a limit or unreadable, so it counts as having no capacity. "
    "Its OverLimit Event, or else the watcher's log, says what to mend."
)


def explain_node(answer: Answer, context: Context, name: str) -> None:
    answer.conclude("known", "It is known.")
    # Later concerns build on earlier ones, so theirs is the wider view.
    for concern in reversed(context.concerns.all):
        concern.explain_node(answer, name)
    if is_refused_node(context.state.nodes[name]):
        answer.conclude("refused", _REFUSED)
    _tell_load(answer, context, name)
    _tell_pods(answer, context.state, name)


def load_of(context: Context, name: str) -> Json:
    state = context.state
    usage = state.ledger.usage(name)
    unconfirmed = {"assumed": Counter[str](), "reserved": Counter[str]()}
    for owner, profile in usage.loads.items():
        if (standing := owner.standing) != "confirmed":
            unconfirmed[standing].update(dict(profile.needs))
    summary: Json = {
        "allocatable": dict(sorted(state.nodes[name]["allocatable"].items())),
        "requested": _amounts(usage.requested),
        **{standing: _amounts(amounts) for standing, amounts in unconfirmed.items()},
        "closed": sorted(map(str, state.ledger.closed.get(name, ()))),
    }
    context.concerns.tell(Concern.summarize_node, name, summary)
    return summary


def _amounts(amounts: dict[str, int]) -> dict[str, int]:
    taken = {resource: amount for resource, amount in sorted(amounts.items()) if amount and resource != VM_SLOT}
    return dict.fromkeys(_ALWAYS_SHOWN, 0) | taken


def _tell_load(answer: Answer, context: Context, name: str) -> None:
    load, node = load_of(context, name), context.state.nodes[name]
    answer.facts["load"] = load
    rows = []
    for resource in sorted({*load["requested"], *(each for each in load["allocatable"] if "/" in each)}):
        total, requested, assumed, reserved = (
            load[kind].get(resource, 0) for kind in ("allocatable", "requested", "assumed", "reserved")
        )
        figures = (total, requested - assumed - reserved, assumed, reserved, max(total - requested, 0))
        rows.append([resource, *(words.amount(resource, units) for units in figures)])
    notes = [
        "" if node["ready"] else "It is not ready.",
        "It is cordoned." if node["unschedulable"] and not is_refused_node(node) else "",
        *sorted(f"It takes no new pods: {reason.brief}." for reason in context.state.ledger.closed.get(name, ())),
        f"Taints: {', '.join(map(words.taint, node['taints']))}." if node["taints"] else "",
    ]
    answer.add("Load", *notes).table(["", "Allocatable", "Confirmed", "Assumed", "Reserved", "Free"], rows, len(rows))


def _tell_pods(answer: Answer, state: State, name: str) -> None:
    loads = state.ledger.usage(name).loads
    owners = sorted(loads, key=lambda owner: (owner.standing == "confirmed", loads[owner].size_order, owner.full_name))
    answer.facts["pods"], rows = [], []
    for owner in owners:
        holds = [str(thing) for thing in (*loads[owner].holds, *state.ledger.loads[owner][2])]
        answer.facts["pods"].append({"pod": owner.full_name, "standing": owner.standing, "holds": holds})
        requests = words.amounts(loads[owner].shape["requests"])
        rows.append([Link("pod", owner.full_name), owner.standing, requests, words.listed(holds)])
    if rows:
        answer.add("Pods").table(["Pod", "Standing", "Requests", "Holds"], rows, len(rows))
