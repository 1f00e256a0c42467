"""Turns everything that was given into Fleets and NodePools, and gathers what there is to say about it."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from deadreckon.console.importing.agones import from_agones, metadata_of
from deadreckon.console.importing.agones_autoscalers import autoscaling_of
from deadreckon.console.importing.fields import REQUIRED, Fields, Remark
from deadreckon.console.importing.karpenter import from_karpenter
from deadreckon.console.importing.maestro import from_maestro
from deadreckon.console.importing.maestro_v9 import from_maestro_v9
from deadreckon.console.importing.sources import FoundObject, objects_in
from deadreckon.history.notes import SourceNotes
from deadreckon.schemas.base import BadInput, Json, quoted
from deadreckon.schemas.fleet_objects import FLEET_API_VERSION, fleet_event
from deadreckon.schemas.fleet_ports import PortRange
from deadreckon.schemas.fleets import limit_passed_by
from deadreckon.schemas.pools.objects import CatalogueText

_OF_A_FLEET = "a Fleet makes its own rooms; for a single one, write a Fleet with replicas: 1"
_WITHOUT_COUNTERPART = {
    "GameServer.agones.dev": _OF_A_FLEET,
    "GameServerSet.agones.dev": _OF_A_FLEET,
    "GameServerAllocation.allocation.agones.dev": "ask for a room over HTTP",
}


class Imported(NamedTuple):
    manifests: list[Json]
    remarks: list[Remark]


class _ConvertedFleet(NamedTuple):
    origin: FoundObject
    metadata: Json
    spec: Json


# By namespace and name.
_Fleets = dict[tuple[str, str], _ConvertedFleet]


def import_manifests(
    paths: Iterable[str], ranges: Mapping[str, PortRange], catalogue: CatalogueText | None = None
) -> Imported:
    """Raises BadInput, with the file and line, for an object that cannot become a valid Fleet or NodePool."""
    notes = SourceNotes()
    found = list(objects_in(paths, notes))
    fleets: _Fleets = {}
    pools = []
    for each in found:
        if each.form == "other":
            _pass_over(each, notes)
        elif each.form == "karpenter" and catalogue:
            pools.append(from_karpenter(each.fields, catalogue))
        elif each.form == "karpenter":
            each.fields.lost(None, "it names no types or prices; give those with --catalogue")
        elif each.form != "autoscaler":
            _add(fleets, _convert(each, ranges))
    for each in found:
        if each.form == "autoscaler":
            _attach(each.fields, fleets)
    remarks = [remark for each in found for remark in each.fields.source.remarks]
    remarks += [Remark("", "", sentence, False) for sentence in notes.sentences()]
    return Imported([_manifest(fleet) for fleet in fleets.values()] + pools, remarks)


def _pass_over(found: FoundObject, notes: SourceNotes) -> None:
    if not found.kind:
        found.fields.lost(None, "it is neither a Kubernetes object nor a Maestro scheduler")
    elif found.kind in _WITHOUT_COUNTERPART and not found.fields.child("metadata").take("ownerReferences", list):
        found.fields.lost(None, _WITHOUT_COUNTERPART[found.kind])
    elif found.kind.endswith("agones.dev") and found.kind not in _WITHOUT_COUNTERPART:
        found.fields.lost(None, f"import knows no kind {quoted(found.kind)}")
    else:
        notes.skipped(found.kind if found.kind.isprintable() else quoted(found.kind))


def _convert(found: FoundObject, ranges: Mapping[str, PortRange]) -> _ConvertedFleet:
    if found.form == "agones":
        metadata, spec = from_agones(found.fields, ranges)
    else:
        metadata, spec = (from_maestro if found.form == "maestro" else from_maestro_v9)(found.fields)
    found.fields.name_unread()
    fleet = _ConvertedFleet(found, metadata, spec)
    _check(fleet, found.fields)
    return fleet


def _add(fleets: _Fleets, fleet: _ConvertedFleet) -> None:
    """Of two for one name the later counts, as with `kubectl apply`."""
    key = fleet.metadata.get("namespace", ""), fleet.metadata["name"]
    if (earlier := fleets.get(key)) and _manifest(earlier) != _manifest(fleet):
        earlier.origin.fields.lost(
            None, f"a later one of the same name is in {fleet.origin.fields.source.document.file}"
        )
    fleets[key] = fleet


def _attach(autoscaler: Fields, fleets: _Fleets) -> None:
    metadata, given = metadata_of(autoscaler), autoscaler.child("spec", REQUIRED)
    namespace, name = metadata.get("namespace", ""), given.take("fleetName", str, REQUIRED)
    # A manifest without a namespace may be applied to any.
    candidates = [key for key in fleets if key[1] == name and (key[0] == namespace or "" in (key[0], namespace))]
    fleet = fleets.get((namespace, name)) or (fleets[candidates[0]] if len(candidates) == 1 else None)
    if fleet is None or fleet.origin.form != "agones":
        problem = "is in several namespaces; give the autoscaler's" if len(candidates) > 1 else "is not in the input"
        autoscaler.lost(None, f"its Fleet {quoted(name)} {problem}")
    elif "autoscaling" in fleet.spec:
        autoscaler.lost(None, f"its Fleet {quoted(name)} has an earlier autoscaler")
    else:
        for kind in sorted(metadata.keys() & {"labels", "annotations"}):
            autoscaler.note("metadata", f"its {kind} are left out: the autoscaler becomes a part of its Fleet")
        if scaling := autoscaling_of(given, fleet.spec):
            fleet.spec["autoscaling"] = scaling
            _check(fleet, autoscaler)
        autoscaler.name_unread()


def _check(fleet: _ConvertedFleet, blamed: Fields) -> None:
    try:
        if limit := limit_passed_by(fleet_event(_manifest(fleet), deleted=False)["data"]["template"]):
            raise BadInput("spec.template", f"has {limit}")
    except BadInput as error:
        raise blamed.source.fault((), BadInput("", f"it would give an invalid Fleet: {error}")) from None


def _manifest(fleet: _ConvertedFleet) -> Json:
    # The long template goes last.
    spec = dict(sorted(fleet.spec.items(), key=lambda item: item[0] == "template"))
    return {"apiVersion": FLEET_API_VERSION, "kind": "Fleet", "metadata": fleet.metadata, "spec": spec}
