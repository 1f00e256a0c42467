"""What a history shows of some pods: how long each waited for a node, and whether we evicted it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from deadreckon.core import words
from deadreckon.core.explain.answer import Answer
from deadreckon.core.explain.decisions import Decision
from deadreckon.core.inventory.pods import FINISHED, PodInfo
from deadreckon.core.kernel.state import State
from deadreckon.schemas.base import SECOND, Json, format_time, parse_time
from deadreckon.schemas.commands import Command

MOST_LIVES = 200_000
# A pod that leaves later than this after its last command has expired left for some other reason.
SEEN_LEAVING_WITHIN = 120 * SECOND
_WAITS = {
    "waiting": "It has waited {length} for a node so far, since {since}.",
    "bound": "It waited {length} for a node, from {since} until it was seen bound.",
    "ended": "It waited {length} from {since}, and ended without a node.",
    "started": "It waited at most {length} for a node: it was created at {since}, and started that much later.",
}


def wait_began(created: int | None, first_seen: int) -> int:
    """A creationTimestamp is cut to the second, which is longer than most waits. A prompt first sight is finer."""
    if created is None:
        return first_seen
    if created % SECOND:
        return min(created, first_seen)
    return min(first_seen, created + SECOND) if first_seen < created + 2 * SECOND else created


def wait_ended(started: int | None, seen_bound: int) -> int:
    """After an outage the bind is seen late, and it was no later than the kubelet's start."""
    return seen_bound if started is None else min(seen_bound, started + SECOND)


def length_of_wait(microseconds: int) -> str:
    return f"{microseconds // 1000} ms" if 1000 <= microseconds < SECOND else words.duration(microseconds)


def eviction_cause(command: Json) -> str:
    """Of the data of a `pod.evict`."""
    return "preemption" if command.get("preemptor") else "drain" if command.get("plan") else "gang"


def eviction_lapses(command: Command) -> int:
    """A pod that is first seen leaving after this time did not leave because of the command."""
    return parse_time(command.data["expires"]) + SEEN_LEAVING_WITHIN


def took_effect(decision: Decision) -> bool:
    """As far as we can tell. A recomputed command may have been sent."""
    return not decision.command.shadow and decision.provenance != "never-sent"


def to_the_second(time: int) -> str:
    return format_time(time - time % SECOND)


@dataclass(slots=True)
class PodLife:
    full_name: str
    # When its wait began. None if it was never known to be without a node.
    since: int | None = None
    bound_at: int | None = None
    # When it was first seen terminating, finished or deleted.
    ended_at: int | None = None

    @property
    def waited(self) -> int | None:
        return None if self.since is None or self.bound_at is None else max(self.bound_at - self.since, 0)


class Eviction(NamedTuple):
    """The first and the latest command of the last attempt."""

    first: Decision
    latest: Command


class PodLives(dict[str, PodLife]):
    """By UID, oldest first. Past `MOST_LIVES`, the older half is dropped."""

    def __init__(self) -> None:
        super().__init__()
        self.is_cut = False
        # By UID. A pod that came with a snapshot is told to go before any event shows whose it is.
        self.evictions: dict[str, Eviction] = {}
        # When we first sent a bind for such a pod.
        self._binding: dict[str, int] = {}

    def note_pod(self, time: int, kind: str, fact: Json) -> None:
        uid = fact["uid"]
        if (life := self.get(uid)) is None:
            life = self[uid] = PodLife(f"{fact['namespace']}/{fact['name']}")
            if "node" not in fact or uid in self._binding:
                life.since = wait_began(fact.get("created"), self._binding.pop(uid, time))
            self._trim(self)
        if "node" in fact and life.bound_at is None:
            life.bound_at = wait_ended(fact.get("startedAt"), time)
        has_ended = kind == "pod.deleted" or "terminating" in fact or fact["phase"] in FINISHED
        if has_ended and life.ended_at is None:
            life.ended_at = time

    def note_accepted_bind(self, time: int, uid: str) -> None:
        if (life := self.get(uid)) and life.bound_at is None:
            life.bound_at = time

    def note_decision(self, decision: Decision) -> None:
        command = decision.command
        if command.type == "pod.bind" and command.data["uid"] not in self:
            self._binding.setdefault(command.data["uid"], command.time)
            self._trim(self._binding)
        elif command.type == "pod.evict" and took_effect(decision):
            before = self.evictions.get(command.data["uid"])
            is_repeat = before and all(
                before.latest.data.get(key) == command.data.get(key) for key in ("plan", "reason")
            )
            self.evictions[command.data["uid"]] = Eviction(before.first if before and is_repeat else decision, command)
            self._trim(self.evictions)

    def _trim(self, kept: dict[str, Any]) -> None:
        if len(kept) > MOST_LIVES:
            self.is_cut = True
            for uid in list(kept)[: MOST_LIVES // 2]:
                del kept[uid]

    def eviction(self, uid: str, state: State) -> Json | None:
        """`left` is false while the pod still runs, as when a budget refuses. None if it outlived the attempt."""
        if uid not in self.evictions:
            return None
        (decision, latest), life = self.evictions[uid], self.get(uid)
        stayed_until = life.ended_at if life and life.ended_at else state.cluster.time if uid in state.pods else 0
        if stayed_until > eviction_lapses(latest):
            return None
        data, pod = decision.command.data, state.pods.get(uid)
        return {
            "pod": f"{data['namespace']}/{data['name']}",
            "node": data["node"],
            "time": to_the_second(decision.command.time),
            "cause": eviction_cause(data),
            "reason": data["reason"],
            "left": pod is None or pod.terminating or pod.finished,
            "provenance": decision.provenance,
        }

    def tell(self, answer: Answer, state: State, fact: Json) -> None:
        """Of one pod, which may be gone."""
        uid = fact["uid"]
        if eviction := self.eviction(uid, state):
            answer.facts["eviction"] = eviction
            verb = "We evicted it" if eviction["left"] else "We asked for its eviction"
            verb = "A replay evicts it" if eviction["provenance"] == "recomputed" else verb
            answer.headline += f" {verb} at {eviction['time']}: {eviction['reason']}."
        if wait := self._wait(state, fact):
            since, until, outcome = wait
            length = max(until - since, 0)
            answer.facts["wait"] = {"since": format_time(since), "seconds": length / SECOND, "outcome": outcome}
            text = _WAITS[outcome].format(length=length_of_wait(length), since=to_the_second(since))
            answer.add("Waiting time", text)

    def _wait(self, state: State, fact: Json) -> tuple[int, int, str] | None:
        pod, life = state.pods.get(fact["uid"]), self.get(fact["uid"]) or PodLife("")
        if pod and pod.awaits_node and life.bound_at is None:
            since = self.waiting_since(pod)
            return None if since is None else (since, state.cluster.time, "waiting")
        if life.since is not None and life.bound_at is not None:
            return life.since, life.bound_at, "bound"
        if life.since is not None and life.ended_at is not None:
            return life.since, life.ended_at, "ended"
        if "created" in fact and "startedAt" in fact:
            return fact["created"], fact["startedAt"], "started"
        return None

    def waiting_since(self, pod: PodInfo) -> int | None:
        life = self.get(pod.uid)
        if life and life.since is not None:
            return life.since
        return pod.scheduling.since if pod.scheduling else pod.fact.get("created")
