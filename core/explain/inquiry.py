"""One question, put to a replay: trace the model, show it each entry, then ask for the answer."""

import difflib
from collections.abc import Iterable

from deadreckon.core.concerns.provisioning.hindsight import Hindsight
from deadreckon.core.explain.answer import WORKLOAD_KINDS, Answer, Subject
from deadreckon.core.explain.evidence import Evidence
from deadreckon.core.explain.node import explain_node
from deadreckon.core.explain.owners import workloads_of
from deadreckon.core.explain.placement import weigh
from deadreckon.core.explain.pod import explain_pod, tell_decision
from deadreckon.core.explain.witness import Witness
from deadreckon.core.explain.workload import explain_workload
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.kernel.concern import Concern, Context
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.model import Model
from deadreckon.schemas.base import BadInput, Json, format_time, quoted
from deadreckon.schemas.fleets import limit_passed_by

_SUGGESTED = 5
_COMPARED = 5000


class Unknown(BadInput):
    """The history has nothing of that name."""


class Inquiry:
    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self.evidence = Evidence(subject)
        self.placement: Json | None = None
        self._hindsight = Hindsight(subject, self.evidence)
        self.witness = Witness(subject.full_name, self.evidence)

    def trace(self, model: Model) -> None:
        """From now on, weigh the nodes whenever the model places the subject."""

        def tracer(pod: PodInfo, node: str | None, reason: Reason) -> None:
            if node is None or (pod.fact["namespace"], pod.fact["name"]) != self.subject[1:]:
                return
            earlier = self.placement
            # A pod that takes up its own reservation was really placed when it made it.
            if not (earlier and earlier["uid"] == pod.uid and pod.scheduling and pod.scheduling.target == node):
                weighed = weigh(model.parts.context, pod, node, reason)
                self.placement = weighed and {**weighed, "uid": pod.uid, "shadow": model.shadow}

        self._hindsight.follow(model.parts.context)
        if self.subject.namespace and self.subject.kind not in WORKLOAD_KINDS:
            model.parts.scheduler.tracer = tracer
            self.witness.follow(model)

    def answer(self, model: Model) -> Answer:
        """Raises Unknown. The model decides the same afterwards."""
        subject = self.subject
        answer = Answer()
        answer.facts = {"subject": str(subject), "cluster": model.cluster, "offset": model.offset}
        answer.facts |= {"time": format_time(model.time), "notes": _notes(model)}
        if not self._explain(answer, model.parts.context):
            self._explain_absence(answer, model)
        elif self.evidence.is_disputed and not (subject.kind == "pod" and self._has_bind(answer)):
            answer.headline = f"By a replay that differs from what was sent: {answer.headline}"
        if answer.state in ("preparing", "starting") and not model.state.cluster.live:
            answer.facts["notes"].append(
                "Only this replay gave it a place. Nothing here writes, so its wait cannot end."
            )
        self._hindsight.tell(answer, model.parts.context)
        self.evidence.tell(answer)
        return answer

    def _has_bind(self, answer: Answer) -> bool:
        """Then a pod's headline goes by the record already."""
        return self.evidence.bind_of(answer.facts["uid"]) is not None

    def _explain(self, answer: Answer, context: Context) -> bool:
        state, kind, name = context.state, self.subject.kind, self.subject.full_name
        if kind == "node" and name in state.nodes:
            explain_node(answer, context, name)
            self.evidence.node.tell_failed_delete(answer, state.nodes[name], self.evidence.launches)
        elif kind in WORKLOAD_KINDS:
            explain_workload(answer, context, self.subject, self.evidence)
        elif kind == "pod" and (pod := state.pods.by_name.get(name)):
            self._explain_pod(answer, context, pod)
        elif pod := context.concerns.ask(Concern.explain, answer, self.subject):
            self._explain_pod(of_pod := Answer(facts=answer.facts), context, pod)
            answer.add("Its pod", of_pod.headline)
            answer.sections += of_pod.sections
        return bool(answer.state)

    def _explain_pod(self, answer: Answer, context: Context, pod: PodInfo) -> None:
        placement, bind = self._placement_of(pod.uid, pod.node), self.evidence.bind_of(pod.uid, pod.node)
        explain_pod(answer, context, pod, placement, bind, self.witness.verdict_on(pod.uid))
        self.evidence.lives.tell(answer, context.state, dict(pod.fact))

    def has_placement(self, uid: str) -> bool:
        return self.placement is not None and self.placement["uid"] == uid

    def _placement_of(self, uid: str, node: str) -> Json | None:
        """None also where the record shows that the replay's reasoning was not the reasoning of the day."""
        placement, bind = self.placement, self.evidence.bind_of(uid, node)
        if placement is None or placement["uid"] != uid:
            return None
        is_refuted = bind and bind.is_disputed and (not bind.was_sent or bind.command.data["node"] != placement["node"])
        return None if is_refuted else placement

    def _explain_absence(self, answer: Answer, model: Model) -> None:
        subject, seen = self.subject, self.evidence.last_seen or {}
        is_plain_pod = subject.kind == "room" and subject.full_name in model.state.pods.by_name
        if not self.evidence.known or is_plain_pod or subject.kind in WORKLOAD_KINDS:
            near = near_names(model, subject)
            hint = f"; did you mean {', '.join(near)}?" if near else ""
            when = f"up to {format_time(model.time)}" if model.offset >= 0 else "by then, nor any event"
            raise Unknown("", f"there is no {subject.kind} {quoted(subject.full_name)} {when}{hint}")
        if subject.kind == "node" and not seen:
            answer.conclude("unknown", "Pods name it as their node, but the node itself has not been seen.")
            return
        if subject.kind == "node":
            self.evidence.node.tell_end(answer, model.state, self.evidence.launches, self.evidence.lives)
            return
        if subject.kind == "fleet" and (refusal := _refusal_of_fleet(seen)):
            answer.conclude("Refused", f"Refused, and never accepted: {refusal}")
            return
        if subject.kind == "launch":
            self._hindsight.conclude(answer)
            return
        if subject.kind == "pool" and "message" in seen:
            answer.conclude("refused", f"Refused, and never accepted: {seen['message']}")
            return
        if subject.kind == "request":
            answer.conclude("forgotten", "Its answer is not kept, so the same key would be decided anew.")
            return
        where = f" It was last seen on {seen['node']}." if "node" in seen else ""
        answer.conclude("gone", f"It is gone.{where}")
        if agreement := self.witness.verdict_on(seen.get("uid", "")):
            agreement.tell(answer)
        if placement := self._placement_of(seen.get("uid", ""), seen.get("node", "")):
            tell_decision(answer, placement)
        if subject.kind in ("pod", "room") and seen:
            self.evidence.lives.tell(answer, model.state, seen)


