"""Folds observations into the model, whatever their order and however often they come, and tells the concerns."""

from itertools import groupby
from operator import attrgetter
from typing import cast

import orjson

from deadreckon.core.inventory.charges import tag_for
from deadreckon.core.inventory.lists import NEEDED, untagged
from deadreckon.core.inventory.pods import FINISHED, PodInfo
from deadreckon.core.kernel.concern import Context, Listener
from deadreckon.core.kernel.state import State
from deadreckon.core.kernel.timers import PLACEMENT
from deadreckon.schemas.base import SECOND, Json
from deadreckon.schemas.kinds.metadata import DERIVED_UID
from deadreckon.schemas.kinds.node import NodeFact
from deadreckon.schemas.kinds.oversized import is_ordinary_pod, oversized
from deadreckon.schemas.kinds.pod import PodFact
from deadreckon.schemas.stored.rows import ObjectRow

# Placement waits this long for a later list to end. Its watcher may have died while another carries on.
_RELIST_PATIENCE = 60 * SECOND
_OVER_LIMIT = "OverLimit"


def load_ledger(state: State) -> None:
    """After a restore."""
    for row in state.objects["Node"].values():
        state.ledger.put_node(cast(NodeFact, row.fact))
    for name, row in state.objects["Namespace"].items():
        state.ledger.census.set_namespace(name, row.fact["labels"])
    for node, pods in groupby(state.pods.values(), attrgetter("charged_node")):
        if node:
            state.ledger.charge_all(pods, node)


