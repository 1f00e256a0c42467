"""The pod that each DaemonSet would put on a new node."""

from typing import cast

from typing_extensions import override

from deadreckon.core.inventory.profile import Profile
from deadreckon.core.kernel.concern import Listener
from deadreckon.core.kernel.state import State
from deadreckon.schemas.base import Json
from deadreckon.schemas.kinds.daemon_set import DAEMON_SET, DaemonSetFact
from deadreckon.schemas.kinds.pod import PodFact


def imagined_pod(namespace: str, name: str, shape: Json, scheduler: str = "") -> PodFact:
    identity = {"namespace": namespace, "name": name, "uid": f"imagined:{namespace}/{name}", "version": 0}
    return cast(PodFact, {**identity, "scheduler": scheduler, "phase": "Pending", "shape": shape})


class DaemonSets(Listener):
    def __init__(self, state: State) -> None:
        self._state = state
        self._profiles: dict[str, Profile] | None = None

    @override
    def object_changed(self, kind: str, key: str, before: Json | None) -> None:
        if kind == DAEMON_SET.name:
            self._profiles = None

    def profiles(self) -> dict[str, Profile]:
        """By namespace/name, in that order. It is the same object until a DaemonSet changes."""
        if self._profiles is None:
            rows = sorted(self._state.objects[DAEMON_SET.name].items())
            self._profiles = {
                key: self._profile(cast(DaemonSetFact, row.fact)) for key, row in rows if "terminating" not in row.fact
            }
        return self._profiles

    def _profile(self, daemon_set: DaemonSetFact) -> Profile:
        # Its controller picks nodes by taints and labels alone, whatever else the pod will need there.
        shape = {
            key: value
            for key, value in daemon_set["shape"].items()
            if key not in ("claims", "deviceClaims", "unsupported", "features")
        }
        pod = imagined_pod(daemon_set["namespace"], daemon_set["name"], shape)
        pod["resident"] = True
        if "labels" in daemon_set:
            pod["labels"] = daemon_set["labels"]
        return self._state.pods.profiles.of(pod)
