"""What a history shows of one node's end: our drain, its removal, and who deleted it."""

from dataclasses import dataclass

from deadreckon.core import words
from deadreckon.core.explain.answer import Answer, Link
from deadreckon.core.explain.decisions import Decision
from deadreckon.core.explain.launch_history import LaunchHistory, PastLaunch
from deadreckon.core.explain.pod_lives import PodLives, to_the_second, took_effect
from deadreckon.core.kernel.state import State
from deadreckon.schemas import names
from deadreckon.schemas.base import Json
from deadreckon.schemas.kinds.node import NodeFact

_EVICTIONS_LISTED = 250


@dataclass
class _Past:
    """Of one Node object. Another may take its name later."""

    fact: Json | None = None
    # The first of each for the drain that was not called off.
    cordon: Decision | None = None
    removal: Decision | None = None
    removals: int = 0
    interrupted_at: int = 0
    gone_at: int = 0
    # Without a `node.deleted`: a list lacked it, or the model was reset.
    missed_by: str = ""


class NodeHistory:
    def __init__(self, name: str) -> None:
        self._name = name
        self._past = _Past()
        self._is_in_list = True

    def note_event(self, time: int, kind: str, data: Json) -> None:
        past = self._past
        if kind in ("node.observed", "node.deleted") and data["name"] == self._name:
            if past.fact and past.fact["uid"] != data["uid"]:
                if kind == "node.deleted" or 0 < data["version"] <= past.fact["version"]:
                    return
                past = self._past = _Past()
            elif past.fact and 0 < data["version"] < past.fact["version"] and kind == "node.observed":
                return
            past.fact, self._is_in_list = data, True
            if kind == "node.observed":
                past.gone_at, past.missed_by = 0, ""
            elif past.missed_by or not past.gone_at:
                past.gone_at, past.missed_by = time, ""
        elif kind == "node.interrupted" and data.get("node") == self._name:
            past.interrupted_at = past.interrupted_at or time
        elif kind == "list.started" and data["kind"] == "Node":
            self._is_in_list = False
        elif kind == "list.ended" and data["kind"] == "Node" and not (self._is_in_list or past.gone_at):
            past.gone_at, past.missed_by = time, "list"
        elif kind == "history.lost" and not past.gone_at:
            past.gone_at, past.missed_by = time, "loss"

    def note_decision(self, decision: Decision) -> None:
        past, command = self._past, decision.command
        if not took_effect(decision):
            return
        if command.type == "node.cordon":
            if not past.cordon or past.cordon.command.data["plan"] != command.data["plan"]:
                past.cordon, past.removal, past.removals = decision, None, 0
        elif command.type == "node.uncordon":
            past.cordon, past.removal, past.removals = None, None, 0
        elif command.type == "node.remove":
            past.removal, past.removals = past.removal or decision, past.removals + 1

    def tell_failed_delete(self, answer: Answer, node: NodeFact, launches: LaunchHistory) -> None:
        """For a node that is still there."""
        past, launch = self._past, launches.get(node["labels"].get(names.LAUNCH, ""), PastLaunch())
        is_removing = answer.facts.get("consolidation", {}).get("stage") == "removing"
        asked_at = past.removal.command.time if past.removal and is_removing else launch.abandoned_at
        if asked_at and launch.delay and launch.delay[0] >= asked_at and not launch.failure:
            time, message = to_the_second(launch.delay[0]), launch.delay[1]
            answer.facts["deleteError"] = {"time": time, "message": message}
            answer.headline += f" Deleting its machine failed at {time}: {message.rstrip('.')}."
        elif is_removing and past.removals > 1:
            answer.headline += (
                f" Its removal was asked for {past.removals:,} times; its RemovalFailed Event, if it has one, says why."
            )

    def tell_end(self, answer: Answer, state: State, launches: LaunchHistory, lives: PodLives) -> None:
        past, fact = self._past, self._past.fact or {}
        launch = launches.get(fact.get("labels", {}).get(names.LAUNCH, ""), PastLaunch())
        evictions = self._evictions(state, lives)
        successors = self._successors(launches)
        interrupted_at = past.interrupted_at or launch.interrupted_at
        by, ending = self._ending(launch)
        sentences = [
            f"At {to_the_second(interrupted_at)} its provider gave notice of taking it away." if interrupted_at else "",
            self._drain(len(evictions)),
            ending,
        ]
        is_recomputed = any(each and each.provenance == "recomputed" for each in (past.cordon, past.removal))
        caveat = "By a replay, since the source does not show our commands: " * is_recomputed
        answer.conclude("gone", f"It is gone. {caveat}{' '.join(filter(None, sentences))}")
        answer.facts["end"] = {
            "by": by,
            "time": to_the_second(past.gone_at) if past.gone_at else None,
            "interruptedAt": to_the_second(interrupted_at) if interrupted_at else None,
            "drain": past.cordon and _time_and_reason(past.cordon),
            "removal": past.removal and _time_and_reason(past.removal),
            "evicted": len(evictions),
            "evictions": evictions[:_EVICTIONS_LISTED],
            "replacedBy": successors,
        }
        if evictions:
            rows = ([Link("pod", each["pod"]), each["time"], each["reason"]] for each in evictions)
            answer.add("Pods that its drain evicted").table(["Pod", "Time", "Reason"], rows, len(evictions))
        if successors:
            rows = (
                [Link("node", each["node"]), words.offer(each), Link("launch", each["launch"])] for each in successors
            )
            answer.add("Replaced by").table(["Node", "Type", "Launch"], rows, len(successors))
        if left := sorted(pod.full_name for pod in state.pods.on(self._name)):
            section = answer.add("Pods that still name it as their node")
            section.table(["Pod"], ([Link("pod", name)] for name in left), len(left))

    def _evictions(self, state: State, lives: PodLives) -> list[Json]:
        cordon = self._past.cordon
        plan = cordon.command.data["plan"] if cordon else None
        # Where the history starts within a drain, there is no cordon to go by.
        plan = plan or (self._past.removal and self._past.removal.command.data["plan"])
        uids = (uid for uid, each in lives.evictions.items() if plan and each.latest.data.get("plan") == plan)
        return [eviction for uid in uids if (eviction := lives.eviction(uid, state)) and eviction["left"]]

    def _successors(self, launches: LaunchHistory) -> list[Json]:
        """A replacement that was given up bought a node too, so only the latest one counts."""
        cordon = self._past.cordon
        bought = {
            name: launch
            for name, launch in launches.items()
            if cordon
            and self._name in launch.plan.get("replaces", ())
            and launch.node
            and not launch.abandoned_because
            and launch.joined_at <= cordon.command.time
        }
        latest = max((launch.ordered_at for launch in bought.values()), default=0)
        return [
            {
                "node": launch.node,
                **{key: launch.order[key] for key in ("launch", "type", "zone", "capacityType", "price")},
            }
            for _, launch in sorted(bought.items())
            if launch.ordered_at == latest
        ]

    def _drain(self, evicted: int) -> str:
        if not (cordon := self._past.cordon):
            return ""
        began = "We began to drain it at {time}: {reason}.".format(**_time_and_reason(cordon))
        return f"{began} We evicted {words.counted(evicted, 'pod')}." if evicted else began

    def _ending(self, launch: PastLaunch) -> tuple[str, str]:
        """Who deleted it, and a sentence."""
        past = self._past
        if not past.gone_at:
            return "unknown", "The history does not show when it went."
        time = to_the_second(past.gone_at)
        if past.missed_by == "loss":
            return "unknown", f"History was lost at {time}, and it has not been seen since."
        when = f"before {time}, when a list no longer had it" if past.missed_by else f"at {time}"
        if (past.fact or {}).get("drained") == "true":
            return "other", f"We left it empty and cordoned, and somebody else deleted it {when}."
        if past.removal or (past.fact or {}).get("drained"):
            return "us", f"We removed it {when}."
        if launch.abandoned_because and launch.abandoned_at <= past.gone_at:
            return "us", f"We gave up its launch ({launch.abandoned_because}), and removed it {when}."
        if past.cordon:
            return "other", f"Before the drain was over, somebody else deleted it {when}."
        return "other", f"Somebody else deleted it {when}; the history has no drain or removal of ours."


def _time_and_reason(decision: Decision) -> Json:
    return {"time": to_the_second(decision.command.time), "reason": decision.command.data["reason"]}
