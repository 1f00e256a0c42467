"""Fleet declarations, and how many rooms each fleet should have."""

import math
from collections.abc import Callable
from fractions import Fraction

from typing_extensions import override

from deadreckon.core.concerns.fleets.timers import FLEET
from deadreckon.core.inventory.lists import EndedList
from deadreckon.core.kernel.concern import Listener
from deadreckon.core.kernel.rows import canonical_copy
from deadreckon.core.kernel.state import State, span
from deadreckon.schemas.base import Json
from deadreckon.schemas.fleet_commands import FleetStatus
from deadreckon.schemas.fleet_objects import revision_of
from deadreckon.schemas.fleet_rows import FLEET_ROWS, FleetRow
from deadreckon.schemas.fleets import limit_passed_by
from deadreckon.schemas.seats import NO_SEATS, Seats, scales_on_seats, seats_of_new_room

NO_MINIMUM = "With autoscaling.readyTarget and no min, a fleet without a match has no rooms, so no match can start."


def surge(amount: int | str, desired: int) -> int:
    """A number or a percentage of desired, rounded up, at least 1."""
    return max(amount if isinstance(amount, int) else -(-int(amount.removesuffix("%")) * desired // 100), 1)


def demand(declared: Json, occupied: int, seats: Seats = NO_SEATS) -> int:
    """`seats` are those of the occupied rooms."""
    scaling = declared.get("autoscaling")
    if scaling is None:
        return int(declared["replicas"])
    if scales_on_seats(declared):
        lacking = max(_spare(scaling, seats.taken) - seats.free, 0)
        wanted = occupied + -(-lacking // seats_of_new_room(declared).free)
    elif "readyTarget" in scaling or "buffer" in scaling:
        wanted = occupied + _spare(scaling, occupied)
    else:
        wanted = declared["replicas"]
    return int(min(max(wanted, scaling["min"]), scaling["max"]))


def _spare(scaling: Json, taken: int) -> int:
    """The rooms or seats to keep free beside those that are taken."""
    if "buffer" in scaling:
        return int(scaling["buffer"])
    # Through its decimal spelling: as a float, 10 / (1 - 0.9) is a little over 100.
    return math.ceil(taken / (1 - Fraction(str(scaling["readyTarget"])))) - taken


def stays_empty(declared: Json) -> bool:
    scaling = declared.get("autoscaling", {})
    return "readyTarget" in scaling and not scaling["min"]


def _tombstone(uid: str) -> str:
    return f"Fleet/{uid}"


class Declarations(Listener):
    def __init__(self, state: State) -> None:
        self._state = state
        self.rows = state.store.table(FLEET_ROWS)
        # By a fleet's key: the seats of its busy rooms.
        self.seats_of: Callable[[str], Seats] = lambda _: NO_SEATS

    def _row(self, data: Json) -> tuple[str, FleetRow | None]:
        key = f"{data['namespace']}/{data['name']}"
        fleet = self.rows.get(key)
        if fleet and (seen := self._state.lists.mark("Fleet")) > fleet.seen:
            fleet.seen = seen
            self.rows.touch(key)
        return key, fleet

    def declared(self, data: Json) -> None:
        state = self._state
        key, fleet = self._row(data)
        if "uid" in data and _tombstone(data["uid"]) in state.tombstones:
            return
        if fleet and not _supersedes(data, fleet.declared):
            return
        if state.logic.bounds_work and (limit := limit_passed_by(data["template"])):
            self.refused({**data, "message": f"template: has {limit}"})
            return
        if fleet and "generation" in fleet.declared and data.get("uid") == fleet.declared.get("uid"):
            data = {"generation": fleet.declared["generation"], **data}
        data = canonical_copy(data)
        if fleet and data == fleet.declared and not fleet.deleted:
            return
        if state.logic.tends_fleets:
            self._note_edit(fleet, data)
        fleet = fleet or FleetRow(data["namespace"], data["name"], data, state.lists.mark("Fleet"))
        if (data["version"], data["template"]) != (fleet.declared["version"], fleet.declared["template"]):
            fleet.failures_in_a_row = fleet.retry_at = 0
        fleet.declared, fleet.deleted, fleet.refusal = data, False, ""
        # A person's change applies at once, with no cooldown.
        fleet.desired, fleet.lower_since_at = 0, None
        state.revise()
        self._changed(key, fleet)

    def _note_edit(self, fleet: FleetRow | None, data: Json) -> None:
        is_same_fleet = fleet and not fleet.deleted and fleet.declared.get("uid") == data.get("uid")
        before = fleet.declared if fleet and is_same_fleet else {}
        if stays_empty(data) and not stays_empty(before):
            self._state.warn("Fleet", data, "NoMinimum", NO_MINIMUM)
        if fleet is None or (before and revision_of(before) == revision_of(data)):
            return
        fleet.failures_in_a_row = fleet.retry_at = 0
        fleet.fallback = fleet.stall_warned_at = None
        fleet.early_crashes, fleet.is_crash_looping = 0, False
        if not before:
            # Templates go with the Fleet object that had them.
            fleet.last_served = {}
        elif before["version"] == data["version"]:
            message = (
                f"The template or a room setting changed, but the version is still {data['version']}, so only new "
                "rooms get the change. Change or remove spec.version to replace the others."
            )
            self._state.warn("Fleet", data, "TemplateChanged", message)

    def refused(self, data: Json) -> None:
        key, fleet = self._row(data)
        if fleet is None:
            self._report_refused(data)
        elif not _supersedes(data, fleet.declared) or fleet.refusal == data["message"]:
            return
        else:
            fleet.refusal = data["message"]
            self._changed(key, fleet)
        self._state.warn("Fleet", data, "Refused", data["message"])

    def deleted(self, data: Json) -> None:
        key, fleet = self._row(data)
        uid = data.get("uid")
        if uid and _tombstone(uid) not in self._state.tombstones:
            self._state.add_tombstone(_tombstone(uid), 0)
        if fleet is None and uid:
            # Its rooms may outlive our memory of it, and their matches must still finish first.
            declared = {"uid": uid, "version": "", "template": {}, "replicas": 0, "maxSurge": 1, "downSurge": 1}
            fleet = FleetRow(data["namespace"], data["name"], declared, self._state.lists.mark("Fleet"))
        if fleet and (not uid or fleet.declared.get("uid", uid) == uid):
            if not fleet.deleted:
                self._state.revise()
            # Its status goes out again, in case the finalizer is still there.
            fleet.deleted, fleet.status = True, {}
            fleet.last_served, fleet.fallback = {}, None
            self._changed(key, fleet)

    def _report_refused(self, data: Json) -> None:
        """Of a fleet that was never accepted."""
        status = FleetStatus(
            namespace=data["namespace"],
            fleet=data["name"],
            uid=data.get("uid"),
            version="",
            desired=0,
            replicas=0,
            ready=0,
            occupied=0,
            updated=0,
            state="Refused",
            message=data["message"],
            reason="Refused",
        )
        self._state.send_later(f"{data['namespace']}/{data['name']}", status)

    def _changed(self, key: str, fleet: FleetRow) -> None:
        self.rows.put(key, fleet)
        self._state.schedule_now(FLEET, key)

    @override
    def list_ended(self, ended: EndedList) -> None:
        for _, fleet in sorted(self.rows.items()) if ended.kind == "Fleet" else ():
            # A fleet without a UID came from a producer, not from a Fleet object.
            uid, its_version = fleet.declared.get("uid"), int(fleet.declared.get("resourceVersion") or 0)
            if uid and not fleet.deleted and ended.lacks(fleet.seen, its_version):
                self.deleted({"namespace": fleet.namespace, "name": fleet.name, "uid": uid})

    @override
    def start_over(self) -> None:
        for key, fleet in sorted(self.rows.items()):
            fleet.status = {}
            self._changed(key, fleet)

    def count_answer(self, request: Json, result: str) -> None:
        key = f"{request['namespace']}/{request['fleet']}"
        if self._state.logic.tends_fleets and (fleet := self.rows.get(key)):
            fleet.answers[result] = fleet.answers.get(result, 0) + 1
            self.rows.touch(key)

    def desired_now(self, key: str, occupied: int) -> int:
        """For readers. A new declaration clears `desired`, and it is set again only once we may act."""
        fleet = self.rows[key]
        return 0 if fleet.deleted else max(fleet.desired, demand(fleet.declared, occupied, self.seats_of(key)))

    def update_desired(self, key: str, occupied: int, living: int) -> int:
        """Up at once; down only to the highest demand of a whole cooldown."""
        state, fleet = self._state, self.rows[key]
        wanted = 0 if fleet.deleted else demand(fleet.declared, occupied, self.seats_of(key))
        cooldown = span(state.policy.rooms.cooldown_seconds)
        if fleet.lower_since_at is not None and state.now >= fleet.lower_since_at + cooldown:
            fleet.desired, fleet.lower_since_at = fleet.lower_peak, None
        if state.logic.tends_fleets:
            # The cooldown keeps the rooms that exist. One made for it would be deleted when it ends.
            fleet.desired = min(fleet.desired, living)
        if wanted >= fleet.desired or fleet.deleted or not cooldown:
            fleet.desired, fleet.lower_since_at = wanted, None
            return wanted
        if fleet.lower_since_at is None:
            fleet.lower_since_at, fleet.lower_peak = state.now, wanted
        fleet.lower_peak = max(fleet.lower_peak, wanted)
        state.timers.no_later_than(FLEET, key, fleet.lower_since_at + cooldown)
        return fleet.desired


def _supersedes(data: Json, stored: Json) -> bool:
    if data.get("uid") and stored.get("uid") and data["uid"] != stored["uid"]:
        return not 0 < int(data.get("resourceVersion") or 0) < int(stored.get("resourceVersion") or 0)
    return "generation" not in data or "generation" not in stored or data["generation"] > stored["generation"]
