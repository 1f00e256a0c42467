"""For `why`: what a node lacks for a pod's unbound claims, and the storage that would make up for it."""

from deadreckon.core import words
from deadreckon.core.inventory.ledger import Ledger
from deadreckon.core.placement.remedy import Remedy
from deadreckon.core.placement.volumes.claims import Want
from deadreckon.core.placement.volumes.stock import OpenClaims, VolumeStock
from deadreckon.schemas.kinds.selectors import NODE_NAME
from deadreckon.schemas.kinds.storage import STORAGE_CAPACITY
from deadreckon.schemas.kinds.volume import VOLUME


def size(count: int) -> str:
    return words.amount("memory", count)


def _asked(claims: OpenClaims) -> str:
    each = [f"{key} ({size(want.bytes)})" for key, want in zip(claims.keys, claims.wants, strict=True)]
    return words.listed(each)


def why_no_volume(ledger: Ledger, claims: OpenClaims) -> str:
    topologies = ledger.stock(VolumeStock).supply(claims.storage_class).provisioner.topologies
    allowed = " or ".join(map(words.selector, topologies))
    provisioning = f"provisions only for {allowed}" if topologies else "provisions none"
    return f"too few free volumes there suit {_asked(claims)}, and the class {claims.storage_class} {provisioning}"


def why_no_capacity(ledger: Ledger, claims: OpenClaims, node: str) -> str:
    supply = ledger.stock(VolumeStock).supply(claims.storage_class)
    opening = f"{_asked(claims)} of the class {claims.storage_class} must be provisioned"
    if not ledger.objects[STORAGE_CAPACITY.name]:
        return f"{opening}, and no CSIStorageCapacity is known; deadreckon must be allowed to list and watch them"
    reports = supply.capacities(supply.places_of(node))
    best = max(reports, key=lambda each: ((each[0]["free"] or 0) - each[1], each[0]["uid"]), default=None)
    if best is None:
        return f"{opening}, and its driver reports no capacity for {node}"
    capacity, in_flight = best
    figures = (
        (capacity["free"], "{} free"),
        (capacity["largest"], "at most {} for one volume"),
        (in_flight or None, "{} promised to other claims"),
    )
    stated = ", ".join(text.format(size(count)) for count, text in figures if count is not None)
    return f"{opening}, and {node} has {stated or 'nothing free'}"


def _unmatched(ledger: Ledger, claims: OpenClaims, node: str) -> list[tuple[str, Want]]:
    supply = ledger.stock(VolumeStock).supply(claims.storage_class)
    matched = supply.matched(claims.wants, supply.places_of(node))
    return [(key, want) for key, want, volume in zip(claims.keys, claims.wants, matched, strict=True) if not volume]


def add_volumes(ledger: Ledger, claims: OpenClaims, remedy: Remedy) -> None:
    node = remedy.node["name"]
    for key, want in _unmatched(ledger, claims, node):
        name = f"a new volume for {key}"
        labels = {label: (*values, "")[0] for label, operator, values in want.selector if operator in ("In", "Exists")}
        traits = {"storageClass": claims.storage_class, "bytes": want.bytes, "accessModes": sorted(want.access_modes)}
        remedy.objects[VOLUME.name, name] = {
            "name": name,
            "nodeAffinity": [[(NODE_NAME, "In", (node,))]],
            "traits": {**traits, "mode": want.mode, "attributesClass": want.attributes_class},
            "labels": labels,
            "isFree": True,
        }
        remedy.step(f"add a volume of {size(want.bytes)} and the class {claims.storage_class} on {node}, for {key}")


def add_capacity(ledger: Ledger, claims: OpenClaims, remedy: Remedy) -> None:
    node, supply = remedy.node["name"], ledger.stock(VolumeStock).supply(claims.storage_class)
    needed = sum(want.bytes for _, want in _unmatched(ledger, claims, node))
    remedy.objects[STORAGE_CAPACITY.name, f"new storage of {claims.storage_class}"] = {
        "storageClass": claims.storage_class,
        "topology": [(NODE_NAME, "In", (node,))],
        "free": needed + supply.in_flight_on(node),
        "largest": None,
    }
    remedy.step(f"have {size(needed)} of the class {claims.storage_class} free on {node}")
