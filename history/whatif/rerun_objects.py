"""The claims, volumes, devices and pod groups of a rerun, and the writes to them.

An object that was deleted once its pods had run stays until those pods have left the rerun too.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping

from deadreckon.core.placement.volumes.claims import named_volume
from deadreckon.history.whatif.agenda import Agenda
from deadreckon.history.whatif.mirror import Mirror
from deadreckon.history.whatif.presence import FOLLOWED_KINDS
from deadreckon.history.whatif.recorded_claims import claim_of, device_claims, id_of, key_of, volume_claims
from deadreckon.history.whatif.rerun_capacity import RerunCapacity
from deadreckon.history.whatif.rerun_devices import RerunDevices
from deadreckon.history.whatif.rerun_volumes import RerunVolumes
from deadreckon.history.whatif.simulated_pod import SimulatedPod
from deadreckon.history.whatif.workload import Recording
from deadreckon.schemas.base import Json
from deadreckon.schemas.concerns.devices import ClaimProtect, ClaimRelease, ClaimReserve
from deadreckon.schemas.concerns.preparation import GuardedWrite, WriteWithdraw
from deadreckon.schemas.concerns.volumes import VolumeBind, VolumeProvision
from deadreckon.schemas.kinds.claim import CLAIM
from deadreckon.schemas.kinds.pod_group import POD_GROUP
from deadreckon.schemas.kinds.resource_claim import RESOURCE_CLAIM
from deadreckon.schemas.kinds.storage import ATTACHMENT, STORAGE_CAPACITY
from deadreckon.schemas.kinds.volume import VOLUME

# A kind and a key.
_Ref = tuple[str, str]


def _used_by(pod: Json) -> Iterator[_Ref]:
    yield from ((CLAIM.name, key) for key in volume_claims(pod))
    yield from ((RESOURCE_CLAIM.name, key) for key in device_claims(pod))
    if gang := pod["shape"].get("gang"):
        yield POD_GROUP.name, f"{pod['namespace']}/{gang['name'].partition(':')[0]}/{gang['api']}"


def uses_objects(pod: Json) -> bool:
    shape = pod["shape"]
    return "claims" in shape or "deviceClaims" in shape or "gang" in shape


class RerunObjects:
    def __init__(self, agenda: Agenda, recording: Recording) -> None:
        self._past = recording.claims
        self.mirrors = mirrors = {kind.name: Mirror(agenda, kind) for kind in FOLLOWED_KINDS}
        self._capacity = RerunCapacity(agenda, mirrors[STORAGE_CAPACITY.name])
        self._volumes = RerunVolumes(mirrors, self._past, self._capacity, recording.nodes)
        self._devices = RerunDevices(mirrors[RESOURCE_CLAIM.name], self._past)
        self._users: defaultdict[_Ref, dict[SimulatedPod, None]] = defaultdict(dict)
        # The pods that each waits for, and what it then becomes.
        self._overdue: dict[_Ref, tuple[list[SimulatedPod], Json | None]] = {}
        self._has_pod_left = False

    def of(self, kind: str) -> Mapping[str, Json]:
        return self.mirrors[kind].given

    def observe(self, kind: str, fact: Json, deleted: bool) -> None:
        ref, becomes = (kind, key_of(fact)), None if deleted else fact
        waits_for = self._overdue[ref][0] if ref in self._overdue else []
        if not waits_for and (deleted or "terminating" in fact):
            users = self._users.get((CLAIM.name, claim_of(fact)[0]) if kind == VOLUME.name else ref, ())
            waits_for = [each for each in users if each.recorded_pod.node]
        if waits_for:
            self._overdue[ref] = waits_for, becomes
        else:
            self._put(*ref, becomes)

    def add(self, kind: str, fact: Json) -> None:
        """One that the history does not have."""
        if kind == CLAIM.name and not named_volume(fact):
            self._volumes.added.add(id_of(fact))
        self._overdue.pop((kind, key_of(fact)), None)
        self._put(kind, key_of(fact), fact)

    def _put(self, kind: str, key: str, fact: Json | None) -> None:
        mirror = self.mirrors[kind]
        before = mirror.given.pop(key, None)
        mirror.touch(key)
        if fact:
            mirror.given[key] = fact
        if kind == CLAIM.name:
            self._volumes.claim_given(key, before, fact)
        elif kind == VOLUME.name and fact:
            self._volumes.volume_given(key, fact)
        elif kind == STORAGE_CAPACITY.name and fact:
            self._capacity.reported(key, fact)

    def use(self, simulated: SimulatedPod) -> None:
        self._devices.use(simulated.pod)
        for ref in _used_by(simulated.pod):
            self._users[ref][simulated] = None

    def leave(self, simulated: SimulatedPod) -> None:
        self._has_pod_left = True
        self._devices.leave(simulated.pod)
        for ref in _used_by(simulated.pod):
            self._users[ref].pop(simulated, None)

    def renew(self, pod: Json) -> None:
        """It had a node, or really got one, and is to be placed afresh."""
        self._devices.leave(pod)
        self._volumes.renew(pod)

    def follow(self, pod: Json) -> None:
        self._volumes.follow(pod)
        self._devices.follow(pod)

    def contradicts(self, pod: Json) -> bool:
        """Whether it can no longer have the volumes and devices that it really had."""
        return self._volumes.contradicts(pod) or self._devices.contradicts(pod)

    def write(self, order: GuardedWrite, nodes: Mapping[str, Json]) -> None:
        mirror = self.mirrors[order.kind if isinstance(order, WriteWithdraw) else order.KIND]
        key = "/".join(filter(None, (order.namespace, order.name)))
        if (found := mirror.shown.get(key)) is None or found["version"] != order.version:
            return
        match order:
            case VolumeBind() if claim := self.mirrors[CLAIM.name].shown.get(f"{order.claim_namespace}/{order.claim}"):
                self._volumes.bind(claim, found)
            case VolumeProvision() if order.node in nodes:
                self._volumes.provision(found, nodes[order.node])
            case ClaimProtect() | ClaimReserve() | ClaimRelease():
                self._devices.write(key, order)
            case _:
                mirror.rewrite(key)

    def show_changes(self, nodes: Mapping[str, Json]) -> None:
        if self._has_pod_left:
            self._has_pod_left = False
            for ref in [ref for ref, (pods, _) in self._overdue.items() if all(each.gone for each in pods)]:
                self._put(*ref, self._overdue.pop(ref)[1])
        while stale := [(kind, mirror) for kind, mirror in self.mirrors.items() if mirror.is_stale]:
            views: dict[str, Callable[[str], Json | None]] = {
                CLAIM.name: lambda key: self._volumes.claim_as_it_would_be(key, nodes),
                VOLUME.name: self._volumes.volume_as_it_would_be,
                STORAGE_CAPACITY.name: self._capacity.as_it_would_be,
                RESOURCE_CLAIM.name: self._devices.as_it_would_be,
                ATTACHMENT.name: self._attachment,
            }
            for kind, mirror in stale:
                for key in mirror.take_stale():
                    mirror.show(key, views.get(kind, mirror.given.get)(key))

    def _attachment(self, name: str) -> Json | None:
        """The volumes of the history's pods follow them at once. Any other stays attached as it really did."""
        found = self.of(ATTACHMENT.name).get(name)
        volume = found and self.of(VOLUME.name).get(found["volume"])
        return found if volume and claim_of(volume)[0] not in self._past.used else None
