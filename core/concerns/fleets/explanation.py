"""Why a fleet has the rooms that it has, and why a room is in its state."""

from dataclasses import dataclass

from deadreckon.core import words
from deadreckon.core.concerns.fleets.declarations import NO_MINIMUM, Declarations, demand, stays_empty, surge
from deadreckon.core.concerns.fleets.failures import describe_crash
from deadreckon.core.concerns.fleets.fallback import is_on_trial
from deadreckon.core.concerns.fleets.maturity import proving_seconds
from deadreckon.core.concerns.fleets.rooms import Rooms, bucket_of, fleet_key
from deadreckon.core.concerns.fleets.server_container import server_exit, start_error
from deadreckon.core.concerns.fleets.status import Statuses
from deadreckon.core.explain.answer import Answer, Link
from deadreckon.core.kernel.state import State, span
from deadreckon.schemas.base import Json, format_time
from deadreckon.schemas.fleet_objects import revision_of
from deadreckon.schemas.fleet_rows import CrashRow, FleetRow, RoomRow

# Those that need attention come first.
_STATES = ("failed", "starting", "unknown", "deleting", "busy", "ready", "stray")


@dataclass
class FleetExplainer:
    state: State
    declarations: Declarations
    rooms: Rooms
    statuses: Statuses

    def fleet(self, answer: Answer, key: str) -> None:
        fleet, status = self.declarations.rows[key], self.statuses.with_versions(key)
        answer.facts["fleet"] = status
        serving = f"{status['ready']} ready and {status['occupied']} occupied of {status['desired']} desired"
        answer.conclude(status["state"], f"{status['state']}: {serving}. {status['message']}".rstrip())
        answer.add("How many it wants", *self._how_many(fleet, status))
        states = [state for state in _STATES if any(state in counts for counts in status["versions"].values())]
        rows = (
            [version + (" (current)" if version == status["version"] else ""), *(str(each.get(s, 0)) for s in states)]
            for version, each in status["versions"].items()
        )
        rooms = self.rooms
        members = [rooms.rows[room] for keys in rooms.buckets.get(key, {}).values() for room in keys]
        members.sort(key=lambda room: (_STATES.index(room.state), room.version == status["version"], room.name))
        if members:
            heads = ["Version", *(state.capitalize() for state in states)]
            answer.add("Rooms by version").table(heads, rows, len(status["versions"]))
            details = (
                [Link("room", f"{room.namespace}/{room.name}"), room.version, self._condition(room)] for room in members
            )
            answer.add("Rooms").table(["Room", "Version", "State"], details, len(members))
        if fleet.crashes:
            self._crashes(answer, fleet, fleet.crashes)

    def crashed_room(self, answer: Answer, namespace: str, name: str) -> None:
        """Of a room that is gone. It concludes nothing unless its fleet remembers the crash."""
        for fleet in self.declarations.rows.values():
            if crashes := [crash for crash in fleet.crashes if (fleet.namespace, crash.room) == (namespace, name)]:
                answer.conclude("crashed", f"It crashed, and is gone: {describe_crash(crashes[0])}.")
                self._crashes(answer, fleet, crashes)

    def _crashes(self, answer: Answer, fleet: FleetRow, crashes: list[CrashRow]) -> None:
        answer.facts["crashes"] = [
            {
                "room": crash.room,
                "version": crash.version,
                "container": crash.container,
                "exitCode": crash.exit_code,
                "reason": crash.reason,
                "time": format_time(crash.time),
            }
            for crash in crashes
        ]
        now = self.state.cluster.time
        rows = ([c.room, c.version, f"{words.duration(now - c.time)} ago", describe_crash(c)] for c in crashes)
        events = f"kubectl get events -n {fleet.namespace} --field-selector reason=RoomCrashed"
        section = answer.add("Crashes", f"The last log lines stay in Kubernetes: `{events}`.")
        section.table(["Room", "Version", "When", "Cause"], rows, len(crashes))

    def _how_many(self, fleet: FleetRow, status: Json) -> list[str]:
        declared, occupied, now = fleet.declared, status["occupied"], self.state.now
        if fleet.deleted:
            return ["It is deleted, so it wants no rooms. Matches finish first."]
        seats = self.declarations.seats_of(f"{fleet.namespace}/{fleet.name}")
        scaling, wanted = declared.get("autoscaling"), demand(declared, occupied, seats)
        if scaling is None:
            notes = [f"It declares {words.counted(wanted, 'replica')}."]
        else:
            rule = next(
                (f"{name} {scaling[name]}" for name in ("readyTarget", "buffer") if name in scaling), "its replicas"
            )
            if name := scaling.get("counter") or scaling.get("list"):
                rule = f"{seats.taken} taken and {seats.free} free in their {name}, {rule}"
            notes = [
                f"With {occupied} occupied, {rule}, min {scaling['min']} and max {scaling['max']}, it needs {wanted}."
            ]
        if stays_empty(declared):
            notes.append(NO_MINIMUM)
        if is_on_trial(fleet) and not fleet.fallback:
            served, seconds = fleet.last_served["version"], proving_seconds(declared)
            notes.append(
                f"No room has served as declared for {seconds} s yet. If they do not start, or keep crashing, lost "
                f"rooms are replaced from {served}."
            )
        if fleet.lower_since_at is not None:
            left = fleet.lower_since_at + span(self.state.policy.rooms.cooldown_seconds) - now
            notes.append(f"It stays at {fleet.desired} for {words.duration(left)} more, until the cooldown ends.")
        up, down = (surge(declared[name], status["desired"]) for name in ("maxSurge", "downSurge"))
        notes.append(
            f"maxSurge allows {words.counted(up, 'extra room')}, downSurge {words.counted(down, 'deletion')} at once."
        )
        if fleet.failures_in_a_row and fleet.retry_at > now:
            notes.append(f"After failures, it creates no room for {words.duration(fleet.retry_at - now)}.")
        if self.state.cluster.shadow:
            notes.append("In shadow mode no room is created or deleted.")
        return notes

    def room(self, answer: Answer, room: RoomRow) -> None:
        """Goes before what is said of its pod."""
        fleet = self.declarations.rows.get(fleet_key(room))
        answer.conclude(room.state, f"It is {self._condition(room)}.")
        answer.facts["room"] = {
            "fleet": fleet_key(room),
            "version": room.version,
            "report": room.report or None,
            "request": room.request or None,
            "ports": self.rooms.ports_of(room),
        }
        notes = ["" if fleet else "Its fleet is not declared, so it is neither replaced nor scaled."]
        if fleet and room.state != "stray" and (cause := _why_replaced(room, fleet)):
            when = "after its match" if room.state == "busy" else "once enough other rooms serve"
            notes.append(f"{cause}. It is replaced {when}." if room.state != "deleting" else f"{cause}.")
        if room.node_standing == room.arrival_standing != "fine":
            notes.append(f"Its node was {room.node_standing} when it was placed there, so it is not moved.")
        if room.warned:
            notes.append("It has gone silent, and is kept until it reports or `deadreckon release room` frees it.")
        heard = f"{room.report}, {words.duration(self.state.now - room.heard_at)} ago" if room.report else "none"
        ports = ", ".join(f"{port['port']}/{port['protocol']}" for port in answer.facts["room"]["ports"])
        row = [Link("fleet", fleet_key(room)), room.version, heard, ports]
        answer.add("Room", *notes).table(["Fleet", "Version", "Last report", "Ports"], [row], 1)
        if fleet and (crashes := [crash for crash in fleet.crashes if crash.room == room.name]):
            self._crashes(answer, fleet, crashes)

    def _condition(self, room: RoomRow) -> str:
        pod = self.rooms.pod_of(room)
        if room.state == "busy" and room.request:
            left = words.duration(room.held_until_at - self.state.now)
            return f"allocated to request {room.request}, and held {left} more for its `occupied` report"
        if room.state == "busy" and room.report != "occupied":
            if room.claimed:
                return "held for players who were sent to it, though it reports no match"
            return "reserved by its server, so it is neither allocated nor deleted"
        if room.state == "busy" and room.node_standing == "unreachable":
            return "occupied on a node that is unreachable, and kept until its pod goes"
        if room.state == "starting":
            if room.is_refused:
                return "starting: the API server refuses its pod"
            if pod is None or not pod.node:
                return f"starting: its pod {'has no node' if pod else 'is not yet seen'}"
            if room.node_standing == "unreachable":
                return "not ready: its node is unreachable"
            if room.pulling_at is not None:
                remains = room.pulling_at + span(self.rooms.timeouts(room).pull_seconds) - self.state.now
                doing = start_error(pod) or "its image is being pulled"
                return f"starting: {doing}; it has {words.duration(remains)} more to run"
            return f"starting: {'it has not reported ready' if 'ready' in pod.fact else 'its pod is not Ready'}"
        if room.state == "failed" and (server := server_exit(room, pod)):
            return f"ended by the exit of its container {server['name']}, and due to be replaced"
        if room.state == "ready":
            return "ready, but not allocated while its node is drained" if room.drain else "ready to be allocated"
        return {
            "busy": "occupied, so it is never deleted or evicted by choice",
            "unknown": "running but not yet heard from, so it may be busy",
            "failed": "ended, silent or too slow to start, and due to be replaced",
            "deleting": "being deleted",
            "stray": "known only from its reports: no pod of it has been seen",
        }[room.state]


def _why_replaced(room: RoomRow, fleet: FleetRow) -> str:
    current, bucket = fleet.declared["version"], bucket_of(room)
    if room.is_fallback and room.revision != revision_of(fleet.declared):
        return f"It was made from the last version that served, while {current} failed"
    if room.version != current:
        return f"It is old: the fleet is at {current}"
    if room.drain == "leaving":
        return "Its node is being drained"
    causes = {"leaving": "Its node is cordoned or marked for removal", "unreachable": "Its node is unreachable"}
    return causes.get(bucket.displaced, "")
