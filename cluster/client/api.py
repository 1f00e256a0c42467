"""What the watcher, the actuator and the launcher need from an API server: raw JSON in, raw JSON out."""

import time
from collections.abc import AsyncGenerator, Mapping
from dataclasses import dataclass
from typing import Protocol
from urllib.parse import quote

from deadreckon.schemas.base import Json
from deadreckon.schemas.kinds.budget import BUDGET
from deadreckon.schemas.kinds.claim import CLAIM
from deadreckon.schemas.kinds.kind import Kind
from deadreckon.schemas.kinds.node import NODE
from deadreckon.schemas.kinds.pod import POD
from deadreckon.schemas.kinds.resource_claim import RESOURCE_CLAIM
from deadreckon.schemas.kinds.volume import VOLUME

JSON = "application/json"
APPLY_PATCH = "application/apply-patch+yaml"
JSON_PATCH = "application/json-patch+json"
MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"

Body = Json | list[Json] | None


class ConnectionLost(Exception):
    """No reply came. The request may have been applied, or still may be."""


@dataclass(slots=True)
class Reply:
    status: int
    body: Json

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def message(self) -> str:
        """The server's own words, on one line."""
        return " ".join(f"{self.status} {self.body.get('message') or self.body.get('reason') or ''}".split())[:900]


class KubeApi(Protocol):
    async def request(
        self,
        method: str,
        path: str,
        body: Body = None,
        *,
        params: Mapping[str, str] | None = None,
        content_type: str = JSON,
    ) -> Reply:
        """One attempt. Every HTTP status is a Reply; only ConnectionLost is raised."""

    def watch(self, path: str, params: Mapping[str, str]) -> AsyncGenerator[Json, None]:
        """Watch events `{type, object}`, until the server ends the stream or ConnectionLost is raised.

        A refused watch yields one event of type ERROR, whose object is a Status with `code`.
        """


@dataclass(frozen=True, slots=True)
class Resource:
    kind: str
    api_version: str
    plural: str

    @classmethod
    def of(cls, kind: Kind) -> "Resource":
        return cls(kind.name, kind.api_versions[0], kind.plural)

    @property
    def api_group(self) -> str:
        return self.api_version.rpartition("/")[0]

    def path(self, namespace: str = "", name: str = "", subresource: str = "") -> str:
        prefix = f"/apis/{self.api_version}" if self.api_group else f"/api/{self.api_version}"
        path = f"{prefix}/namespaces/{_segment(namespace)}" if namespace else prefix
        path = f"{path}/{self.plural}/{_segment(name)}" if name else f"{path}/{self.plural}"
        return f"{path}/{subresource}" if subresource else path


def _segment(name: str) -> str:
    """Names arrive in events from any producer, and must stay one segment of the path."""
    return name.replace(".", "%2E") if name in (".", "..") else quote(name, safe="")


NODES = Resource.of(NODE)
PODS = Resource.of(POD)
CLAIMS = Resource.of(CLAIM)
VOLUMES = Resource.of(VOLUME)
RESOURCE_CLAIMS = Resource.of(RESOURCE_CLAIM)
BUDGETS = Resource.of(BUDGET)
EVENTS = Resource("Event", "events.k8s.io/v1", "events")
CONFIG_MAPS = Resource("ConfigMap", "v1", "configmaps")
REVISIONS = Resource("ControllerRevision", "apps/v1", "controllerrevisions")
FLEETS = Resource("Fleet", "deadreckon.io/v1alpha1", "fleets")
POOLS = Resource("NodePool", "deadreckon.io/v1alpha1", "nodepools")
ROOMS = Resource("Room", "deadreckon.io/v1alpha1", "rooms")
KEPTN_VERSIONS = Resource("KeptnWorkloadVersion", "lifecycle.keptn.sh/v1", "keptnworkloadversions")
# By kind: those with a pod template.
CONTROLLERS = {
    each.kind: each
    for each in (
        Resource("Deployment", "apps/v1", "deployments"),
        Resource("ReplicaSet", "apps/v1", "replicasets"),
        Resource("StatefulSet", "apps/v1", "statefulsets"),
        Resource("DaemonSet", "apps/v1", "daemonsets"),
        Resource("Job", "batch/v1", "jobs"),
    )
}


def wall_clock() -> int:
    return time.time_ns() // 1000