class Modeler:
    def __init__(self, context: Context) -> None:
        self._state, self._assumptions, self._concerns = context

    def pod_observed(self, data: Json) -> None:
        state, fact = self._state, cast(PodFact, untagged(data) if "list" in data else data)
        pods = state.pods
        pod = pods.get(fact["uid"])
        seen = state.lists.mark("Pod", data.get("list"))
        if pod is None:
            if self._is_new(fact, listing=bool(seen)):
                fact = self._pod_within_limits(fact, None)
                pod = PodInfo(fact, pods.profiles.of(fact))
                pod.seen = seen
                pods.add(pod, state.now)
                self._pod_changed(pod, None, True)
            return
        if seen > pod.seen:
            pod.seen = seen
            pods.touch(pod)
        before = pod.fact
        # A pod never leaves its node and never changes its name, so a report that says so is old or wrong.
        renamed = fact["name"] != before["name"] or fact["namespace"] != before["namespace"]
        if 0 < fact["version"] < before["version"] or (pod.node and "node" not in fact) or renamed:
            return
        if "node" in fact and not pod.node:
            self._concerns.tell(Listener.pod_landing, pod, fact["node"])
        fact = self._pod_within_limits(fact, before)
        profile = pods.profiles.of(fact, pod.profile)
        if profile is pod.profile and pod.home == fact.get("node") != "" and fact["phase"] not in FINISHED:
            self._status_changed(pod, fact)
            return
        reshaped = profile is not pod.profile and state.queue.line_of(profile) != state.queue.line_of(pod.profile)
        if reshaped and pod.scheduling and pod.scheduling.stage == "stuck":
            # Out of its line while the profile that names the line is still the old one.
            self._assumptions.move(pod, "gated")
        old_home, was_plain = pod.home, pod.is_plain
        pods.replace_fact(pod, fact, profile, state.now)
        if reshaped and pod.scheduling and pod.scheduling.stage in ("queued", "nominated"):
            self._assumptions.requeue(pod)
        if (old_home or pod.home) and _is_consequential(fact, before):
            state.revise()
        self._pod_changed(pod, before, was_plain)
        if old_home and old_home != pod.home:
            self._forget_if_unknown(old_home)

    def _status_changed(self, pod: PodInfo, fact: PodFact) -> None:
        """The commonest event. The pod stays on its node as it was charged, and has no stage to review."""
        before, was_plain = pod.fact, pod.is_plain
        pod.update(fact, pod.profile)
        self._state.pods.by_node.touch(pod.home)
        if _is_consequential(fact, before):
            self._state.revise()
        self._concerns.tell_pod_changed(pod, before, was_plain)

    def _pod_within_limits(self, fact: PodFact, before: PodFact | None) -> PodFact:
        if not self._state.logic.bounds_work or is_ordinary_pod(fact):
            return fact
        if not (refused := oversized("Pod", cast(Json, fact))):
            return fact
        if before is None or before["shape"].get("unreadable") != refused.stand_in["shape"]["unreadable"]:
            self._state.warn("Pod", fact, _OVER_LIMIT, refused.message)
        return cast(PodFact, refused.stand_in)

    def refuse_oversized(self) -> None:
        """Of what came before there were limits."""
        state = self._state
        for kind, table in state.objects.items():
            for key in sorted(key for key, row in table.items() if oversized(kind, row.fact)):
                self.object_observed(kind, table[key].fact)
        for uid in sorted(uid for uid, pod in state.pods.items() if oversized("Pod", cast(Json, pod.fact))):
            self.pod_observed(cast(Json, state.pods[uid].fact))

    def _is_new(self, fact: PodFact, listing: bool) -> bool:
        state, version = self._state, fact["version"]
        if fact["uid"] in state.tombstones:
            return False
        # Older than a deletion that we no longer remember: had it lived, a list or the watch would have shown it.
        if 0 < version <= state.cluster.forgotten_version and not listing and state.lists.complete("Pod"):
            return False
        namesake = state.pods.by_name.get(f"{fact['namespace']}/{fact['name']}")
        if namesake:
            if 0 < version <= namesake.fact["version"]:
                self._add_tombstone(fact["uid"], version)
                return False
            self._end(namesake)
        return True

    def _pod_changed(self, pod: PodInfo, before: PodFact | None, was_plain: bool) -> None:
        if pod.node and (before is None or before.get("node") != pod.node):
            self._state.cluster.arrivals += 1
            pod.arrival = self._state.cluster.arrivals
        self._assumptions.review(pod)
        self._concerns.tell_pod_changed(pod, before, was_plain)
        if before and "node" not in before and pod.node and (pod.finished or pod.terminating):
            self._concerns.tell(Listener.pod_came_and_went, pod, pod.node)

    def pod_deleted(self, data: Json) -> None:
        pods = self._state.pods
        derived = data["uid"].startswith(DERIVED_UID)
        pod = pods.by_name.get(f"{data['namespace']}/{data['name']}") if derived else pods.get(data["uid"])
        if pod:
            self._end(pod, data["version"], last_node=data.get("node", "") if data["version"] else None)
        elif data["uid"] not in self._state.tombstones:
            self._add_tombstone(data["uid"], data["version"])

    def binding_rejected(self, data: Json) -> None:
        if not data.get("gone"):
            self._assumptions.binding_rejected(data)
        elif pod := self._state.pods.get(data["uid"]):
            self._end(pod)

    def _end(self, pod: PodInfo, version: int = 0, last_node: str | None = None) -> None:
        """`last_node` is where it was when deleted, if we were told."""
        state = self._state
        if last_node is None:
            last_node = pod.scheduling.target if pod.scheduling and pod.scheduling.stage == "assumed" else ""
        self._assumptions.forget(pod)
        state.pods.remove(pod, state.now)
        state.charge(pod, pod.profile, "")
        self._add_tombstone(pod.uid, max(version, pod.fact["version"]))
        self._concerns.tell_pod_ended(pod)
        if last_node and not pod.node:
            self._concerns.tell(Listener.pod_came_and_went, pod, last_node)
        self._forget_if_unknown(pod.home)

    def _add_tombstone(self, uid: str, version: int) -> None:
        # A manifest without a UID may be applied again.
        if not uid.startswith(DERIVED_UID):
            self._state.add_tombstone(uid, version)

    def _forget_if_unknown(self, node: str) -> None:
        if node and node not in self._state.nodes:
            self._state.pods.forget_if_empty(node)

    def object_observed(self, kind: str, data: Json) -> None:
        state, fact = self._state, untagged(data)
        table, key = state.objects[kind], _key(fact)
        row = table.get(key)
        tombstone = f"{kind}/{fact['uid']}"
        if tombstone in state.tombstones and fact["version"] <= -state.tombstones[tombstone]:
            return
        seen = max(state.lists.mark(kind, data.get("list")), row.seen if row else 0)
        if "api" in fact:
            seen = max(seen, state.lists.mark(f"{kind}.{fact['api']}", data.get("list")))
        if row and 0 < fact["version"] < row.fact["version"]:
            if row.fact["uid"] == fact["uid"]:
                table.put(key, ObjectRow(row.fact, seen))
            return
        if refused := state.logic.bounds_work and oversized(kind, fact):
            fact = refused.stand_in
        table.put(key, ObjectRow(fact, seen))
        if row is None or _substance(row.fact) != _substance(fact):
            if refused:
                state.warn(kind, fact, _OVER_LIMIT, refused.message)
            self._object_changed(kind, key, row.fact if row else None, fact)
            return
        if fact.get("imageSizes") != row.fact.get("imageSizes"):
            state.ledger.grid.put_images(cast(NodeFact, fact))
        if fact["version"] != row.fact["version"]:
            self._concerns.tell(Listener.object_rewritten, kind, key)

    def object_deleted(self, kind: str, fact: Json) -> None:
        table, key = self._state.objects[kind], _key(fact)
        row = table.get(key)
        is_known = row is not None and (fact["uid"] == row.fact["uid"] or fact["uid"].startswith(DERIVED_UID))
        if not fact["uid"].startswith(DERIVED_UID):
            version = max(fact["version"], row.fact["version"] if row and is_known else 0)
            self._state.add_tombstone(f"{kind}/{fact['uid']}", -version)
        if row and is_known:
            table.drop(key)
            self._object_changed(kind, key, row.fact, None)

    def _object_changed(self, kind: str, key: str, before: Json | None, fact: Json | None) -> None:
        state = self._state
        state.revise()
        if kind == "Node":
            self._node_changed(key, cast(NodeFact | None, before), cast(NodeFact | None, fact))
            return
        if kind == "Namespace":
            state.ledger.census.set_namespace(key, fact["labels"] if fact else None)
            state.queue.wake_all()
        state.ledger.object_changed(kind, key, before)
        state.queue.wake_tagged([*state.placer.rules.tags_woken_by(kind), tag_for(kind), tag_for(kind, key)])
        self._concerns.tell(Listener.object_changed, kind, key, before)

    def _node_changed(self, name: str, before: NodeFact | None, fact: NodeFact | None) -> None:
        state = self._state
        if fact is None:
            state.ledger.remove_node(name)
            state.liveness.node_deleted(name)
            self._forget_if_unknown(name)
        else:
            state.ledger.put_node(fact)
            if before is None or before["uid"] != fact["uid"]:
                state.pods.note_change(name, state.now)
        if before and (fact is None or before["allocatable"].keys() - fact["allocatable"].keys()):
            state.ledger.drop_unused_resources()
        state.queue.node_changed(name)
        self._concerns.tell(Listener.node_changed, name, before)

    def list_started(self, marker: Json) -> None:
        state = self._state
        # A watcher lists again when it has missed something, perhaps a pod that fills a node.
        if state.lists.start(marker) and state.cluster.live and marker["kind"] in NEEDED:
            state.timers.set(PLACEMENT, marker["kind"], state.now + _RELIST_PATIENCE)

    def list_ended(self, marker: Json) -> None:
        state = self._state
        if (ended := state.lists.end(marker)) is None:
            return
        state.timers.cancel(PLACEMENT, ended.kind)
        if ended.kind == "Pod":
            state.liveness.pods_listed(marker)
        if state.cluster.awaiting == "barrier" and state.logic.distrusts_list_before_barrier:
            # Its start may be a late repeat, whose first pages went with the history. Another list follows.
            return
        if ended.kind == "Pod":
            lacked = [pod for pod in state.pods.values() if ended.lacks(pod.seen, pod.fact["version"])]
            for pod in sorted(lacked, key=lambda pod: pod.uid):
                self._end(pod)
        kind, _, api = ended.kind.partition(".")
        for _, row in sorted(state.objects.get(kind, {}).items()):
            if ended.lacks(row.seen, row.fact["version"]) and api in ("", row.fact.get("api")):
                self.object_deleted(kind, {**row.fact, "version": ended.version})
        self._concerns.tell(Listener.list_ended, ended)


def _is_consequential(fact: PodFact, before: PodFact) -> bool:
    """Whether the change bears on consolidation, apart from the pod's profile and charge."""
    return (
        fact["phase"] != before["phase"]
        or fact.get("node") != before.get("node")
        or fact.get("ready") != before.get("ready")
        or fact.get("protected") != before.get("protected")
        or fact.get("disruption") != before.get("disruption")
    )


def _key(fact: Json) -> str:
    if "api" in fact:
        return f"{fact['namespace']}/{fact['name']}/{fact['api']}"
    return f"{fact['namespace']}/{fact['name']}" if "namespace" in fact else fact["name"]


def _substance(fact: Json) -> bytes:
    """Equal across a heartbeat, and when a node's images change: that lets no pod fit, and no drain succeed."""
    return orjson.dumps({**fact, "version": 0, "imageSizes": ""}, option=orjson.OPT_SORT_KEYS)
