"""Which node is coming for a pod or why none is, and how each pool and launch stands."""

from dataclasses import dataclass

from deadreckon.core import words
from deadreckon.core.buying.market import Market
from deadreckon.core.buying.refusals import refusal_of
from deadreckon.core.buying.standing import launch_standing, offer_json, pool_standings
from deadreckon.core.concerns.provisioning.batches import Batches
from deadreckon.core.concerns.provisioning.demand import Demand
from deadreckon.core.concerns.provisioning.launched_nodes import unready_because
from deadreckon.core.explain.answer import Answer, Link, Section
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.inventory.profile import Profile
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.kernel.state import State
from deadreckon.schemas import names
from deadreckon.schemas.base import Json
from deadreckon.schemas.pools.declaration import in_millionths

_MOST_SHAPES = 100
_NEXT_PLAN = Reason("AwaitingPlan", "one can be, and it waits for the next plan")
_NO_BUYER = Reason("OtherScheduler", "no pool has {scheduler} in its buysFor")
_OUTCOMES = {"soldOut": "sold out", "unneeded": "not needed", "found": "found at the provider"}
_STAGES = {
    "drafted": "It is part of a plan that is still being made",
    "proposed": "It would have been bought, but this is a dry run",
    "requested": "It is ordered, and the provider has not answered",
    "delayed": "It is ordered, and whether it has a machine is not known",
    "created": "The provider has created its machine, and its Node has not registered",
    "found": "Its provider lists its machine, which has no Node and no order that we know of. It may have leaked",
    "registered": "Its Node {node} has registered, but {cause}",
    "ready": "Its Node {node} is ready",
    "abandoning": "It is given up ({cause}), and the provider has yet to say that its machine is gone",
}


def purpose_of(launch: Json) -> str:
    """Of a launch's standing: what follows "ordered"."""
    if launch["purpose"] == "replacement":
        return f"to replace {words.listed(launch['replaces'])}"
    if launch["purpose"] == "found":
        return "earlier: its machine was found at the provider"
    if launch["purpose"] == "headroom":
        return "for the pool's headroom"
    return (
        f"for {words.listed(launch['pods'], launch['podCount'])}" if launch["pods"] else "for pods that no longer wait"
    )


def stage_of(launch: Json) -> str:
    """Of a launch's standing. Nothing was requested for a machine that was found."""
    return "found" if (launch["purpose"], launch["stage"]) == ("found", "requested") else str(launch["stage"])


def runner_up_note(launch: Json) -> str:
    if not (second := launch["runnerUp"]):
        return ""
    of_pool = f" of pool {second['pool']}" if second["pool"] != launch["pool"] else ""
    return f"Second came {words.offer(second)}{of_pool}."


def tell_launch(section: Section, launch: Json) -> None:
    row = [
        Link("launch", launch["launch"]),
        Link("pool", launch["pool"]),
        words.offer(launch),
        _second(launch["since"]),
    ]
    section.table(["Launch", "Pool", "Node", "Since"], [row], 1)


def _second(time: str) -> str:
    return f"{time[:19]}Z"


