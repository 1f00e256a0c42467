"""Each type of each pool in each of its zones, as the node that it would become."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from deadreckon.schemas import names
from deadreckon.schemas.base import Json
from deadreckon.schemas.kinds.node import NodeFact
from deadreckon.schemas.pools.declaration import in_millionths
from deadreckon.schemas.pools.devices import devices_of_type
from deadreckon.schemas.quantity import in_units, thousandths
from deadreckon.schemas.stored.keys import canonical, key_of
from deadreckon.schemas.stored.versions import Logic

# Every kubelet sets these, and pods select by them. A pool or a type that differs states them.
_USUAL_LABELS = {names.OPERATING_SYSTEM: "linux", names.ARCHITECTURE: "amd64"}
_USUAL_PODS = 110


class OfferKey(NamedTuple):
    pool: str
    type: str
    zone: str
    capacity_type: str


class Offer(NamedTuple):
    key: OfferKey
    # In millionths.
    price: int
    allocatable: dict[str, int]
    # Its type's and its pool's. `expected` adds those of the one node.
    labels: dict[str, str]
    taints: list[tuple[str, str, str]]
    devices: str = ""
    # Its type's allocatable, if that was corrected.
    declared: dict[str, int] | None = None

    @property
    def largest(self) -> dict[str, int]:
        """What limits count: after one small node, the next may still be as large as declared."""
        return self.declared or self.allocatable

    def expected(self, launch: str) -> NodeFact:
        fact: NodeFact = {
            "name": placeholder(launch),
            "uid": "",
            "version": 0,
            "labels": {**self.labels, names.LAUNCH: launch, names.HOSTNAME: placeholder(launch)},
            "allocatable": self.allocatable,
            "taints": self.taints,
            "unschedulable": False,
            "ready": True,
            "address": "",
            "protected": False,
            "drained": "",
        }
        if self.devices:
            fact["expectedDevices"] = self.devices
        return fact


def with_driver_zones(node: NodeFact, logic: Logic) -> NodeFact:
    """For a trial. The clouds' disk drivers will copy its zone to labels of their own, which their volumes select."""
    zone = node["labels"].get(names.ZONE) if logic.binds_volumes else None
    return node | {"labels": dict.fromkeys(names.DRIVER_ZONES, zone) | node["labels"]} if zone else node


def placeholder(launch: str) -> str:
    """What a node is called until it registers. No Node's name has a slash."""
    return f"launch/{launch}"


def key_of_node(labels: Mapping[str, str]) -> OfferKey:
    pool, kind, zone = (labels.get(key, "") for key in (names.POOL, names.INSTANCE_TYPE, names.ZONE))
    return OfferKey(pool, kind, zone, labels.get(names.CAPACITY_TYPE, "on-demand"))


def revision_of(declared: Json) -> str:
    """Of what a running node cannot follow. A node that was bought under another revision has drifted."""
    parameters = declared.get("provider", {}).get("parameters", {})
    return key_of(canonical([declared.get("labels", {}), declared.get("taints", []), parameters]))[:10]


def offers_of(declared: Json) -> Iterator[Offer]:
    pool = declared["name"]
    of_pool = {**_USUAL_LABELS, **declared.get("labels", {})}
    own = {names.POOL: pool, names.POOL_REVISION: revision_of(declared)}
    taints = [(each["key"], each["value"], each["effect"]) for each in declared.get("taints", ())]
    for kind in declared["types"]:
        allocatable = {name: in_units(name, thousandths(text)) for name, text in kind["allocatable"].items()}
        allocatable.setdefault("pods", _USUAL_PODS)
        name, capacity_type, price = kind["name"], kind["capacityType"], in_millionths(kind["price"])
        labels = (
            of_pool | kind.get("labels", {}) | own | {names.INSTANCE_TYPE: name, names.CAPACITY_TYPE: capacity_type}
        )
        devices = devices_of_type(declared.get("devices", ()), name)
        for zone in kind.get("zones") or declared["zones"] or [""]:
            in_zone = {**labels, names.ZONE: zone} if zone else labels
            yield Offer(OfferKey(pool, name, zone, capacity_type), price, allocatable, in_zone, taints, devices)
