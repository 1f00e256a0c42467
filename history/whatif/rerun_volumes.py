"""Stands in for the PersistentVolume controller and the provisioners of a rerun. They act at once, and never fail.

A claim that was bound when first seen, or by Kubernetes alone, is shown as recorded. One that waited for a scheduler
is bound as the rerun says, and the volume that it really got stays free, or is never made.
"""

from collections import Counter
from collections.abc import Mapping

from deadreckon.core.placement.volumes.claims import Want, class_name, is_reserved_for, named_volume
from deadreckon.history.whatif.mirror import Mirror, without
from deadreckon.history.whatif.recorded_claims import ClaimId, RecordedClaims, claim_of, id_of, volume_claims
from deadreckon.history.whatif.rerun_capacity import RerunCapacity
from deadreckon.schemas.base import Json
from deadreckon.schemas.kinds.claim import CLAIM
from deadreckon.schemas.kinds.storage import STORAGE_CAPACITY, STORAGE_CLASS
from deadreckon.schemas.kinds.volume import MIGRATED_TO, VOLUME

_ZONE = "topology.kubernetes.io/zone"
_BINDING = ("named", "bindCompleted", "selectedNode", "lost")


class RerunVolumes:
    def __init__(
        self, mirrors: Mapping[str, Mirror], past: RecordedClaims, capacity: RerunCapacity, nodes: Mapping[str, Json]
    ) -> None:
        """`nodes` are all that the history has."""
        self._claims, self._volumes = mirrors[CLAIM.name], mirrors[VOLUME.name]
        self._classes, self._capacities = mirrors[STORAGE_CLASS.name].given, mirrors[STORAGE_CAPACITY.name].given
        self._past, self._capacity, self._recorded_nodes = past, capacity, nodes
        # What the rerun has bound: each claim's volume, and each such volume by its name.
        self._volume_of: dict[ClaimId, str] = {}
        self._bound: dict[str, Json] = {}
        # Volumes as they were until a scheduler really chose them.
        self._unchosen: dict[str, Json] = {}
        self._deleted: set[ClaimId] = set()
        # By a claim's key: the volume that names it, and how often its pod has been replaced.
        self._reserved: dict[str, str] = {}
        self._renewals = Counter[str]()
        self._followed: set[str] = set()
        # No history tells what becomes of these.
        self.added: set[ClaimId] = set()
        # By class: the labels that confine its volumes.
        self._topology: dict[str, list[str]] = {}

    def claim_given(self, key: str, before: Json | None, claim: Json | None) -> None:
        if before and (claim is None or claim["uid"] != before["uid"]):
            self._deleted.add(id_of(before))
            self._renewals.pop(key, None)
            self._followed.discard(key)
            self._capacity.really_ordered(before, None)
            if volume := self._past.volume_of.get(id_of(before)):
                self._volumes.touch(volume["name"])
            before = None
        is_undecided = claim and self._past.is_open(id_of(claim)) and not named_volume(claim)
        if claim and is_undecided and claim.get("selectedNode") != (before or {}).get("selectedNode"):
            self._capacity.really_ordered(claim, self._recorded_nodes.get(claim.get("selectedNode", "")))

    def volume_given(self, name: str, volume: Json) -> None:
        if "claim" in volume and "disk" in volume and class_name(volume):
            term = next(iter(volume["nodeAffinity"] or ()), ())
            self._topology[class_name(volume)] = [label for label, operator, _ in term if operator == "In"]
        if self._is_withheld(volume):
            return
        self._unchosen[name] = volume
        if key := claim_of(volume)[0]:
            self._reserved[key] = name
            self._claims.touch(key)

    def _is_withheld(self, volume: Json) -> bool:
        claim = claim_of(volume)
        return claim in self._past.volume_of and claim not in self._deleted and self._past.is_open(claim)

    def follow(self, pod: Json) -> None:
        """It goes where it really went, so its claims get what they really got."""
        for key in volume_claims(pod):
            self._followed.add(key)
            self._claims.touch(key)

    def contradicts(self, pod: Json) -> bool:
        for claim in map(id_of, filter(None, map(self._claims.shown.get, volume_claims(pod)))):
            if real := self._past.is_open(claim) and self._past.volume_of.get(claim):
                ours = self._volume_of.get(claim)
                if ours != real["name"] and (ours or real["name"] in self._bound):
                    return True
        return False

    def renew(self, pod: Json) -> None:
        """Its replacement gets ephemeral volumes of its own."""
        for name in pod["shape"].get("ephemeral", {}).get("claims", ()):
            self._renewals[key := f"{pod['namespace']}/{name}"] += 1
            self._claims.touch(key)

    def provision(self, claim: Json, node: Json) -> None:
        real = self._past.volume_of.get(id_of(claim))
        is_as_it_was = real and self._past.selected_node.get(id_of(claim)) == node["name"]
        self.bind(claim, real if real and is_as_it_was else self._new_volume(claim, self._reach(claim, node)))
        self._capacity.take(claim, node)

    def _reach(self, claim: Json, node: Json) -> list[object] | None:
        """A class does not say what confines its volumes. Its other volumes, capacities or topologies suggest it."""
        labels = self._topology.get(class_name(claim))
        if labels is None:
            terms = [self._capacities[key]["topology"] for key in self._capacity.serving(claim, node)]
            terms += self._classes[class_name(claim)]["topologies"] or ()
            labels = sorted({label for term in terms for label, _, _ in term}) or [_ZONE]
        known = dict.fromkeys(label if label in node["labels"] else _ZONE for label in labels)
        term = [(label, "In", (node["labels"][label],)) for label in known if label in node["labels"]]
        return [term] if term else None

    def _new_volume(self, claim: Json, reach: object) -> Json:
        name, provisioner = f"made-for-{claim['uid']}", self._classes[class_name(claim)]["provisioner"]
        plugin = provisioner if provisioner in MIGRATED_TO else ""
        disk = MIGRATED_TO.get(provisioner, provisioner), name, plugin
        return {"name": name, "uid": name, "nodeAffinity": reach, "disk": disk, "traits": claim["traits"]}

    def bind(self, claim: Json, volume: Json) -> None:
        name = self._volume_of[id_of(claim)] = volume["name"]
        self._bound[name] = without(volume, "isFree", "labels") | {"claim": id_of(claim), "holdsData": True}
        self._claims.touch(id_of(claim)[0])
        self._volumes.touch(name)

    def claim_as_it_would_be(self, key: str, nodes: Mapping[str, Json]) -> Json | None:
        claim, shown = self._claims.given.get(key), self._claims.shown.get(key)
        # Of an unknown class, the old volume is the best guess at the new one.
        is_renewed = claim is not None and key in self._renewals and class_name(claim) in self._classes
        if claim and is_renewed:
            claim = {**claim, "uid": f"{claim['uid']}+{self._renewals[key]}"}
        is_new = not (shown and claim and shown["uid"] == claim["uid"])
        if shown and is_new and (name := self._volume_of.pop(id_of(shown), None)):
            del self._bound[name]
            self._volumes.touch(name)
            self._capacity.give_back(id_of(shown))
        # Without `traits` it was read under an older logic, as it may be again after lost history.
        if claim is None or "traits" not in claim:
            return claim
        if not (is_renewed or id_of(claim) in self.added or self._past.is_open(id_of(claim))):
            return claim
        # A node that was selected before the claim was first seen is no choice of the rerun's.
        selected = nodes.get(claim.get("selectedNode", "")) if is_new and not is_renewed else None
        earlier = self._past.unbound.get(id_of(self._claims.given[key]), {})
        claim = without(claim, *_BINDING) | {"volume": ""}
        claim |= {"selector": earlier["selector"]} if "selector" in earlier else {}
        if id_of(claim) not in self._volume_of:
            self._serve(key, claim, selected)
        if (name := self._volume_of.get(id_of(claim))) is None:
            return claim
        bound = {"named": name, "bindCompleted": True} if "terminating" in claim else {"volume": name}
        return without(claim, "selector") | bound

    def _serve(self, key: str, claim: Json, selected: Json | None) -> None:
        """What happens to an unbound claim without a write of the rerun's."""
        past, want, storage_class = self._past, Want.of(claim), self._classes.get(class_name(claim))
        reserved = self._unchosen.get(self._reserved.get(key, ""))
        real = past.volume_of.get(id_of(claim)) if key in self._followed else None
        if real and real["name"] not in self._bound:
            self.bind(claim, real)
            if node := self._recorded_nodes.get(past.selected_node.get(id_of(claim), "")):
                self._capacity.take(claim, node)
        elif reserved and self._is_there(reserved) and is_reserved_for(reserved, key, claim):
            if want.could_use(reserved):
                self.bind(claim, reserved)
        elif storage_class and storage_class["waitsForConsumer"]:
            if selected and storage_class["provisioner"]:
                self.provision(claim, selected)
        elif suitable := [
            (each["traits"]["bytes"], name)
            for name, each in self._unchosen.items()
            if "isFree" in each and class_name(each) == class_name(claim) and self._is_there(each)
            if want.is_met_by(each)
        ]:
            self.bind(claim, self._unchosen[min(suitable)[1]])
        elif storage_class and storage_class["provisioner"]:
            self.bind(claim, self._new_volume(claim, storage_class["topologies"]))

    def _is_there(self, volume: Json) -> bool:
        return volume["name"] in self._volumes.given and volume["name"] not in self._bound

    def volume_as_it_would_be(self, name: str) -> Json | None:
        if name in self._bound:
            return self._bound[name]
        volume = self._volumes.given.get(name)
        if volume and self._is_withheld(volume):
            return self._unchosen.get(name)
        if volume:
            self._unchosen[name] = volume
        else:
            self._unchosen.pop(name, None)
        return volume
