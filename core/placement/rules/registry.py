"""Every rule. A node that fails several is counted under the first, and the order is kube-scheduler's."""

from typing import Any

from deadreckon.core.placement.rule import Rule
from deadreckon.core.placement.rules.anti_affinity import AntiAffinity, ExistingAntiAffinity
from deadreckon.core.placement.rules.attach_limits import AttachLimits
from deadreckon.core.placement.rules.bound_volumes import BoundVolumes
from deadreckon.core.placement.rules.cached_image import CachedImage
from deadreckon.core.placement.rules.closed import Closed
from deadreckon.core.placement.rules.cordon import Cordon
from deadreckon.core.placement.rules.devices import ResourceClaims
from deadreckon.core.placement.rules.earmarked import Earmarked
from deadreckon.core.placement.rules.features import DeclaredFeatures
from deadreckon.core.placement.rules.host_ports import HostPorts
from deadreckon.core.placement.rules.node_affinity import RequiredNodes
from deadreckon.core.placement.rules.pod_affinity import RequiredPodAffinity
from deadreckon.core.placement.rules.preferred_nodes import PreferredNodeAffinity
from deadreckon.core.placement.rules.preferred_pods import PreferredPodAffinity
from deadreckon.core.placement.rules.replicas import ReplicaSpread
from deadreckon.core.placement.rules.resources import ResourceFit
from deadreckon.core.placement.rules.single_pod_claims import SinglePodClaims
from deadreckon.core.placement.rules.spread import HardSpread, SoftSpread
from deadreckon.core.placement.rules.taints import Taints, TaintsWithoutComparisons
from deadreckon.core.placement.rules.unbound_claims import UnboundClaims
from deadreckon.core.placement.rules.unsupported import Unsupported
from deadreckon.core.placement.rules.volumes import Volumes

RULES: tuple[Rule[Any], ...] = (
    Unsupported(),
    Cordon(),
    Closed(),
    Taints(),
    TaintsWithoutComparisons(),
    RequiredNodes(),
    Volumes(),
    HostPorts(),
    ResourceFit(),
    SinglePodClaims(),
    AttachLimits(),
    BoundVolumes(),
    UnboundClaims(),
    HardSpread(),
    RequiredPodAffinity(),
    AntiAffinity(),
    ExistingAntiAffinity(),
    ResourceClaims(),
    DeclaredFeatures(),
    Earmarked(),
    PreferredNodeAffinity(),
    CachedImage(),
    PreferredPodAffinity(),
    SoftSpread(),
    ReplicaSpread(),
)
