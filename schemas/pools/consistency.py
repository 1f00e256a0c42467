"""What is wrong between the fields of a declaration, each of which is valid by itself."""

from collections.abc import Iterator
from difflib import get_close_matches

from deadreckon.schemas import limits, names
from deadreckon.schemas.base import Json, quoted
from deadreckon.schemas.quantity import thousandths

# The path of a field, and what is wrong with it.
Mistake = tuple[tuple[str | int, ...], str]

_SET_BY_US = {
    names.POOL: "it is the pool's name",
    names.LAUNCH: "it is the id of the node's launch",
    names.POOL_REVISION: "deadreckon sets it",
    names.HOSTNAME: "each node has its own",
    names.ZONE: "state `zones` instead",
    names.INSTANCE_TYPE: "it is the type's `name`",
    names.CAPACITY_TYPE: "state the type's `capacityType` instead",
}
_LEAST_MEMORY = thousandths("1Mi")


def offer_count(declared: Json) -> int:
    return sum(len(kind.get("zones") or declared["zones"]) or 1 for kind in declared["types"])


def mistakes_in(declared: Json) -> Iterator[Mistake]:
    for limit, amount in (
        (limits.POOL_TYPES, len(declared["types"])),
        (limits.POOL_OFFERS, offer_count(declared)),
        (limits.POOL_BYTES, limits.size_of(declared)),
    ):
        if amount > limit.most:
            yield ("types",), f"has {limit}; choose fewer, or split the pool"
    yield from _repeated(("zones",), declared["zones"])
    yield from _reserved((), declared.get("labels", {}), {})
    yield from _in_taints(declared)
    yield from _in_types(declared)
    yield from _in_resources(declared)
    yield from _in_demands(declared)
    yield from _in_devices(declared)


def _in_devices(declared: Json) -> Iterator[Mistake]:
    known = {kind["name"] for kind in declared["types"]}
    totals = dict.fromkeys(known, 0)
    for number, devices in enumerate(declared.get("devices", ())):
        for name in devices.get("types", sorted(known)):
            if name not in known:
                yield ("devices", number, "types"), f"{quoted(name)} is not a type of the pool"
                continue
            totals[name] += devices["count"]
            if totals[name] > limits.SLICE_DEVICES.most:
                yield ("devices", number, "count"), f"gives {quoted(name)} {limits.SLICE_DEVICES}"


def _repeated(path: tuple[str | int, ...], values: list[str]) -> Iterator[Mistake]:
    for index, value in enumerate(values):
        if value in values[:index]:
            yield (*path, index), f"{value} is stated twice"


def _reserved(path: tuple[str | int, ...], labels: Json, implied: Json) -> Iterator[Mistake]:
    for key, value in labels.items():
        if key in _SET_BY_US and value != implied.get(key):
            yield (*path, "labels", key), f"is reserved: {_SET_BY_US[key]}"


def _in_taints(declared: Json) -> Iterator[Mistake]:
    seen = set()
    for field in ("taints", "startupTaints"):
        for index, taint in enumerate(declared.get(field, ())):
            if (taint["key"], taint["effect"]) in seen:
                yield (field, index), f"a node has {taint['key']} only once with the effect {taint['effect']}"
            if taint["key"] in (names.DISRUPTED, names.PREEMPTING):
                yield (field, index, "key"), f"{taint['key']} is reserved: deadreckon sets and removes it"
            seen.add((taint["key"], taint["effect"]))


def _in_types(declared: Json) -> Iterator[Mistake]:
    offered = set()
    for index, kind in enumerate(declared["types"]):
        name, capacity_type, path = kind["name"], kind["capacityType"], ("types", index)
        implied = {names.INSTANCE_TYPE: name, names.CAPACITY_TYPE: capacity_type}
        yield from _reserved(path, kind.get("labels", {}), implied)
        if kind.get("zones") == []:
            yield (*path, "zones"), "is empty; leave it out for all of the pool's zones, or leave the type out"
        for zone in kind.get("zones") or declared["zones"] or [""]:
            if zone and zone not in declared["zones"]:
                yield (
                    (*path, "zones"),
                    f"{zone} is not among the pool's zones: {', '.join(declared['zones']) or 'none'}",
                )
            if (name, zone, capacity_type) in offered:
                yield (*path, "name"), f"{name} is stated twice as {capacity_type}" + (zone and f" in zone {zone}")
            offered.add((name, zone, capacity_type))


def _in_resources(declared: Json) -> Iterator[Mistake]:
    """A resource that a type lacks counts as none of it, so the type would never be bought."""
    usual = [name for name in ("cpu", "memory") if any(name in kind["allocatable"] for kind in declared["types"])]
    for index, kind in enumerate(declared["types"]):
        path, has = ("types", index, "allocatable"), kind["allocatable"]
        # A host of VMs may count only its slots.
        for name in () if names.VM_SLOTS in has else usual if "cpu" in usual else ("cpu",):
            if name not in has:
                yield (*path, name), f"is required: no pod that requests {name} would fit {kind['name']}"
        for name in ("cpu", "pods"):
            if name in has and not thousandths(has[name]):
                yield (*path, name), "should be above zero"
        if "memory" in has and thousandths(has["memory"]) < _LEAST_MEMORY:
            yield (*path, "memory"), f"{quoted(has['memory'])} is less than 1Mi; give its unit, as in 8Gi"
        if thousandths(has.get("pods", "0")) % 1000:
            yield (*path, "pods"), "should be a whole number"


def _in_demands(declared: Json) -> Iterator[Mistake]:
    known = sorted({"pods", *(name for kind in declared["types"] for name in kind["allocatable"])})
    for name in declared.get("limits", ()):
        if name not in (allowed := ["nodes", "price", *known]):
            yield ("limits", name), _unknown(name, allowed)
    if headroom := declared.get("headroom"):
        if not any(map(thousandths, headroom["requests"].values())):
            yield ("headroom", "requests"), "should request something, such as cpu: 1"
        for name in headroom["requests"]:
            if name not in known:
                yield ("headroom", "requests", name), _unknown(name, known)
        wanted = {name: thousandths(text) for name, text in headroom["requests"].items() if name != "pods"}
        sizes = (kind["allocatable"] for kind in declared["types"])
        if not any(all(thousandths(has.get(name, "0")) >= wanted[name] for name in wanted) for has in sizes):
            yield ("headroom", "requests"), "fit no type of this pool; they are those of one pod, not of all"


def _unknown(name: str, known: list[str]) -> str:
    similar = get_close_matches(name[:64].lower(), known, n=1)
    remedy = f"did you mean {similar[0]}?" if similar else f"there are {', '.join(known[:10])}"
    return f"no type of this pool has that resource; {remedy}"
