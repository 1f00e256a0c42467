"""Rights on the API server, and the features that need them. `rights_check.py` asks whether we have them."""

import enum
from collections.abc import Iterable
from dataclasses import dataclass

from deadreckon.cluster.client.api import Resource

_VERBS = {"POST": "create", "PUT": "update", "PATCH": "patch", "DELETE": "delete"}


class Feature(enum.StrEnum):
    WATCHING = "watching"
    SCHEDULING = "scheduling"
    PREEMPTION = "preemption"
    VOLUMES = "volume binding"
    DEVICES = "devices"
    GANGS = "gangs"
    PERMITS = "permits"
    VM_HOSTS = "releasing VM hosts"
    KEPTN = "Keptn"
    MISPLACED_CHECKS = "warnings of misplaced checks"
    CONSOLIDATION = "consolidation"
    REMOVE_HOOK = "the remove hook"
    PROVIDER = "the provider of machines"
    CLUSTER_API = "Cluster API"
    FLEETS = "fleets"
    POOLS = "node pools"
    ROOM_OBJECTS = "Room objects"
    RECOVERY = "recovery from lost history"
    EVENTS = "Events"


@dataclass(frozen=True, order=True, slots=True)
class Right:
    group: str
    plural: str
    subresource: str
    verb: str

    def __str__(self) -> str:
        """The values of `kubectl create clusterrole --verb --resource`."""
        resource = f"{self.plural}.{self.group}" if self.group else self.plural
        return f"{self.verb} {resource}/{self.subresource}".rstrip("/")


Need = tuple[Feature, Right]


def needs(feature: Feature, verbs: str, resource: Resource, subresource: str = "") -> list[Need]:
    return [(feature, Right(resource.api_group, resource.plural, subresource, verb)) for verb in verbs.split()]


def features_by_right(all_needs: Iterable[Need]) -> dict[Right, set[Feature]]:
    found: dict[Right, set[Feature]] = {}
    for feature, right in all_needs:
        found.setdefault(right, set()).add(feature)
    return dict(sorted(found.items()))


def right_for(method: str, path: str) -> tuple[Right, str]:
    """What a request to a `Resource.path` takes, and in which namespace."""
    _, root, *parts = path.split("/")
    group, parts = (parts[0], parts[2:]) if root == "apis" else ("", parts[1:])
    namespace = ""
    if len(parts) > 2 and parts[0] == "namespaces":
        _, namespace, *parts = parts
    plural, name, subresource = (*parts, "", "")[:3]
    return Right(group, plural, subresource, _VERBS.get(method, "get" if name else "list")), namespace
