"""What only the history can say of a launch: what it was for, and how it ended. The model has dropped its row."""

import weakref

from deadreckon.core import words
from deadreckon.core.buying.market import Market
from deadreckon.core.buying.standing import launch_standing
from deadreckon.core.concerns.provisioning.explanation import purpose_of, runner_up_note, tell_launch
from deadreckon.core.explain.answer import Answer, Subject
from deadreckon.core.explain.evidence import Evidence
from deadreckon.core.explain.launch_history import PastLaunch
from deadreckon.core.kernel.concern import Context
from deadreckon.core.kernel.state import State
from deadreckon.schemas import names
from deadreckon.schemas.base import Json, format_time
from deadreckon.schemas.stored.entry import Entry


class Hindsight:
    def __init__(self, subject: Subject, evidence: Evidence) -> None:
        self._subject, self._evidence = subject, evidence

    def follow(self, context: Context) -> None:
        """Look at this model's launches after each entry that the evidence notes."""
        # The page lets go of a traced model before it asks for the answer.
        traced = weakref.ref(context.state), weakref.ref(context.concerns.get(Market))

        def look(entry: Entry) -> None:
            state, market = traced[0](), traced[1]()
            if state and market and state.cluster.offset == entry.offset:
                self._look(state, market)

        self._evidence.on_noted = look
        self._look(context.state, context.concerns.get(Market))

    def _look(self, state: State, market: Market) -> None:
        if not market.purchases.rows:
            return
        launches = self._evidence.launches
        for launch in launches.just_ordered():
            if purchase := market.purchases.rows.get(launch):
                launches[launch].plan = launch_standing(state, launch, purchase)
        pod = state.pods.by_name.get(self._subject.full_name) if self._subject.namespace else None
        if pod and not pod.node and (its_launch := market.reservations.launch_of(pod.uid)):
            self._evidence.own_launches[its_launch] = None

    def tell(self, answer: Answer, context: Context) -> None:
        """Adds to what the model has said."""
        if self._subject.kind == "node" and "buying" in answer.facts:
            if launch := self._past(answer.facts["buying"]["launch"]):
                answer.facts["buying"]["bought"] = launch
                section = next(each for each in answer.sections if each.title == "Pool")
                section.notes += filter(None, [_bought(launch), runner_up_note(launch)])
        elif self._subject.namespace:
            self._tell_of_pod(answer, context.state)

    def _tell_of_pod(self, answer: Answer, state: State) -> None:
        node = state.nodes.get(answer.facts.get("node") or "")
        its_launch = node["labels"].get(names.LAUNCH) if node else None
        if its_launch in self._evidence.own_launches and (launch := self._past(its_launch)):
            summary = f"That node was bought for it: {words.offer(launch)}."
            answer.facts["buying"] = {"state": "bought", "summary": summary, "launch": launch}
            answer.headline += f" {summary}" * (self._subject.kind == "pod")
            tell_launch(answer.add("The node that was bought for it", runner_up_note(launch)), launch)

    def conclude(self, answer: Answer) -> None:
        """For a launch that has no row."""
        name = self._subject.name
        past = self._evidence.launches.get(name, PastLaunch())
        if past.failure:
            cause = ": ".join(filter(None, (past.failure["code"], past.failure.get("message"))))
            if past.abandoned_because:
                answer.conclude("abandoned", f"It was given up, and has no machine: {past.abandoned_because}.")
            else:
                answer.conclude("failed", f"It failed, and has no machine: {cause}.")
            answer.facts["failure"] = past.failure
        elif past.node:
            took = f", {words.duration(past.joined_at - past.ordered_at)} after it was ordered" if past.order else ""
            since = " That node has gone since." if past.is_node_gone else ""
            answer.conclude("gone" if past.is_node_gone else "joined", f"It joined as {past.node}{took}.{since}")
            answer.facts["node"] = past.node
        elif past.is_proposal:
            answer.conclude("withdrawn", "It was proposed in a dry run, and no longer is. Nothing was bought.")
        else:
            answer.conclude("unknown", "The history names it, but the model has no such launch.")
        if launch := self._past(name):
            answer.facts["launch"] = launch
            tell_launch(answer.add("What it was to buy", _bought(launch), runner_up_note(launch)), launch)

    def _past(self, launch: str | None) -> Json | None:
        """As it was ordered. Where the replay was not followed that far back, only its command tells."""
        past = self._evidence.launches.get(launch or "")
        if past is None or not past.order:
            return None
        ordered = {
            key: past.order[key] for key in ("launch", "pool", "type", "zone", "capacityType", "price", "reason")
        }
        planned = {
            key: value for key, value in past.plan.items() if key not in ("stage", "deadline", "node", "machine")
        }
        return {"runnerUp": None, **planned, **ordered, "since": format_time(past.ordered_at)}


def _bought(launch: Json) -> str:
    return f"It was ordered {purpose_of(launch)}." if "purpose" in launch else f"It was ordered: {launch['reason']}."
