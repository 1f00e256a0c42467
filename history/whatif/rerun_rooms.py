"""The game servers of a rerun. A room never fails, and a match lasts as long as the same request's really did.

Its server reports the counters, lists and labels that the real one did, without `seen`.
"""

import contextlib
from collections import Counter
from collections.abc import Callable
from functools import partial
from statistics import median_low

import orjson

from deadreckon.core.concerns.fleets.rooms import room_key
from deadreckon.history.whatif.agenda import Agenda
from deadreckon.history.whatif.made_claims import MadeClaims
from deadreckon.history.whatif.rerun_pods import RerunPods
from deadreckon.history.whatif.simulated_pod import SimulatedPod
from deadreckon.history.whatif.workload import Match, RecordedPod, Recording, request_of
from deadreckon.schemas import names
from deadreckon.schemas.base import SECOND, BadInput, Json
from deadreckon.schemas.fleet_commands import RoomAllocate, RoomAnswer, RoomCreate, RoomDelete
from deadreckon.schemas.objects import fact_of


class RerunRooms:
    def __init__(
        self, agenda: Agenda, pods: RerunPods, claims: MadeClaims, recording: Recording, silence: Callable[[str], float]
    ) -> None:
        """`silence` gives the seconds that the room with this key may be silent."""
        self._agenda = agenda
        self._pods, self._claims = pods, claims
        self._silence = silence
        self._matches = recording.matches
        lengths = [match.lasts for match in recording.matches.values() if match.lasts is not None]
        # For a request that got no room at the time.
        self._typical = Match(median_low(lengths) if lengths else None)
        self._rooms: dict[tuple[str, str], SimulatedPod] = {}
        self._created: Counter[tuple[str, str]] = Counter()
        self._occupied: set[tuple[str, str]] = set()
        self._recorded_idle = recording.idle_contents
        self._idle_in_order = {fleet: list(rooms.values()) for fleet, rooms in recording.idle_contents.items()}
        # What each room that this rerun made holds while it is idle.
        self._idle: dict[tuple[str, str], Json] = {}
        self.answers: dict[tuple[str, str, str], bool] = {}
        pods.on_start = self._serve

    def create(self, order: RoomCreate) -> None:
        if self._living(order.namespace, order.room):
            return
        manifest = orjson.loads(orjson.dumps(order.template))
        metadata = manifest.get("metadata") or {}
        labels = {**(metadata.get("labels") or {}), names.FLEET: order.fleet, names.FLEET_VERSION: order.version}
        owner = {"kind": "Fleet", "name": order.fleet, "controller": True}
        identity = {"namespace": order.namespace, "name": order.room, "uid": f"room-{self._agenda.serial()}"}
        manifest["metadata"] = {**metadata, **identity, "labels": labels, "ownerReferences": [owner]}
        manifest["spec"]["schedulerName"] = self._pods.our_name_for(manifest["spec"].get("schedulerName"))
        pod = fact_of("Pod", manifest)
        with contextlib.suppress(BadInput):
            # Kubernetes would refuse such a pod. Here it stays pending.
            self._claims.make_for(pod, manifest["spec"], {})
        if chosen := [(port.protocol, port.host_port, "") for port in order.ports if port.host_port]:
            pod["shape"]["ports"] = sorted({*pod["shape"].get("ports", ()), *chosen})
        fleet = order.namespace, order.fleet
        if recorded := self._idle_in_order.get(fleet):
            self._idle[order.namespace, order.room] = recorded[self._created[fleet] % len(recorded)]
        self._created[fleet] += 1
        recorded_pod = RecordedPod(
            {**pod, "created": self._agenda.now}, alias=f"{order.fleet} room {self._created[fleet]}"
        )
        self._rooms[order.namespace, order.room] = self._pods.arrive(recorded_pod)

    def delete(self, order: RoomDelete) -> None:
        if simulated := self._living(order.namespace, order.room):
            self._pods.end(simulated)

    def answer(self, answer: RoomAnswer) -> None:
        request = request_of(answer)
        if not self.answers.get(request):
            self.answers[request] = isinstance(answer, RoomAllocate)
            if isinstance(answer, RoomAllocate) and not answer.backfill:
                self._play(answer.namespace, answer.room, self._matches.get(request, self._typical))

    def join(self, report: Json, match: Match) -> None:
        """Players who came without asking us go to their room or, if this rerun has none of that name, an idle one."""
        namespace, room = report["namespace"], report["room"]
        if not self._living(namespace, room):
            idle = (
                name
                for (its_namespace, name), simulated in self._rooms.items()
                if (its_namespace, simulated.pod["labels"][names.FLEET]) == (namespace, report["fleet"])
                and simulated.pod["phase"] == "Running"
                and not simulated.gone
                and (namespace, name) not in self._occupied
            )
            room = next(idle, room)
        self._play(namespace, room, match)

    def _play(self, namespace: str, room: str, match: Match) -> None:
        self._set_occupied(namespace, room, True)
        for since_start, contents in match.contents:
            self._agenda.after(since_start, partial(self._report_contents, namespace, room, contents))
        if match.lasts is not None:
            self._agenda.after(match.lasts, lambda: self._set_occupied(namespace, room, False))

    def _report_contents(self, namespace: str, room: str, contents: Json) -> None:
        if (namespace, room) in self._occupied and (simulated := self._living(namespace, room)):
            self._report(simulated, contents)

    def _set_occupied(self, namespace: str, room: str, occupied: bool) -> None:
        (self._occupied.add if occupied else self._occupied.discard)((namespace, room))
        if simulated := self._living(namespace, room):
            self._report(simulated)

    def _living(self, namespace: str, room: str) -> SimulatedPod | None:
        simulated = self._rooms.get((namespace, room))
        return None if simulated is None or simulated.gone else simulated

    def _serve(self, simulated: SimulatedPod) -> None:
        pod = simulated.pod
        if names.FLEET in pod.get("labels", {}):
            self._rooms[pod["namespace"], pod["name"]] = simulated
            self._report(simulated)
            uid = pod["uid"]
            # The model has the room and its fleet's time-outs only once this moment is over.
            self._agenda.after(1, lambda: self._ping_later(simulated, uid))

    def _ping(self, simulated: SimulatedPod, uid: str) -> None:
        if uid in self._pods.by_uid:
            self._report(simulated)
            self._ping_later(simulated, uid)

    def _ping_later(self, simulated: SimulatedPod, uid: str) -> None:
        pod = simulated.pod
        silence = self._silence(room_key(pod["namespace"], pod["labels"][names.FLEET], pod["name"]))
        self._agenda.after(int(silence * SECOND / 2), lambda: self._ping(simulated, uid))

    def _report(self, simulated: SimulatedPod, contents: Json | None = None) -> None:
        pod = simulated.pod
        status = "occupied" if (pod["namespace"], pod["name"]) in self._occupied else "ready"
        room = {"namespace": pod["namespace"], "fleet": pod["labels"][names.FLEET], "room": pod["name"]}
        if status == "ready":
            its_own = self._recorded_idle.get((room["namespace"], room["fleet"]), {}).get(pod["name"])
            contents = self._idle.get((pod["namespace"], pod["name"]), its_own)
        self._agenda.tell("room.reported", {**room, "status": status, **(contents or {})})
