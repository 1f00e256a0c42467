"""Every kind that is watched. The watcher, the events, the rows and the list rules all follow from this."""

from deadreckon.schemas.kinds.budget import BUDGET
from deadreckon.schemas.kinds.claim import CLAIM
from deadreckon.schemas.kinds.daemon_set import DAEMON_SET
from deadreckon.schemas.kinds.device_class import DEVICE_CLASS
from deadreckon.schemas.kinds.kind import Kind
from deadreckon.schemas.kinds.namespace import NAMESPACE
from deadreckon.schemas.kinds.node import NODE
from deadreckon.schemas.kinds.pod import POD
from deadreckon.schemas.kinds.pod_group import POD_GROUP
from deadreckon.schemas.kinds.resource_claim import CLAIM_TEMPLATE, RESOURCE_CLAIM
from deadreckon.schemas.kinds.resource_slice import RESOURCE_SLICE
from deadreckon.schemas.kinds.storage import STORAGE_KINDS
from deadreckon.schemas.kinds.volume import VOLUME

DEVICE_KINDS = (DEVICE_CLASS, RESOURCE_SLICE, CLAIM_TEMPLATE, RESOURCE_CLAIM)

KINDS: dict[str, Kind] = {kind.name: kind for kind in (NODE, POD, BUDGET, CLAIM, VOLUME, NAMESPACE, DAEMON_SET)}
KINDS |= {kind.name: kind for kind in STORAGE_KINDS}
KINDS |= {kind.name: kind for kind in DEVICE_KINDS}
KINDS[POD_GROUP.name] = POD_GROUP
