"""An added Fleet. The core creates, replaces and deletes its rooms, as it would live."""

from collections.abc import Callable

from deadreckon.core import words
from deadreckon.core.concerns.fleets.concern import Fleets
from deadreckon.core.concerns.fleets.declarations import demand
from deadreckon.core.concerns.fleets.tally import LIVING
from deadreckon.history.whatif.additions.controllers import MOST_REPLICAS, AddedWorkload
from deadreckon.history.whatif.additions.rollout import RUNTIME_CLASS_NOTE
from deadreckon.history.whatif.rerun import Rerun
from deadreckon.history.whatif.simulated_pod import SimulatedPod
from deadreckon.history.whatif.workload import RecordedPod
from deadreckon.schemas.base import BadInput, Json, validate, without_nulls
from deadreckon.schemas.fleet_objects import digest_of, fleet_event, template_digest
from deadreckon.schemas.fleet_rows import RoomRow
from deadreckon.schemas.fleets import limit_passed_by
from deadreckon.schemas.intake import admit
from deadreckon.schemas.kinds.metadata import KubeObject
from deadreckon.schemas.seats import NO_SEATS


def fleet_of(manifest: Json, namespace: str, fault: Callable[[BadInput | str], BadInput]) -> AddedWorkload:
    """`manifest` is as written, nulls too, since the default version is its template's digest."""
    metadata = validate(KubeObject, manifest).metadata
    # Without a UID or a generation, so that an edited copy of the running Fleet supersedes it.
    identity = {"name": metadata.name, "namespace": metadata.namespace or namespace}
    declared = admit(fleet_event({**manifest, "metadata": identity}, deleted=False)).fact["data"]
    spec = without_nulls(declared["template"]["spec"])
    assert isinstance(spec, dict)
    if limit := limit_passed_by(declared["template"]):
        raise BadInput("spec.template", f"has {limit}")
    if spec.get("nodeName"):
        raise BadInput("spec.template.spec.nodeName", "bypasses placement, so it cannot be tried; use a nodeSelector")
    if demand(declared, 0) > MOST_REPLICAS:
        raise BadInput("spec", f"asks for more than {MOST_REPLICAS:,} rooms")
    return AddedWorkload(
        "Fleet", identity["namespace"], metadata.name, {}, {}, spec, "spec.template", fault, declared=declared
    )


class FleetChange:
    def __init__(self, workload: AddedWorkload, rerun: Rerun) -> None:
        self.workload, self._rerun = workload, rerun
        self._fleets = rerun.model.concern(Fleets)
        self._before = self._rooms()
        self.running_before = len(self._before)
        key, declarations = f"{workload.namespace}/{workload.name}", self._fleets.declarations
        seats = declarations.seats_of(key) if key in declarations.rows else NO_SEATS
        self.wanted = demand(workload.declared, sum(room.state == "busy" for room in self._before.values()), seats)
        if not self._before:
            self.change = "new"
        elif any(map(self._is_old, self._before.values())):
            self.change = "replaced"
        else:
            self.change = "unchanged" if self.wanted == self.running_before else "scaled"
        self.notes = [RUNTIME_CLASS_NOTE] if workload.spec.get("runtimeClassName") else []
        if "autoscaling" in workload.declared:
            self.notes.append("It autoscales, and is counted at the size that its occupied rooms ask for now.")
        if self.change in ("unchanged", "scaled") and self._has_another_template():
            self.notes.append("Its version is the same, so its running rooms keep their old template.")

    def declare(self) -> None:
        declared = self.workload.declared
        template = {**declared["template"], "spec": self.workload.spec}
        self._rerun.agenda.tell("fleet.declared", {**declared, "template": template})

    def settled(self, causes: dict[RecordedPod, str]) -> list[SimulatedPod]:
        """The rooms that count towards `wanted`. Those that came or went are entered in `causes`."""
        rooms, cause = self._rooms(), str(self.workload)
        for each in rooms.keys() ^ self._before.keys():
            each.removed, causes[each.recorded_pod] = each.gone, cause
        current = [each for each, room in rooms.items() if not self._is_old(room)]
        playing = [each for each, room in rooms.items() if self._is_old(room) and room.state == "busy"]
        if playing:
            self.notes.append(f"{words.counted(len(playing), 'old room')} would stay until the end of a match.")
        return [*current, *playing[: max(self.wanted - len(current), 0)]]

    def _rooms(self) -> dict[SimulatedPod, RoomRow]:
        fleet, pods = (self.workload.namespace, self.workload.name), self._rerun.pods.by_uid
        rooms = (room for room in self._fleets.rooms.rows.values() if (room.namespace, room.fleet) == fleet)
        return {pods[room.uid]: room for room in rooms if room.state in LIVING and room.uid in pods}

    def _is_old(self, room: RoomRow) -> bool:
        return bool(room.version != self.workload.declared["version"])

    def _has_another_template(self) -> bool:
        running = self._fleets.declarations.rows.get(f"{self.workload.namespace}/{self.workload.name}")
        if running is None:
            return False
        return template_digest(running.declared) != digest_of(self.workload.declared["template"])