@dataclass
class BuyingExplainer:
    state: State
    market: Market
    batches: Batches
    demand: Demand

    def pod(self, answer: Answer, pod: PodInfo) -> None:
        if not (self.market.pools.rows and pod.awaits_node) or pod.charged_node:
            return
        if launch := self.market.reservations.launch_of(pod.uid):
            self._pod_with_launch(answer, self._standing(launch))
            if self.state.cluster.shadow and (reason := self._no_buyer(pod)):
                answer.facts["buying"]["summary"] += f" Live, nothing would be bought for it: {reason}."
        elif not self.demand.is_waiting(pod):
            if "unschedulable" in pod.fact and (reason := self._no_buyer(pod)):
                answer.facts["buying"] = _buying("impossible", f"No node is bought for it: {reason}.", reason)
        elif reason := self.market.planner.why_not(pod):
            answer.facts["buying"] = _buying("impossible", f"No node can be bought for it: {reason}.", reason)
        else:
            reason = self.batches.status(pod) or _NEXT_PLAN
            answer.facts["buying"] = _buying("planning", f"No node is bought for it yet: {reason}.", reason)

    def _no_buyer(self, pod: PodInfo) -> Reason | None:
        scheduler = pod.fact["scheduler"]
        is_served = scheduler in (*self.state.policy.placement.scheduler_names, *self.demand.other_schedulers())
        return None if is_served or pod.resident else _NO_BUYER.about(scheduler=scheduler)

    def _pod_with_launch(self, answer: Answer, launch: Json) -> None:
        stage, what = launch["stage"], words.offer(launch)
        if stage == "proposed":
            cause = "shadow mode" if self.state.cluster.shadow else "a dry run"
            state, title, summary = "proposed", "The node that it would get", f"But for {cause}, we would buy {what}."
        elif stage == "drafted":
            state, title, summary = "planning", "The node that is planned", f"A node is planned for it: {what}."
        else:
            state, title, summary = "coming", "The node that is coming", f"A node is coming for it: {what}."
        answer.facts["buying"] = {"state": state, "summary": summary, "launch": launch}
        shared = f"It is for {words.counted(launch['podCount'] - 1, 'other pod')} too." * (launch["podCount"] > 1)
        progress = "" if stage == "proposed" else self._progress(launch)
        tell_launch(answer.add(title, progress, shared, runner_up_note(launch)), launch)

    def _standing(self, launch: str) -> Json:
        return launch_standing(self.state, launch, self.market.purchases.rows[launch])

    def _progress(self, launch: Json) -> str:
        purchase = self.market.purchases.rows[launch["launch"]]
        stage: str = "created" if purchase.stage == "requested" and purchase.created_time else purchase.stage
        cause = purchase.abandon_message
        if stage == "registered":
            node = self.state.nodes.get(purchase.node)
            cause = (
                (unready_because(self.state, purchase, node) or "is not yet counted as ready") if node else "has gone"
            )
        deadline = f" It is given up unless it is ready by {_second(launch['deadline'])}." if launch["deadline"] else ""
        stage = "found" if stage == "created" and purchase.purpose == "found" else stage
        stage = "delayed" if stage == "requested" and purchase.provider_error else stage
        error = f" The provider's last error: {purchase.provider_error.rstrip('.')}." if purchase.provider_error else ""
        return f"{_STAGES[stage].format(node=purchase.node, cause=cause)}.{error}{deadline}"

    def unbuyable(self, is_thorough: bool = True) -> dict[Reason, list[PodInfo]]:
        """The pods that fit nowhere and have no node coming, by why none can be bought.

        Unless it is thorough, it leaves out rules about other pods, which take a small plan for each shape.
        """
        planner, shapes = self.market.planner, dict[Profile, list[PodInfo]]()
        for pod in filter(self.demand.is_waiting, self.state.pods.off_node.values()):
            shapes.setdefault(pod.profile, []).append(pod)
        found: dict[Reason, list[PodInfo]] = {}
        choices = planner.choices() if shapes and not is_thorough else None
        for pods in sorted(shapes.values(), key=lambda pods: (-len(pods), pods[0].full_name))[:_MOST_SHAPES]:
            pod = pods[0]
            reason = (planner.hold_reason(pod) or refusal_of(choices, pod.profile)) if choices else planner.why_not(pod)
            if reason:
                found.setdefault(reason, []).extend(pods)
        return found

    def node(self, answer: Answer, name: str) -> None:
        node = self.state.nodes[name]
        if not (pool := node["labels"].get(names.POOL)):
            return
        launch, offer = node["labels"].get(names.LAUNCH), self.market.supply.offer_of(node)
        answer.facts["buying"] = {"pool": pool, "launch": launch, "offer": offer and offer_json(offer)}
        if offer:
            what = words.offer(offer_json(offer))
        else:
            what = "no price: " + ("its type is not in the pool" if pool in self.market.pools.rows else "no such pool")
        progress = self._progress(self._standing(launch)) if launch and launch in self.market.purchases.rows else ""
        row = [Link("pool", pool), what, Link("launch", launch) if launch else ""]
        answer.add("Pool", progress).table(["Pool", "Node", "Launch"], [row], 1)

    def launch(self, answer: Answer, name: str) -> None:
        launch = answer.facts["launch"] = self._standing(name)
        answer.conclude(launch["stage"], self._progress(launch))
        tell_launch(answer.add("What it buys", f"It was ordered {purpose_of(launch)}.", runner_up_note(launch)), launch)
        if launch["pods"]:
            rows = ([Link("pod", pod)] for pod in launch["pods"])
            answer.add("Space is kept for").table([""], rows, launch["podCount"])

    def pool(self, answer: Answer, name: str) -> None:
        pool = answer.facts["pool"] = pool_standings(self.state, self.market)[name]
        ordered = pool["launching"] - pool["found"]
        coming = f", and {ordered:,} on the way" if ordered else ""
        price = words.price(in_millionths(pool["price"]))
        headline = f"It has {words.counted(pool['nodes'], 'node')}{coming}, at {price} an hour."
        state = (
            "deleted" if pool["deleted"] else "closed" if pool["closed"] else "dry run" if pool["dryRun"] else "open"
        )
        notes = "; ".join(pool["notes"])
        answer.conclude(state, f"{headline} Note: {notes}." if notes else headline)
        if not pool["closed"] and self.market.supply.setbacks.trial_cause(name):
            answer.headline += " Its back-off has ended: it buys again, a few nodes at a time until one joins."
            if "uid" in self.market.pools.rows[name].declared:
                answer.headline += " Until then its NodePool's state stays BackingOff."
        if types := pool["types"]:
            rows = ([f"{each['nodes']:,}", words.offer(each)] for each in types)
            answer.add("Nodes").table(["Count", "Each"], rows, len(types))
        self._tell_launches(answer, name)
        if limits := pool["limits"]:
            rows = ([each["text"], f"{each['share']:.0%}"] for each in limits)
            answer.add("Limits", "Launches count from their order on.").table(["Limit", "Used"], rows, len(limits))
        if left_alone := pool["leftAlone"]:
            rows = ([words.offer(each), each["message"]] for each in left_alone)
            answer.add("Left alone").table(["Type", "Because"], rows, len(left_alone))
        _tell_outcomes(answer, pool)
        self._tell_headroom(answer, name)
        self._tell_unbuyable(answer)

    def _tell_launches(self, answer: Answer, pool: str) -> None:
        ours = [launch for launch, purchase in sorted(self.market.purchases.rows.items()) if purchase.pool == pool]
        launches = answer.facts["launches"] = list(map(self._standing, ours))
        rows = (
            [
                Link("launch", each["launch"]),
                stage_of(each),
                words.offer(each),
                _second(each["since"]),
                purpose_of(each),
            ]
            for each in launches
        )
        if launches:
            answer.add("Launches").table(["Launch", "Stage", "Node", "Since", "Ordered"], rows, len(launches))

    def _tell_headroom(self, answer: Answer, pool: str) -> None:
        if headroom := self.market.pools.rows[pool].declared.get("headroom"):
            lacking = self.market.headroom.lacking(pool)
            answer.facts["headroom"] = {**headroom, "lacking": lacking}
            each = ", ".join(f"{resource} {amount}" for resource, amount in headroom["requests"].items())
            has = f"{lacking:,} of those fit neither its nodes nor its launches" if lacking else "It has that"
            answer.add("Headroom", f"It keeps space for {words.counted(headroom['count'], 'pod')} of {each}. {has}.")

    def _tell_unbuyable(self, answer: Answer) -> None:
        groups = answer.facts["unbuyable"] = [
            {"code": reason.code, "message": str(reason), "count": len(pods), "pod": min(pod.full_name for pod in pods)}
            for reason, pods in self.unbuyable().items()
        ]
        if groups:
            rows = ([f"{each['count']:,}", Link("pod", each["pod"]), each["message"]] for each in groups)
            answer.add("Pods that no pool can buy for").table(["Count", "Such as", "Because"], rows, len(groups))


def _tell_outcomes(answer: Answer, pool: Json) -> None:
    ended = ", ".join(f"{count:,} {_OUTCOMES.get(key, key)}" for key, count in pool["outcomes"].items() if count)
    if not ended:
        return
    paused = f"It buys nothing until {_second(pool['pausedUntil'])}." if pool["pausedUntil"] else ""
    section = answer.add("Past launches", f"{ended}.", paused)
    if last := pool["lastFailure"]:
        cause = ": ".join(filter(None, (last["code"], last["message"])))
        row = [Link("launch", last["launch"]), words.offer(last), _second(last["time"]), cause]
        section.table(["Last failure", "Node", "Time", "Cause"], [row], 1)


def _buying(state: str, summary: str, reason: Reason) -> Json:
    return {"state": state, "summary": summary, "reason": reason.to_json()}
