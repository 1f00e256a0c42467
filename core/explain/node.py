"""What is on a node, and what keeps consolidation from emptying it."""

from deadreckon.core.concerns.consolidation.moves import load_key
from deadreckon.core.explain import words
from deadreckon.core.explain.answer import Answer, Link
from deadreckon.core.explain.obstacles import Obstacles, tell_groups
from deadreckon.core.inventory.pods import Pod
from deadreckon.core.model import Model
from deadreckon.core.placement.volumes import Refusal
from deadreckon.core.summary import node_summary, standing

_LEFT = "the node that it leaves"
_STAGES = {
    "cordoning": "we wait to see its taint",
    "settling": "it is cordoned, and the plan is checked again shortly",
    "evicting": "its pods are being evicted",
    "removing": "it is empty, and its removal is not yet seen",
    "drained": "it is empty, and left for an autoscaler or a person to take away",
}


def explain_node(answer: Answer, model: Model, name: str) -> None:
    drain = model.parts.drains.rows.get(name)
    if drain:
        answer.conclude("draining", f"It is being consolidated: {_STAGES[drain.stage]}.")
        moves = {
            f"{move.fact['namespace']}/{move.fact['name']}": move.target
            for move in model.parts.moves.rows.values()
            if move.source == name
        }
        answer.facts["consolidation"] = {"stage": drain.stage, "blockers": [], "moves": moves}
        _tell_moves(answer, "Where its pods are going", moves)
    else:
        _tell_prospects(answer, model, name)
    _tell_load(answer, model, name)
    tell_slots(answer, model, name)
    _tell_pods(answer, model, name)


def _tell_prospects(answer: Answer, model: Model, name: str) -> None:
    parts, policy = model.parts, model.policy.consolidation
    blockers, moves = parts.planner.blockers(name), {}
    if not blockers:
        budgets, pods = parts.drains.budgets(), parts.planner.movable(name)
        # A trial charges under the keys that kept room has.
        with model.state.ledger.without(load_key(pod.uid) for pod in pods):
            plan = parts.planner.place(name, pods, budgets, {})
        blockers = [plan.obstacle] if plan.obstacle else []
        moves = {model.state.pods[uid].full_name: target for uid, target in plan.targets.items()}
        if plan.obstacle and plan.placements:
            _tell_unmovable(answer, model, name, pods[plan.placements - 1])
    waits = [
        "" if policy.enabled else "the policy turns consolidation off",
        parts.passes.wait_reason(name),
        "" if model.acting else f"we are not acting ({parts.control.not_acting_reason()})",
    ]
    if name in parts.passes.eligible and parts.passes.allowance() <= 0:
        waits.append(f"no more than {policy.max_disrupted_percent}% of the candidates may be disrupted at once")
    if policy.dry_run or model.shadow:
        waits.append("shadow mode only plans" if model.shadow else "the policy asks for a dry run")
    waits = [wait for wait in waits if wait]
    answer.facts["consolidation"] = {"stage": None, "blockers": blockers, "waits": waits, "moves": moves}
    could = f"Its {words.counted(len(moves), 'pod')} would fit elsewhere" if moves else "It has no pod to move"
    if blockers:
        others = f", and {len(blockers) - 1:,} more" if blockers[1:] else ""
        answer.conclude("blocked", f"It cannot be consolidated: {blockers[0]}{others}.")
    elif waits:
        answer.conclude("waiting", f"{could}, but {waits[0]}.")
    else:
        answer.conclude("candidate", f"{could}, so a coming pass may empty it.")
    if len(reasons := [*blockers, *waits]) > 1:
        answer.add("What blocks consolidation").table([""], ([reason] for reason in reasons), len(reasons))
    _tell_moves(answer, "Where its pods would go", moves)


def _tell_unmovable(answer: Answer, model: Model, name: str, pod: Pod) -> None:
    ledger, title = model.state.ledger, f"Why {pod.full_name} cannot move"
    ledger.set_closed(name, _LEFT, True)
    try:
        with ledger.without([pod.uid]):
            rules = model.state.placer.rules(pod.profile)
            fits_alone = model.state.placer.best(pod.profile, "gather") is not None
            groups = [group for group in Obstacles(model, pod.profile).groups() if group["nodes"] != [name]]
    finally:
        ledger.set_closed(name, _LEFT, False)
    if isinstance(rules, Refusal):
        answer.add(title, f"{rules.message}.")
    elif fits_alone:
        answer.add(title, "Alone it would fit elsewhere, but not together with this node's larger pods.")
    else:
        tell_groups(answer, title, groups, with_pods=False)


def _tell_moves(answer: Answer, title: str, moves: dict[str, str]) -> None:
    if moves:
        rows = ([Link("pod", pod), Link("node", node)] for pod, node in sorted(moves.items()))
        answer.add(title).table(["Pod", "To"], rows, len(moves))


def _tell_load(answer: Answer, model: Model, name: str) -> None:
    load, node = node_summary(model, name), model.state.nodes[name]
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
        "It is cordoned." if node["unschedulable"] else "",
        *(f"It takes no new pods, as one of the {reason.replace('(s)', 's that')}." for reason in load["closed"]),
        f"Taints: {', '.join(map(words.taint, node['taints']))}." if node["taints"] else "",
    ]
    answer.add("Load", *notes).table(["", "Allocatable", "Confirmed", "Assumed", "Reserved", "Free"], rows, len(rows))


def tell_slots(answer: Answer, model: Model, name: str) -> None:
    if (host := model.parts.launches.hosts.get(name)) is None:
        return
    holders = sorted((f"{holder.namespace}/{holder.name}", holder.state) for holder in host.holders.values())
    waiting = [model.state.pods[uid].full_name for uid in host.waiting]
    answer.facts["vmSlots"] = {"limit": host.limit, "holders": dict(holders), "waiting": waiting}
    rows: list[list[str]] = [[Link("pod", pod), state] for pod, state in holders]
    rows += [[Link("pod", pod), "waiting"] for pod in waiting]
    stopping = "A stopping VM keeps its slot until `vm.stopped`; `deadreckon release host` frees a dead host's."
    answer.add(
        f"VM slots of {name}",
        f"{len(holders)} of {host.limit} held, {len(waiting)} waiting.",
        stopping if model.parts.launches.is_stopping(name) else "",
        f"{host.failures_in_a_row} launches in a row have failed." if host.excluded else "",
    ).table(["Pod", "VM"], rows, len(rows))


def _tell_pods(answer: Answer, model: Model, name: str) -> None:
    charges = []
    for key, profile in model.state.ledger.usage(name).loads.items():
        pod = model.state.pods.get(key)
        fact = pod.fact if pod else model.parts.moves.rows[key.partition("/")[2]].fact
        charges.append((standing(model, key), f"{fact['namespace']}/{fact['name']}", profile))
    charges.sort(key=lambda charge: (charge[0] == "confirmed", charge[2].size_order, charge[1]))
    answer.facts["pods"] = [{"pod": pod, "standing": state} for state, pod, _ in charges]
    if charges:
        rows = ([Link("pod", pod), state, words.amounts(profile.shape["requests"])] for state, pod, profile in charges)
        answer.add("Pods").table(["Pod", "Standing", "Requests"], rows, len(charges))
