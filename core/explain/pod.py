"""Why a pod is where it is, or is nowhere."""

from deadreckon.core import words
from deadreckon.core.explain.agreement import Agreement, live_obstacle
from deadreckon.core.explain.answer import Answer, Link
from deadreckon.core.explain.decisions import Decision
from deadreckon.core.explain.obstacles import obstacle_groups, tell_groups
from deadreckon.core.explain.placement import tell_placement, weigh
from deadreckon.core.explain.remedies import Remedies
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.kernel.concern import Concern, Context
from deadreckon.core.kernel.timers import Timer
from deadreckon.core.placement.rule import Refusal
from deadreckon.core.scheduling.assumptions import BACKOFF, BIND
from deadreckon.core.scheduling.nominations import Nominations
from deadreckon.core.scheduling.preparations import Preparations
from deadreckon.schemas.base import Json


def explain_pod(
    answer: Answer,
    context: Context,
    pod: PodInfo,
    placement: Json | None,
    bind: Decision | None,
    agreement: Agreement | None = None,
) -> None:
    """Where the history has them: how the replay placed it, the command, and our verdict on another's bind."""
    answer.facts |= {"uid": pod.uid, "node": pod.node or None, "requests": pod.fact["shape"]["requests"]}
    if pod.node:
        _bound(answer, context, pod, placement, agreement or _who_placed(context, pod, placement, bind))
    elif bind and bind.is_disputed and not (pod.finished or pod.terminating):
        _disputed(answer, bind)
    elif pod.scheduling and pod.scheduling.target:
        _charged(answer, context, pod, placement, bind)
    else:
        _unplaced(answer, context, pod)
    _tell_profile(answer, context, pod)


def _tell_profile(answer: Answer, context: Context, pod: PodInfo) -> None:
    """Only under a policy that has profiles or plug-ins."""
    placement = context.state.policy.placement
    if not ((placement.profiles or placement.plugins) and context.assumptions.is_ours(pod)):
        return
    profile = placement.profile(pod.fact["scheduler"])
    in_use = context.state.placer.rules.of(pod.profile).plugins
    plugins = [use for use in profile.plugins or () if use.name in in_use]
    answer.facts["profile"] = {
        "schedulerName": profile.scheduler_name,
        "strategy": profile.strategy,
        "plugins": [{"name": use.name, "version": use.version} for use in plugins],
    }
    settings = words.listed([f"the strategy {profile.strategy}", *map(str, plugins)], most=len(plugins) + 1)
    answer.add("Profile", f"Its profile is {profile.scheduler_name}, which now has {settings}.")


def tell_decision(answer: Answer, placement: Json) -> None:
    answer.facts["placement"] = placement
    title = "Placement in shadow" if placement.get("shadow") else "Placement"
    tell_placement(answer, f"{title}, decided at offset {placement['offset']} ({placement['time']})", placement)


def _who_placed(context: Context, pod: PodInfo, placement: Json | None, bind: Decision | None) -> str:
    if bind and bind.provenance != "never-sent":
        node, is_shadow = bind.command.data["node"], bind.command.shadow
    elif placement:
        node, is_shadow = placement["node"], placement["shadow"]
    elif bind:
        return f"We sent no bind for it, though a replay chooses {bind.command.data['node']}."
    elif pod.fact["scheduler"] not in context.state.policy.placement.scheduler_names:
        return f"We did not place it: its scheduler is {pod.fact['scheduler']}."
    else:
        return "No decision of ours on it is in this history: it came with its node set, or was placed earlier."
    choice = "the same" if node == pod.node else node
    if is_shadow:
        # Without a verdict, nothing shows that live mode would have bound it at all.
        return f"Another bound it. Shadow mode named {node}, which may not be what we would have done live."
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


def _bound(answer: Answer, context: Context, pod: PodInfo, placement: Json | None, how: Agreement | str) -> None:
    if pod.finished:
        answer.conclude("finished", f"It ran on {pod.node} and has finished ({pod.fact['phase']}).")
    elif pod.terminating:
        answer.conclude("terminating", f"It is terminating on {pod.node}, and counts there until it is gone.")
    else:
        answer.conclude("bound", f"It is bound to {pod.node}.")
    if not pod.finished and pod.node not in context.state.nodes:
        answer.headline += " That node is gone, or was never seen."
    context.concerns.tell(Concern.explain_pod, answer, pod)
    if isinstance(how, Agreement):
        how.tell(answer)
    else:
        answer.headline += f" {how}"
    if placement:
        tell_decision(answer, placement)
    elif not pod.finished:
        with context.state.ledger.trial(without=[pod]):
            _tell_outlook(answer, context, pod)
        if obstacle := live_obstacle(context, pod):
            answer.add("We could not place it now", words.sentence(f"Because {obstacle}"))


