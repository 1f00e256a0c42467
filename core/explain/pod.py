"""Why a pod is where it is, or is nowhere."""

from deadreckon.core.explain import words
from deadreckon.core.explain.answer import Answer, Link
from deadreckon.core.explain.decisions import Decision
from deadreckon.core.explain.node import tell_slots
from deadreckon.core.explain.obstacles import Obstacles, tell_groups
from deadreckon.core.explain.placement import tell_placement, weigh
from deadreckon.core.explain.remedies import Remedies
from deadreckon.core.inventory.pods import Pod
from deadreckon.core.kernel.timers import Timer
from deadreckon.core.model import Model
from deadreckon.core.placement.volumes import Refusal
from deadreckon.schemas import names
from deadreckon.schemas.base import Json


def explain_pod(answer: Answer, model: Model, pod: Pod, placement: Json | None, bind: Decision | None) -> None:
    """`placement` is how the replay came to give it a node, and `bind` the command, if the history has them."""
    answer.facts |= {"uid": pod.uid, "node": pod.node or None, "requests": pod.fact["shape"]["requests"]}
    if pod.node:
        _bound(answer, model, pod, placement, _who_placed(model, pod, placement, bind))
    elif bind and bind.is_disputed and not (pod.finished or pod.terminating):
        _disputed(answer, bind)
    elif pod.scheduling and pod.scheduling.target:
        _charged(answer, model, pod, placement)
    else:
        _unplaced(answer, model, pod)


def tell_decision(answer: Answer, placement: Json) -> None:
    answer.facts["placement"] = placement
    title = "Placement in shadow" if placement.get("shadow") else "Placement"
    tell_placement(answer, f"{title}, decided at offset {placement['offset']} ({placement['time']})", placement)


def _who_placed(model: Model, pod: Pod, placement: Json | None, bind: Decision | None) -> str:
    if bind and bind.provenance != "never-sent":
        node, is_shadow = bind.command.data["node"], bind.command.shadow
    elif placement:
        node, is_shadow = placement["node"], placement["shadow"]
    elif bind:
        return f"We sent no bind for it, though a replay chooses {bind.command.data['node']}."
    elif pod.fact["scheduler"] != model.policy.placement.scheduler_name:
        return f"We did not place it: its scheduler is {pod.fact['scheduler']}."
    else:
        return "No decision of ours on it is in this history: it came with its node set, or was placed earlier."
    choice = "the same" if node == pod.node else node
    if is_shadow:
        return f"We would have chosen {choice}; another bound it."
    if bind and not bind.was_sent:
        return f"A replay chooses {choice}."
    return "We placed it there." if bind and node == pod.node else f"We chose {choice}; another bound it."


def _disputed(answer: Answer, bind: Decision) -> None:
    """The replayed model's word on it would be about a past that did not happen."""
    node = bind.command.data["node"]
    if bind.was_sent:
        answer.facts["node"] = node
        answer.conclude("assumed", f"We sent a bind to {node}, which a replay does not. It is not yet seen bound.")
    else:
        answer.conclude("pending", f"It has no node. A replay binds it to {node}, but that bind was never sent.")


def _bound(answer: Answer, model: Model, pod: Pod, placement: Json | None, how: str) -> None:
    host = model.parts.launches.hosts.get(pod.node)
    if pod.finished:
        answer.conclude("finished", f"It ran on {pod.node} and has finished ({pod.fact['phase']}). {how}")
    elif pod.terminating:
        answer.conclude("terminating", f"It is terminating on {pod.node}, and counts there until it is gone. {how}")
    elif host and pod.uid in host.waiting:
        place = f"number {host.waiting.index(pod.uid) + 1} of {len(host.waiting)} in line"
        answer.conclude("waiting for a VM slot", f"It is bound to {pod.node} and waits for a VM slot, {place}. {how}")
    else:
        answer.conclude("bound", f"It is bound to {pod.node}. {how}")
    if host and (pod.uid in host.waiting or pod.uid in host.holders):
        tell_slots(answer, model, pod.node)
    if placement:
        tell_decision(answer, placement)
    elif not pod.finished:
        with model.state.ledger.without([pod.uid]):
            _tell_outlook(answer, model, pod)


def _tell_outlook(answer: Answer, model: Model, pod: Pod) -> bool:
    if outlook := weigh(model, pod):
        answer.facts["outlook"] = outlook
        tell_placement(answer, "If we placed it now", outlook)
    return outlook is not None


def _charged(answer: Answer, model: Model, pod: Pod, placement: Json | None) -> None:
    scheduling, state = pod.scheduling, model.state
    assert scheduling
    node = answer.facts["node"] = scheduling.target
    if scheduling.stage == "assumed" and scheduling.shadow:
        answer.conclude("assumed", f"We would bind it to {node}, but in shadow mode nothing is applied.")
    elif scheduling.stage == "assumed":
        reply = "The API server accepted the bind" if scheduling.accepted else "The bind has no answer yet"
        again = f"it is sent again {_when(model, Timer.BIND, pod)} unless the pod is seen bound"
        answer.conclude("assumed", f"It is assumed on {node}, and counts there. {reply}; {again}.")
    elif scheduling.stage == "nominated":
        answer.conclude("nominated", f"It preempts pods on {node}, and waits for them to leave. The room is kept.")
        victims = [state.pods[uid] for uid in scheduling.victims if uid in state.pods]
        answer.facts["victims"] = [victim.full_name for victim in victims]
        rows = (
            [Link("pod", each.full_name), str(each.profile.priority), "terminating" if each.terminating else "evicting"]
            for each in victims
        )
        note = f"Its own priority is {pod.profile.priority}."
        answer.add("Victims", note).table(["Pod", "Priority", "State"], rows, len(victims))
        tell_slots(answer, model, node)
        return
    elif scheduling.stage == "reserved":
        answer.conclude("reserved", f"It has reserved room on {node}, and waits for its checks.")
        _tell_checks(answer, model, pod)
    else:
        answer.conclude("queued", f"It is in the queue, with room kept on {node}.")
    if placement:
        tell_decision(answer, placement)


