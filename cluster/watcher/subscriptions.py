"""All that the watcher reads: every declared kind, and the custom resources that have events of their own."""

from collections.abc import Callable

from deadreckon.cluster.client.api import CONTROLLERS, FLEETS, KEPTN_VERSIONS, POOLS, Resource
from deadreckon.cluster.rights import Feature, Need, needs
from deadreckon.cluster.watcher.declared_events import DeclaredEvents
from deadreckon.cluster.watcher.keptn import KeptnVerdicts
from deadreckon.cluster.watcher.pool_events import PoolEvents
from deadreckon.cluster.watcher.reflector import Subscription
from deadreckon.cluster.watcher.trimming import Trimmed, TrimmedSpecs
from deadreckon.schemas.base import Json
from deadreckon.schemas.fleet_objects import fleet_event
from deadreckon.schemas.kinds.daemon_set import DAEMON_SET
from deadreckon.schemas.kinds.kind import KindApi
from deadreckon.schemas.kinds.pod import POD
from deadreckon.schemas.kinds.pod_group import POD_GROUP
from deadreckon.schemas.kinds.registry import DEVICE_KINDS, KINDS
from deadreckon.schemas.kinds.storage import STORAGE_KINDS
from deadreckon.schemas.names import BIND_COMMAND

# The model forgets the verdicts of a version without pods, and Keptn does not run its checks again for a rollback.
_KEPTN_RELIST_SECONDS = 3600
_ECHO_LINGER_SECONDS = 0.1
# For each kind that a release with older rights can do without.
_WHEN_ABSENT = {DAEMON_SET.name: "new nodes are sized without their DaemonSets"}
_WHEN_ABSENT |= {
    "StorageClass": "pods with unbound claims wait",
    "CSIDriver": "storage capacity is not checked",
    "CSINode": "attach limits are not checked",
    "CSIStorageCapacity": "nothing is provisioned by drivers that report their capacity",
    "VolumeAttachment": "volumes that are still detaching are not counted",
}
_WHEN_ABSENT |= {kind.name: "pods with resource claims wait" for kind in DEVICE_KINDS}
_WHEN_ABSENT["ResourceClaimTemplate"] = "pods with claims from templates are not moved"


def linger_of_pod(pod: Json) -> float:
    """The echo of our own bind tells the model what it has assumed already, until a kubelet or a deletion adds news."""
    metadata, status = pod["metadata"], pod.get("status") or {}
    is_ours = BIND_COMMAND in (metadata.get("annotations") or ()) and (pod.get("spec") or {}).get("nodeName")
    is_untouched = (
        status.get("phase") == "Pending" and "startTime" not in status and "deletionTimestamp" not in metadata
    )
    return _ECHO_LINGER_SECONDS if is_ours and is_untouched else 0


def _of_pod_groups(api: KindApi) -> Subscription:
    newest, *older = (Resource(api.kind, version, api.plural) for version in api.versions)
    return Subscription(
        newest,
        Trimmed(POD_GROUP),
        tagged=True,
        when_absent=f"the {api.kind}s of {newest.api_group} are not followed",
        fallbacks=tuple(older),
        listed_as=f"{POD_GROUP.name}.{api.name}",
    )


def subscriptions(on_pod: Callable[[Json], None], pools: PoolEvents) -> list[Subscription]:
    return [
        *(
            Subscription(
                Resource.of(kind),
                TrimmedSpecs(kind) if kind is DAEMON_SET else Trimmed(kind, on_pod if kind is POD else None),
                tagged=True,
                is_needed=kind.is_needed,
                when_absent=_WHEN_ABSENT.get(kind.name, ""),
                linger=linger_of_pod if kind is POD else lambda _: 0,
            )
            for kind in KINDS.values()
            if not kind.apis
        ),
        *map(_of_pod_groups, POD_GROUP.apis),
        Subscription(FLEETS, DeclaredEvents(fleet_event), when_absent="fleets are off"),
        Subscription(POOLS, pools, when_absent="NodePools are not read", prepare=pools.prepare),
        Subscription(
            KEPTN_VERSIONS,
            KeptnVerdicts(),
            markers=False,
            when_absent="Keptn is not followed",
            relist_seconds=_KEPTN_RELIST_SECONDS,
        ),
    ]


def watcher_needs() -> list[Need]:
    optional = {FLEETS: Feature.FLEETS, KEPTN_VERSIONS: Feature.KEPTN}
    optional |= dict.fromkeys((POOLS, Resource.of(DAEMON_SET)), Feature.POOLS)
    optional |= dict.fromkeys(map(Resource.of, STORAGE_KINDS), Feature.VOLUMES)
    optional |= dict.fromkeys(map(Resource.of, DEVICE_KINDS), Feature.DEVICES)
    optional |= {_of_pod_groups(api).resource: Feature.GANGS for api in POD_GROUP.apis}
    resources = dict.fromkeys([*map(Resource.of, KINDS.values()), *optional])
    watching = [need for each in resources for need in needs(optional.get(each, Feature.WATCHING), "list watch", each)]
    return watching + [need for each in CONTROLLERS.values() for need in needs(Feature.MISPLACED_CHECKS, "get", each)]
