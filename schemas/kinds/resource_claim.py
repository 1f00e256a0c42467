"""ResourceClaims, and their templates."""

from typing import NotRequired, cast

from typing_extensions import TypedDict

from deadreckon.schemas.base import Json, Schema
from deadreckon.schemas.kinds.device_requests import RequestsFact, ResourceClaimSpec, requests_fact
from deadreckon.schemas.kinds.device_selectors import RESOURCE_API
from deadreckon.schemas.kinds.kind import Kind
from deadreckon.schemas.kinds.metadata import KubeObject, Metadata, ObjectFact, identity_of
from deadreckon.schemas.kinds.selectors import NodeSelector, Selector, node_terms

# Without it, kube-controller-manager never clears a claim's allocation.
CLAIM_FINALIZER = "resource.kubernetes.io/delete-protection"


class AllocatedDevice(Schema):
    request: str = ""
    driver: str
    pool: str
    device: str
    admin_access: bool = False


class AllocatedDevices(Schema):
    results: tuple[AllocatedDevice, ...] = ()


class ClaimAllocation(Schema):
    devices: AllocatedDevices = AllocatedDevices.model_construct()
    node_selector: NodeSelector | None = None


class ClaimConsumer(Schema):
    api_group: str = ""
    resource: str
    name: str
    uid: str


class ResourceClaimStatus(Schema):
    allocation: ClaimAllocation | None = None
    reserved_for: tuple[ClaimConsumer, ...] = ()


class MetadataWithFinalizers(Metadata):
    finalizers: tuple[str, ...] = ()


class ResourceClaim(KubeObject):
    metadata: MetadataWithFinalizers
    spec: ResourceClaimSpec = ResourceClaimSpec.model_construct()
    status: ResourceClaimStatus = ResourceClaimStatus.model_construct()
    # Not a field of Kubernetes: see `readable_part`.
    unreadable: tuple[str, ...] = ()


class ClaimTemplateSpec(Schema):
    spec: ResourceClaimSpec = ResourceClaimSpec.model_construct()


class ResourceClaimTemplate(KubeObject):
    spec: ClaimTemplateSpec = ClaimTemplateSpec.model_construct()
    unreadable: tuple[str, ...] = ()


class AllocationFact(TypedDict):
    # request, DRIVER/POOL/DEVICE, and whether it is only for admin access
    devices: list[tuple[str, str, bool]]
    # Without it, every node reaches them.
    nodeTerms: NotRequired[list[Selector]]


class ClaimTemplateFact(ObjectFact):
    namespace: str
    spec: RequestsFact
    unreadable: NotRequired[list[str]]


class ResourceClaimFact(ClaimTemplateFact):
    finalizers: list[str]
    # API group, resource, name, uid
    reservedFor: list[tuple[str, str, str, str]]
    allocation: NotRequired[AllocationFact]
    # The UID of its controller.
    owner: NotRequired[str]
    terminating: NotRequired[bool]


def _allocation(allocation: ClaimAllocation) -> AllocationFact:
    results = allocation.devices.results
    fact: AllocationFact = {
        "devices": [(each.request, f"{each.driver}/{each.pool}/{each.device}", each.admin_access) for each in results]
    }
    if allocation.node_selector:
        fact["nodeTerms"] = node_terms(allocation.node_selector)
    return fact


def _common(metadata: Metadata, spec: ResourceClaimSpec, unreadable: tuple[str, ...]) -> ClaimTemplateFact:
    namespace = metadata.namespace or "default"
    stated = {**identity_of(metadata, namespace), "namespace": namespace, "spec": requests_fact(spec)}
    fact = cast(ClaimTemplateFact, stated)
    if unreadable:
        fact["unreadable"] = list(unreadable)
    return fact


def _claim(claim: ResourceClaim, _: Json) -> ResourceClaimFact:
    metadata, status = claim.metadata, claim.status
    stated = {
        **_common(metadata, claim.spec, claim.unreadable),
        "finalizers": list(metadata.finalizers),
        "reservedFor": [(each.api_group, each.resource, each.name, each.uid) for each in status.reserved_for],
    }
    fact = cast(ResourceClaimFact, stated)
    if status.allocation:
        fact["allocation"] = _allocation(status.allocation)
    if owner := next((each.uid for each in metadata.owner_references if each.controller), None):
        fact["owner"] = owner
    if metadata.deletion_timestamp:
        fact["terminating"] = True
    return fact


def _template(template: ResourceClaimTemplate, _: Json) -> ClaimTemplateFact:
    return _common(template.metadata, template.spec.spec, template.unreadable)


RESOURCE_CLAIM = Kind(
    name="ResourceClaim",
    word="resourceclaim",
    api_versions=RESOURCE_API,
    plural="resourceclaims",
    model=ResourceClaim,
    fact=ResourceClaimFact,
    to_fact=_claim,
    since_logic=6,
    is_optional=True,
    # It keeps its devices, and `unreadable` keeps it from being used or written.
    stand_in=lambda readable: readable,
)
CLAIM_TEMPLATE = Kind(
    name="ResourceClaimTemplate",
    word="resourceclaimtemplate",
    api_versions=RESOURCE_API,
    plural="resourceclaimtemplates",
    model=ResourceClaimTemplate,
    fact=ClaimTemplateFact,
    to_fact=_template,
    since_logic=6,
    is_optional=True,
    stand_in=lambda readable: readable,
)
