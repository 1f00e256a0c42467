"""Why a fleet has the rooms that it has, and why a room is in its state."""

from dataclasses import dataclass

from deadreckon.core import words
from deadreckon.core.concerns.fleets.declarations import Declarations, demand, surge
from deadreckon.core.concerns.fleets.rooms import Rooms, fleet_key
from deadreckon.core.concerns.fleets.status import Statuses
from deadreckon.core.explain.answer import Answer, Link
from deadreckon.core.kernel.state import State, span
from deadreckon.schemas.base import Json
from deadreckon.schemas.concerns.fleets import FleetRow, RoomRow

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

    def _how_many(self, fleet: FleetRow, status: Json) -> list[str]:
        declared, occupied, now = fleet.declared, status["occupied"], self.state.now
        if fleet.deleted:
            return ["It is deleted, so it wants no rooms. Matches finish first."]
        scaling, wanted = declared.get("autoscaling"), demand(declared, occupied)
        if scaling is None:
            notes = [f"It declares {words.counted(wanted, 'replica')}."]
        else:
            rule = next(
                (f"{name} {scaling[name]}" for name in ("readyTarget", "buffer") if name in scaling), "its replicas"
            )
            notes = [
                f"With {occupied} occupied, {rule}, min {scaling['min']} and max {scaling['max']}, it needs {wanted}."
            ]
        if fleet.lower_since_at is not None:
            left = fleet.lower_since_at + span(self.state.policy.rooms.cooldown_seconds) - now
            notes.append(f"It stays at {fleet.desired} for {words.duration(left)} more, until the cooldown ends.")
        up, down = (surge(declared[name], fleet.desired) for name in ("maxSurge", "downSurge"))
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
        current = fleet.declared["version"] if fleet else ""
        notes = ["" if fleet else "Its fleet is not declared, so it is neither replaced nor scaled."]
        if fleet and room.state != "stray" and (room.version != current or room.drain == "leaving"):
            cause = "Its node is being drained" if room.version == current else f"It is old: the fleet is at {current}"
            when = "after its match" if room.state == "busy" else "once enough other rooms serve"
            notes.append(f"{cause}. It is replaced {when}." if room.state != "deleting" else f"{cause}.")
        if room.warned:
            notes.append("It has gone silent, and is kept until it reports or `deadreckon release room` frees it.")
        heard = f"{room.report}, {words.duration(self.state.now - room.heard_at)} ago" if room.report else "none"
        ports = ", ".join(f"{port['port']}/{port['protocol']}" for port in answer.facts["room"]["ports"])
        row = [Link("fleet", fleet_key(room)), room.version, heard, ports]
        answer.add("Room", *notes).table(["Fleet", "Version", "Last report", "Ports"], [row], 1)

    def _condition(self, room: RoomRow) -> str:
        pod = self.rooms.pod_of(room)
        if room.state == "busy" and room.request:
            left = words.duration(room.held_until_at - self.state.now)
            return f"allocated to request {room.request}, and held {left} more for its `occupied` report"
        if room.state == "starting":
            if pod is None or not pod.node:
                return f"starting: its pod {'has no node' if pod else 'is not yet seen'}"
            return f"starting: {'it has not reported ready' if 'ready' in pod.fact else 'its pod is not Ready'}"
        if room.state == "ready":
            return "ready, but not allocated while its node is drained" if room.drain else "ready to be allocated"
        return {
            "busy": "occupied, so it is never deleted or evicted by choice",
            "unknown": "running but not yet heard from, so it may be busy",
            "failed": "ended, silent or too slow to start, and due to be replaced",
            "deleting": "being deleted",
            "stray": "known only from its reports: no pod of it has been seen",
        }[room.state]
