"""Whole room templates, which Kafka never sees.

Each template that the model accepts is copied from its Fleet to a ControllerRevision that the Fleet owns. Rooms of the
version in force can then still be made after an edit that was refused, and those of the last version that served
after any number of broken ones.
"""

from deadreckon.cluster.actuator.calls import CallRefused, Calls
from deadreckon.cluster.client.api import FLEETS, REVISIONS
from deadreckon.schemas import names
from deadreckon.schemas.base import Json
from deadreckon.schemas.fleet_objects import digest_of

FINALIZER = "deadreckon.io/rooms"

_KEPT_REVISIONS = 5
_CACHED = 1000


def owned_by(fleet: str, uid: str) -> list[Json]:
    return [{"apiVersion": "deadreckon.io/v1alpha1", "kind": "Fleet", "name": fleet, "uid": uid, "controller": True}]


def _revision_name(fleet: str, uid: str, digest: str) -> str:
    return f"{fleet}-{digest_of([uid, digest])}"


class Templates:
    def __init__(self) -> None:
        self._cache: dict[tuple[str, str], Json] = {}
        # By the Fleet's UID: the digest last copied.
        self._copied: dict[str, str] = {}
        # And the digest at which its copies were last pruned.
        self._pruned: dict[str, str] = {}

    async def find(self, calls: Calls, namespace: str, name: str, uid: str, digest: str) -> Json | None:
        """None when the Fleet is gone or going. The result is shared, and not to be changed."""
        if template := self._cache.get((uid, digest)):
            return template
        fleet = await calls.get(FLEETS, namespace, name, uid)
        if fleet is None or fleet["metadata"].get("deletionTimestamp"):
            return None
        if digest_of(template := fleet["spec"].get("template")) == digest:
            await self.keep(calls, fleet)
        elif revision := await calls.get(REVISIONS, namespace, _revision_name(name, uid, digest)):
            template = revision["data"]
        else:
            raise CallRefused("the template in force was edited before a copy was kept; apply a valid Fleet again")
        # Before its first room, so that deleting the Fleet cannot take a match with it.
        await add_finalizer(calls, fleet)
        if len(self._cache) >= _CACHED:
            self._cache.clear()
        self._cache[uid, digest] = template
        return dict(template)

    async def keep(self, calls: Calls, fleet: Json) -> None:
        """Copy the Fleet's present template."""
        metadata, template = fleet["metadata"], fleet["spec"]["template"]
        namespace, uid, digest = metadata["namespace"], metadata["uid"], digest_of(template)
        if self._copied.get(uid) == digest:
            return
        name = _revision_name(metadata["name"], uid, digest)
        owners = owned_by(metadata["name"], uid)
        revision = {
            "apiVersion": "apps/v1",
            "kind": "ControllerRevision",
            "metadata": {
                "name": name,
                "labels": {names.FLEET: metadata["name"]},
                "ownerReferences": owners,
            },
            "revision": metadata["generation"],
            "data": template,
        }
        await calls.send("POST", REVISIONS.path(namespace), revision, expect=(409,))
        _remember(self._copied, uid, digest)

    async def prune(self, calls: Calls, fleet: Json, served: str) -> None:
        """Delete the oldest copies, but never the present one, nor the one whose digest is `served`."""
        metadata, digest = fleet["metadata"], digest_of(fleet["spec"]["template"])
        namespace, name, uid = metadata["namespace"], metadata["name"], metadata["uid"]
        if self._pruned.get(uid) == digest:
            return
        needed = {_revision_name(name, uid, each) for each in (digest, served) if each}
        selector = {"labelSelector": f"{names.FLEET}={name}"}
        found = (await calls.send("GET", REVISIONS.path(namespace), params=selector)).body.get("items") or ()
        others = [
            each["metadata"]
            for each in sorted(found, key=lambda each: -each["revision"])
            if each["metadata"]["name"] not in needed and each["metadata"].get("ownerReferences") == owned_by(name, uid)
        ]
        for old in others[_KEPT_REVISIONS - len(needed) :]:
            await calls.delete(REVISIONS, namespace, old["name"], old["uid"])
        _remember(self._pruned, uid, digest)


def _remember(digests: dict[str, str], uid: str, digest: str) -> None:
    if len(digests) >= _CACHED:
        digests.clear()
    digests[uid] = digest


async def add_finalizer(calls: Calls, fleet: Json) -> Json:
    """The Fleet as it is afterwards."""
    finalizers = fleet["metadata"].get("finalizers") or []
    if FINALIZER in finalizers or fleet["metadata"].get("deletionTimestamp"):
        return fleet
    return await calls.patch(FLEETS, fleet, {"metadata": {"finalizers": [*finalizers, FINALIZER]}})