def _refusal_of_fleet(last_event: Json) -> str:
    """The model keeps no row of a fleet that it has never accepted."""
    limit = "template" in last_event and limit_passed_by(last_event["template"])
    return f"template: has {limit}" if limit else str(last_event.get("message", ""))


def _notes(model: Model) -> list[str]:
    notes = ["In shadow mode: no command is applied."] if model.shadow else []
    if not_acting_reason := model.state.not_acting_reason():
        notes.append(f"Not acting: {not_acting_reason}.")
    return notes + model.state.silence_notes()


def subjects_in(model: Model) -> dict[str, Iterable[str]]:
    of_concerns = {kind: known for concern in model.parts.concerns.all for kind, known in concern.subjects().items()}
    workloads: dict[str, set[str]] = {kind: set() for kind in WORKLOAD_KINDS}
    one_for_each_owner = {owner[2]: pod for pod in model.state.pods.values() if (owner := pod.profile.owner)}
    for pod in one_for_each_owner.values():
        for workload in workloads_of(pod.fact):
            workloads[workload.kind].add(workload.full_name)
    return {"node": model.state.nodes, **of_concerns, **workloads, "pod": model.state.pods.by_name}


def search(model: Model, text: str, most: int) -> list[str]:
    """The subjects that contain `text`: those named exactly so, then the shortest."""
    text = text.lower()
    found = (f"{kind}/{name}" for kind, known in subjects_in(model).items() for name in known)
    matching = (subject for subject in found if text in subject.lower())
    return sorted(matching, key=lambda subject: (not subject.lower().endswith(f"/{text}"), len(subject), subject))[
        :most
    ]


def near_names(model: Model, subject: Subject) -> list[str]:
    """The same name elsewhere or as part of another; failing that, a similar one of the same kind."""
    near = search(model, subject.name, _SUGGESTED)
    if not near:
        # Comparing is slow, so among very many only those that start most alike take part.
        known = sorted(subjects_in(model)[subject.kind], key=lambda name: (_unlike(name, subject.full_name), name))
        short = {name.rpartition("/")[2]: name for name in reversed(known[:_COMPARED])}
        similar = difflib.get_close_matches(subject.name, short, _SUGGESTED, cutoff=0.5)
        near = [f"{subject.kind}/{short[name]}" for name in similar]
    return [name if name.isprintable() else quoted(name) for name in near]


def _unlike(name: str, other: str) -> int:
    """Lower for a longer common prefix."""
    return -next((at for at, (a, b) in enumerate(zip(name, other, strict=False)) if a != b), len(other))