def _when(model: Model, timer: Timer, pod: Pod) -> str:
    due_at = model.state.timers.due_at(timer, pod.uid)
    return (
        "once we act again" if due_at is None or not model.acting else f"in {words.duration(due_at - model.state.now)}"
    )


def _unplaced(answer: Answer, model: Model, pod: Pod) -> None:
    if pod.finished or pod.terminating:
        answer.conclude("finished" if pod.finished else "terminating", "It ended before it had a node.")
        return
    stage = pod.scheduling.stage if pod.scheduling else ""
    if gates := pod.fact.get("gates"):
        whose = "ours lifts when its checks succeed" if names.CHECKS in gates else "whoever set a gate must remove it"
        answer.conclude("gated", f"It is held by the scheduling gate {words.listed(gates)}; {whose}.")
    elif not stage:
        ours = model.policy.placement.scheduler_name
        answer.conclude("foreign", f"It is not ours to place: its scheduler is {pod.fact['scheduler']}, not {ours}.")
    elif stage == "parked":
        cause = pod.permit.message if pod.permit else "A check failed"
        answer.conclude("rejected", f"It is rejected, and parked until a new verdict arrives. {cause}.")
    elif stage == "backoff":
        assert pod.scheduling
        times, when = words.counted(pod.scheduling.rejections, "time"), _when(model, Timer.BACKOFF, pod)
        answer.conclude("backing off", f"Its bind was rejected {times}. It is tried again {when}.")
    elif not_acting_reason := model.parts.control.not_acting_reason():
        answer.conclude("held", f"It waits because we are not acting: {not_acting_reason}.")
    elif stage == "queued" and model.state.is_relisting:
        answer.conclude("held", "It waits because nodes or pods are being listed again; for a minute at most.")
    else:
        answer.conclude("queued", "It is in the queue.")
    _tell_checks(answer, model, pod)
    if not _tell_outlook(answer, model, pod):
        _fits_nowhere(answer, model, pod)


def _fits_nowhere(answer: Answer, model: Model, pod: Pod) -> None:
    placer = model.state.placer
    message = answer.facts["message"] = placer.diagnose(pod.profile).message
    if answer.state == "queued":
        answer.conclude("pending", f"It is pending. {message}")
    else:
        answer.add("It would not fit anyway", message)
    if isinstance(placer.rules(pod.profile), Refusal):
        return
    obstacles = Obstacles(model, pod.profile)
    groups, remedies = obstacles.groups(), Remedies(model, pod, obstacles).find()
    answer.facts |= {"blockers": groups, "remedies": remedies}
    tell_groups(answer, "What blocks it", groups)
    if groups:
        rows = ([words.sentence(", and ".join(remedy["steps"])), _place(remedy)] for remedy in remedies)
        tried = "Each was tried on the model. The smallest comes first." if remedies else "No simple change was found."
        answer.add("What would let it fit", tried).table(["Change", "Then fits"], rows, len(remedies))
    if note := _why_no_preemption(model, pod):
        answer.add("Preemption", note)


def _place(remedy: Json) -> str:
    return "there" if remedy["change"] == "new node" else Link("node", remedy["node"])


def _why_no_preemption(model: Model, pod: Pod) -> str:
    """Only where there are pods of a lower priority."""
    priority = pod.profile.priority
    if min(model.state.ledger.priorities, default=priority) >= priority or not pod.scheduling:
        return ""
    if not model.policy.placement.preemption or model.shadow:
        return "Preemption is off in shadow mode." if model.shadow else "The policy turns preemption off."
    if not pod.profile.preempts:
        return "Its preemptionPolicy is Never."
    if not model.parts.permits.is_cleared(pod):
        return "It preempts nothing until its checks have succeeded."
    if pod.scheduling.stage != "stuck":
        return ""
    return f"No node was found where evicting pods below its priority, {priority}, would make it fit."


def _tell_checks(answer: Answer, model: Model, pod: Pod) -> None:
    if (checks := pod.fact.get("checks")) is None:
        return
    verdicts, permit = model.parts.permits.verdicts.of(pod.fact), pod.permit
    answer.facts["checks"] = {name: verdict.status for name, verdict in verdicts.items()}
    notes = [checks.get("problem", "")]
    if permit and permit.state == "waiting":
        notes.append(f"It is rejected in {words.duration(permit.deadline_at - model.state.now)} unless all succeed.")
    elif permit and permit.state != "released":
        notes.append("Only a new verdict moves it on; `deadreckon check` reports one.")
    rows = ([name, verdict.status, verdict.message] for name, verdict in verdicts.items())
    title = f"Checks of {checks['workload']}, version {checks['version']}"
    answer.add(title, *notes).table(["Check", "Status", "Message"], rows, len(verdicts))
