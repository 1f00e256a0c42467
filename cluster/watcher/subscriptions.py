"""All that the watcher reads: every declared kind, and two custom resources that have events of their own."""

from collections.abc import Callable

from deadreckon.cluster.client.api import CONTROLLERS, FLEETS, KEPTN_VERSIONS, Resource
from deadreckon.cluster.rights import Feature, Need, needs
from deadreckon.cluster.watcher.fleet_events import FleetEvents
from deadreckon.cluster.watcher.keptn import KeptnVerdicts
from deadreckon.cluster.watcher.reflector import Subscription
from deadreckon.cluster.watcher.trimming import Trimmed
from deadreckon.schemas.base import Json
from deadreckon.schemas.kinds.pod import POD
from deadreckon.schemas.kinds.registry import KINDS

# The model forgets the verdicts of a version without pods, and Keptn does not run its checks again for a rollback.
_KEPTN_RELIST_SECONDS = 3600


def subscriptions(on_pod: Callable[[Json], None] = lambda _: None) -> list[Subscription]:
    return [
        *(
            Subscription(
                Resource.of(kind), Trimmed(kind, on_pod if kind is POD else None), tagged=True, is_needed=kind.is_needed
            )
            for kind in KINDS.values()
        ),
        Subscription(FLEETS, FleetEvents(), when_absent="fleets are off"),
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
    resources = [each.resource for each in subscriptions()]
    watching = [need for each in resources for need in needs(optional.get(each, Feature.WATCHING), "list watch", each)]
    return watching + [need for each in CONTROLLERS.values() for need in needs(Feature.MISPLACED_CHECKS, "get", each)]
