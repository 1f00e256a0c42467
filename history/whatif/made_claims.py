"""The claims that Kubernetes would make for a pod that is in no history: an added one, or a rerun's room."""

from collections.abc import Iterator, Mapping

from deadreckon.core.placement.volumes.claims import class_name, named_volume
from deadreckon.history.whatif.mirror import without
from deadreckon.history.whatif.recorded_claims import key_of, volume_claims
from deadreckon.history.whatif.rerun_objects import RerunObjects
from deadreckon.schemas.base import BadInput, Json
from deadreckon.schemas.kinds.claim import CLAIM
from deadreckon.schemas.kinds.resource_claim import CLAIM_TEMPLATE, RESOURCE_CLAIM
from deadreckon.schemas.kinds.storage import STORAGE_CLASS
from deadreckon.schemas.kinds.volume import VOLUME
from deadreckon.schemas.objects import fact_of

_NO_CLASSES = "the source has no such bound claim, and no StorageClass"
_NO_DEFAULT = "no class is named, and a history does not show the default; also --add the default StorageClass"


class MadeClaims:
    def __init__(self, objects: RerunObjects) -> None:
        self._objects = objects
        self.default_class = ""
        # By key: added claims that would get the default class, which is not known.
        self._classless: set[str] = set()

    def add(self, manifest: Json) -> None:
        """A PersistentVolumeClaim, as the API server would admit it."""
        claim = fact_of(CLAIM.name, manifest)
        if not class_name(claim) and "storageClassName" not in manifest.get("spec", {}):
            claim["traits"]["storageClass"] = self.default_class
            if not self.default_class:
                self._classless.add(key_of(claim))
        self._objects.add(CLAIM.name, claim)

    def make_for(self, pod: Json, spec: Json, templates: Mapping[str, Json]) -> None:
        """`templates` are a StatefulSet's, by name. The pod is changed to name its claims."""
        for name, template in templates.items():
            claim = f"{name}-{pod['name']}"
            pod["shape"]["claims"] = sorted({*pod["shape"].get("claims", ()), claim})
            if f"{pod['namespace']}/{claim}" not in self._objects.of(CLAIM.name):
                self._from_template(pod, claim, template, [], f"volumeClaimTemplates[{name}]")
        owner = {"kind": "Pod", "name": pod["name"], "uid": pod["uid"], "controller": True}
        for volume in spec.get("volumes") or ():
            if (ephemeral := volume.get("ephemeral")) is not None:
                name, template = volume.get("name", ""), ephemeral.get("volumeClaimTemplate", {})
                self._from_template(pod, f"{pod['name']}-{name}", template, [owner], f"volumes[{name}]")
        for number, use in enumerate(pod["shape"].get("deviceClaims", ())):
            if found := self._objects.of(CLAIM_TEMPLATE.name).get(f"{pod['namespace']}/{use.get('template')}"):
                use |= {"claim": f"{pod['name']}-{use['template']}-{number + 1}", "owner": pod["uid"]}
                identity = {"name": use["claim"], "uid": f"{pod['uid']}:{number}", "owner": pod["uid"]}
                self._objects.add(RESOURCE_CLAIM.name, {**found, **identity, "finalizers": [], "reservedFor": []})

    def _from_template(self, pod: Json, name: str, template: object, owners: list[Json], path: str) -> None:
        if not isinstance(template, dict) or not isinstance(stated := template.get("metadata", {}), dict):
            raise BadInput(path, "should have a claim's metadata and spec")
        identity = {"name": name, "namespace": pod["namespace"], "uid": f"{pod['uid']}:{name}"}
        try:
            self.add({**without(template, "status"), "metadata": {**stated, **identity, "ownerReferences": owners}})
        except BadInput as error:
            raise error.within(path) from None

    def drop_unchecked(self, pod: Json) -> dict[str, str]:
        """Takes out of the pod the claims of which too little is known, and returns why, by their names."""
        shape = pod["shape"]
        doubts = {name: self._doubt(f"{pod['namespace']}/{name}") for name in shape.pop("claims", ())}
        if checked := [name for name, doubt in doubts.items() if not doubt]:
            shape["claims"] = checked
        return {name: doubt for name, doubt in doubts.items() if doubt}

    def immediate_classes(self, pod: Json) -> Iterator[str]:
        """Of its unbound claims. Their provisioners choose a zone by themselves."""
        for claim in filter(None, map(self._objects.of(CLAIM.name).get, volume_claims(pod))):
            found = self._objects.of(STORAGE_CLASS.name).get(class_name(claim))
            if found and found["provisioner"] and not (found["waitsForConsumer"] or named_volume(claim)):
                yield found["name"]

    def _doubt(self, key: str) -> str:
        objects = self._objects
        claim = objects.mirrors[CLAIM.name].shown.get(key) or objects.of(CLAIM.name).get(key)
        if claim and named_volume(claim) in objects.mirrors[VOLUME.name].shown:
            return ""
        if not objects.of(STORAGE_CLASS.name):
            return _NO_CLASSES
        return _NO_DEFAULT if key in self._classless else ""
