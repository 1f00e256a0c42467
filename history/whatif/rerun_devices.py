"""Stands in for the controller of ResourceClaims in a rerun.

A claim starts with the status that it had when first seen. From then on it is allocated as the rerun says, or as it
really was for a pod that goes where it really went, and is deallocated as soon as its last pod has left.
"""

from collections import defaultdict
from itertools import groupby

import orjson

from deadreckon.core.placement.devices.holdings import devices_of
from deadreckon.history.whatif.mirror import Mirror, without
from deadreckon.history.whatif.recorded_claims import RecordedClaims, device_claims
from deadreckon.schemas.base import Json
from deadreckon.schemas.concerns.devices import ClaimProtect, ClaimRelease, ClaimReserve
from deadreckon.schemas.kinds.resource_claim import CLAIM_FINALIZER, RESOURCE_CLAIM
from deadreckon.schemas.objects import fact_of

_STATUS = ("uid", "finalizers", "reservedFor", "allocation")


def as_placed(pod: Json) -> Json:
    """With the mark that a claim from a template has while, and only while, its pod has a node."""
    mark = {"forSuccessor": True} if "node" in pod else {}
    uses = [without(use, "forSuccessor") | (mark if "template" in use else {}) for use in pod["shape"]["deviceClaims"]]
    return {**pod, "shape": {**pod["shape"], "deviceClaims": uses}}


def declared_slices(node: str, declared: str) -> list[Json]:
    """What the drivers of a bought node publish, from its `expectedDevices`."""
    groups = sorted(orjson.loads(declared), key=lambda group: group["driver"])
    slices = []
    for driver, of_driver in groupby(groups, key=lambda group: group["driver"]):
        each_device = (group for group in of_driver for _ in range(group["count"]))
        devices = [
            {"name": f"device-{number:03}", "attributes": group["attributes"], "capacity": group["capacity"]}
            for number, group in enumerate(each_device)
        ]
        pool = {"driver": driver, "pool": node, "generation": 1, "sliceCount": 1, "node": node}
        slices.append({"name": f"{node}-{driver}", "uid": f"bought:{node}:{driver}", **pool, "devices": devices})
    return slices


def slice_on(node: str, original: Json) -> Json:
    """Another node's slice, as this one would publish it."""
    pool = node if original["pool"] == original["node"] else f"{node}-{original['pool']}"
    return original | {
        "name": f"{node}-{original['name']}",
        "uid": f"{node}:{original['uid']}",
        "node": node,
        "pool": pool,
    }


class RerunDevices:
    def __init__(self, claims: Mirror, past: RecordedClaims) -> None:
        self._claims, self._past = claims, past
        self._status: dict[str, Json] = {}
        # By a claim's key and a pod's UID: whether that pod of the rerun may still have it.
        self._users: dict[tuple[str, str], bool] = {}
        self._followers: defaultdict[str, list[Json]] = defaultdict(list)
        # device: the last claim to which the rerun gave it
        self._chosen: dict[str, str] = {}

    def use(self, pod: Json) -> None:
        for key in device_claims(pod):
            self._users.setdefault((key, pod["uid"]), True)

    def leave(self, pod: Json) -> None:
        for key in device_claims(pod):
            self._users[key, pod["uid"]] = False
            self._claims.touch(key)

    def follow(self, pod: Json) -> None:
        for key in device_claims(pod):
            self._followers[key].append(pod)
            self._claims.touch(key)

    def contradicts(self, pod: Json) -> bool:
        """Whether the rerun has given its claim other devices, or its real devices to another claim."""
        for key in device_claims(pod):
            if (allocation := self._past.allocations.get((key, pod["uid"]))) is None:
                continue
            real, ours = devices_of({"allocation": allocation}), devices_of(self._status.get(key))
            if set(ours) != set(real) if ours else any(map(self._is_chosen, real)):
                return True
        return False

    def _is_chosen(self, device: str) -> bool:
        key = self._chosen.get(device, "")
        status = self._status.get(key)
        # Its last pod may have left within this very moment.
        users = (self._users.get((key, uid), True) for *_, uid in (status["reservedFor"] if status else ()))
        return device in devices_of(status) and any(users)

    def write(self, key: str, order: ClaimProtect | ClaimReserve | ClaimRelease) -> None:
        status = self._status[key]
        self._claims.touch(key)
        if isinstance(order, ClaimProtect):
            status["finalizers"] = list(order.finalizers)
            return
        stated: Json = {"reservedFor": list(order.reserved_for)}
        if isinstance(order, ClaimReserve) and order.allocation:
            stated["allocation"] = order.allocation
        written = fact_of(RESOURCE_CLAIM.name, {"metadata": {"name": order.name}, "status": stated})
        for *_, uid in set(written["reservedFor"]) - set(map(tuple, status["reservedFor"])):
            self._users[key, uid] = True
        status |= {field: written[field] for field in ("reservedFor", "allocation") if field in written}
        self._chosen |= dict.fromkeys(devices_of(written), key)
        if not status["reservedFor"]:
            status.pop("allocation", None)

    def as_it_would_be(self, key: str) -> Json | None:
        if (claim := self._claims.given.get(key)) is None:
            self._status.pop(key, None)
            return None
        status = self._status.get(key)
        if status is None or status["uid"] != claim["uid"]:
            status = self._status[key] = {field: claim[field] for field in _STATUS if field in claim}
        real = {each[3]: each for each in claim["reservedFor"]}
        before = status["reservedFor"]
        consumers = {each[3]: each for each in before if self._users.get((key, each[3]), each[3] in real)}
        if not consumers and (before or "allocation" not in claim):
            status.pop("allocation", None)
        arrivals = [(each, claim.get("allocation")) for each in real.values() if tuple(each[:2]) != ("", "pods")]
        for pod in self._followers.pop(key, ()):
            if self._users.get((key, pod["uid"])):
                arrivals.append((("", "pods", pod["name"], pod["uid"]), self._past.allocations.get((key, pod["uid"]))))
        for consumer, allocation in arrivals:
            if allocation:
                consumers[consumer[3]] = consumer
                status.setdefault("allocation", allocation)
                status["finalizers"] = list(dict.fromkeys([*status["finalizers"], CLAIM_FINALIZER]))
        status["reservedFor"] = list(consumers.values())
        return without(claim, "allocation") | status