def _tell_outlook(answer: Answer, context: Context, pod: PodInfo) -> bool:
    if outlook := weigh(context, pod):
        answer.facts["outlook"] = outlook
        tell_placement(answer, "If we placed it now", outlook)
    return outlook is not None


def _charged(answer: Answer, context: Context, pod: PodInfo, placement: Json | None, bind: Decision | None) -> None:
    scheduling, state = pod.scheduling, context.state
    assert scheduling
    node = answer.facts["node"] = scheduling.target
    if scheduling.stage == "assumed" and scheduling.shadow and (obstacle := live_obstacle(context, pod)):
        answer.conclude("assumed", f"Shadow mode chose {node}, but live we would not bind it yet: {obstacle}.")
    elif scheduling.stage == "assumed" and scheduling.shadow:
        answer.conclude("assumed", f"We would bind it to {node}, but in shadow mode nothing is applied.")
    elif scheduling.stage == "assumed" and bind and not (bind.was_sent or scheduling.accepted):
        answer.conclude(
            "assumed", f"It is assumed on {node} by a replay. The source does not show that a bind was sent."
        )
    elif scheduling.stage == "assumed":
        reply = "The API server accepted the bind" if scheduling.accepted else "The bind has no answer yet"
        again = f"it is sent again {_when(context, BIND, pod)} unless the pod is seen bound"
        answer.conclude("assumed", f"It is assumed on {node}, and counts there. {reply}; {again}.")
    elif scheduling.stage == "nominated":
        _nominated(answer, context, pod, [state.pods[uid] for uid in scheduling.victims if uid in state.pods])
        placement = None
    elif scheduling.stage == "reserved":
        answer.conclude("reserved", f"It has reserved space on {node}.")
    else:
        answer.conclude("queued", f"It is in the queue, with space kept on {node}.")
    context.concerns.tell(Concern.explain_pod, answer, pod)
    if placement:
        tell_decision(answer, placement)


def _nominated(answer: Answer, context: Context, pod: PodInfo, victims: list[PodInfo]) -> None:
    nominations, node = context.concerns.get(Nominations), pod.charged_node
    if lacks_fence := nominations.lacks_fence(pod):
        headline = f"It preempts pods on {node} once that is seen fenced against their scheduler."
    else:
        headline = f"It preempts pods on {node}, and waits for them to leave."
    answer.conclude("nominated", f"{headline} The space is kept.")
    answer.facts["victims"] = [victim.full_name for victim in victims]
    unmoved = "chosen" if lacks_fence else "evicting"
    rows = (
        [Link("pod", each.full_name), str(each.profile.priority), "terminating" if each.terminating else unmoved]
        for each in victims
    )
    notes = [f"Its own priority is {pod.profile.priority}."]
    if (deadline := nominations.next_deadline(pod, [victim.uid for victim in victims])) is not None:
        notes.append(f"The nomination lapses in {words.duration(max(deadline - context.state.now, 0))}.")
    answer.add("Victims", *notes).table(["Pod", "Priority", "State"], rows, len(victims))


def _when(context: Context, timer: Timer, pod: PodInfo) -> str:
    due_at = context.state.timers.due_at(timer, pod.uid)
    return (
        "once we act again"
        if due_at is None or context.state.not_acting_reason()
        else f"in {words.duration(due_at - context.state.now)}"
    )


