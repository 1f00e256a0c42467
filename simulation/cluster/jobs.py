"""The Job controller. A pod that fails or is deleted loses its work, and the next one starts from the beginning."""

from deadreckon.schemas.base import Json
from deadreckon.simulation.cluster import manifests, reading
from deadreckon.simulation.cluster.store import Change, merged
from deadreckon.simulation.cluster.world import World

_BACKOFF_LIMIT = 2


class Jobs:
    def __init__(self, world: World) -> None:
        self._world = world
        # By the UID of a Job's current pod: the Job's template, and which attempt that pod is.
        self._attempts: dict[str, tuple[Json, int]] = {}
        world.store.observe("Pod", self._on_pod)

    def run(self, template: Json, attempt: int = 0) -> None:
        """`template` is a pod's manifest, with the Job's name."""
        name = reading.name(template)
        metadata = {"name": f"{name}-{attempt}", "ownerReferences": manifests.owned_by("Job", name)}
        self._world.tally["Job pods"] += 1
        pod = self._world.store.create(merged(template, {"metadata": metadata}))
        self._attempts[reading.uid(pod)] = template, attempt

    def _on_pod(self, change: Change) -> None:
        pod = change.new
        if (change.deleted or not reading.active(pod)) and reading.uid(pod) in self._attempts:
            template, attempt = self._attempts.pop(reading.uid(pod))
            if reading.phase(pod) != "Succeeded" and attempt < _BACKOFF_LIMIT:
                self._world.soon(self.run, template, attempt + 1)