def _unplaced(answer: Answer, context: Context, pod: PodInfo) -> None:
    if pod.finished or pod.terminating:
        answer.conclude("finished" if pod.finished else "terminating", "It ended before it had a node.")
        return
    stage = pod.scheduling.stage if pod.scheduling else ""
    if gates := pod.fact.get("gates"):
        answer.conclude(
            "gated", f"It is held by the scheduling gate {words.listed(gates)}; whoever set it must remove it."
        )
    elif not stage:
        ours = " or ".join(context.state.policy.placement.scheduler_names)
        answer.conclude("foreign", f"It is not ours to place: its scheduler is {pod.fact['scheduler']}, not {ours}.")
    elif stage == "parked":
        answer.conclude("parked", "It is parked.")
    elif stage == "backoff":
        assert pod.scheduling
        times, when = words.counted(pod.scheduling.rejections, "time"), _when(context, BACKOFF, pod)
        given_up = pod.scheduling.message.removesuffix(" It will be placed again.")
        answer.conclude("backing off", f"{given_up or f'Its bind was rejected {times}.'} It is tried again {when}.")
    elif not_acting_reason := context.state.not_acting_reason():
        answer.conclude("held", f"It waits because we are not acting: {not_acting_reason}.")
    elif stage == "queued" and context.state.is_relisting:
        answer.conclude("held", "It waits because nodes or pods are being listed again; for a minute at most.")
    else:
        answer.conclude("queued", "It is in the queue.")
    context.concerns.tell(Concern.explain_pod, answer, pod)
    kept = context.concerns.ask(Concern.space_kept_for, pod)
    with context.state.ledger.trial(without=[kept] if kept else []):
        if not _tell_outlook(answer, context, pod):
            _fits_nowhere(answer, context, pod)
    if buying := answer.facts.get("buying"):
        answer.headline += f" {buying['summary']}"


def _fits_nowhere(answer: Answer, context: Context, pod: PodInfo) -> None:
    placer = context.state.placer
    message = answer.facts["message"] = placer.diagnose(pod.profile).message
    if answer.state == "queued":
        answer.conclude("pending", f"It is pending. {message}")
    else:
        answer.add("It would not fit anyway", message)
    if isinstance(placer.node_constraints(pod.profile), Refusal):
        return
    # Nothing needs changing for a pod whose node is on its way.
    is_provided_for = answer.facts.get("buying", {}).get("state") == "coming"
    groups = obstacle_groups(context, pod.profile)
    remedies = [] if is_provided_for else Remedies(context.state, pod).find()
    answer.facts |= {"blockers": groups, "remedies": remedies}
    tell_groups(answer, "What blocks it", groups)
    if is_provided_for:
        return
    if groups:
        rows = map(remedy_row, remedies)
        tried = "Each was tried on the model. The smallest comes first." if remedies else "No simple change was found."
        answer.add("What would let it fit", tried).table(["Change", "Then fits"], rows, len(remedies))
    if note := _why_no_preemption(context, pod):
        answer.add("Preemption", note)


def remedy_row(remedy: Json) -> list[str]:
    place = "there" if remedy["change"] == "new node" else Link("node", remedy["node"])
    return [words.sentence(", and ".join(remedy["steps"])), place]


def _why_no_preemption(context: Context, pod: PodInfo) -> str:
    """Only where there are pods of a lower priority."""
    priority = pod.profile.priority
    if min(context.state.ledger.priorities, default=priority) >= priority or not pod.scheduling:
        return ""
    if not context.state.policy.placement.preemption or context.state.cluster.shadow:
        return (
            "Preemption is off in shadow mode." if context.state.cluster.shadow else "The policy turns preemption off."
        )
    if not pod.profile.preempts:
        return "Its preemptionPolicy is Never."
    if hold := context.concerns.ask(Concern.placement_hold, pod):
        return f"It preempts nothing while {hold}."
    if pod.scheduling.stage != "stuck":
        return ""
    nominations, pods = context.concerns.get(Nominations), context.state.pods
    if failed := nominations.failures.hold(pod):
        return str(failed)
    overdue = (pods[uid] for uid in nominations.overdue if uid in pods)
    names = sorted(victim.full_name for victim in overdue if victim.profile.priority < priority)
    ignored = f" It does not count on {words.listed(names)}, which did not leave in time." if names else ""
    preparing = (pods.get(uid) for uid in context.concerns.get(Preparations).rows)
    if names := sorted(each.full_name for each in preparing if each and each.profile.priority < priority):
        ignored += f" Pods that wait for their volumes or devices are not preempted until bound: {words.listed(names)}."
    return f"No node was found where evicting pods below its priority, {priority}, would make it fit.{ignored}"
