"""Allocating devices to ResourceClaims."""

from dataclasses import dataclass

from pydantic import Field

from deadreckon.schemas.base import Json, Schema
from deadreckon.schemas.concerns.preparation import GuardedWrite
from deadreckon.schemas.declarations import ConcernSchemas, EventType, RowSection
from deadreckon.schemas.kinds.resource_claim import RESOURCE_CLAIM

CEL_CHECKED = "cel.checked"
INSTALL_CEL = "pip install 'deadreckon[devices]'"


class CelChecked(Schema):
    installed: bool = Field(description="Whether the worker has the library that evaluates selectors of devices.")


class ResourceClaimWrite(GuardedWrite):
    KIND = RESOURCE_CLAIM.name


class ClaimProtect(ResourceClaimWrite):
    """Set the ResourceClaim's finalizers, so that its devices are given back when its last pod has gone."""

    TYPE = "resourceclaim.protect"

    finalizers: tuple[str, ...]


class ClaimReserve(ResourceClaimWrite):
    """Set the ResourceClaim's `status.reservedFor`, and in the same write its allocation if it has none."""

    TYPE = "resourceclaim.reserve"

    reserved_for: tuple[Json, ...] = Field(description="The whole list.")
    allocation: Json | None = Field(None, description="`status.allocation`.")


class ClaimRelease(ResourceClaimWrite):
    """Take pods that have no node out of the ResourceClaim's `status.reservedFor`. With none left, deallocate it."""

    TYPE = "resourceclaim.release"

    reserved_for: tuple[Json, ...] = Field(description="Those that stay.")


@dataclass(slots=True)
class DeviceSettingsRow:
    """The only one, and only while a field is true."""

    lacks_cel: bool = False
    # History was lost, and no list of claims has yet shown what the earlier writes did.
    doubts_claims: bool = False


@dataclass(slots=True)
class DepartedRow:
    """The pods that have ended while a claim is still reserved for them, by the claim's NAMESPACE/NAME."""

    uids: list[str]


DEVICE_SETTINGS = RowSection("device_settings", "pods", DeviceSettingsRow)
DEPARTED = RowSection("departed", "pods", DepartedRow)

DEVICES = ConcernSchemas(
    events={
        CEL_CHECKED: EventType(
            CelChecked, "control", "A worker's own note of whether it can evaluate CEL. Never sent.", since_logic=6
        )
    },
    commands=(ClaimProtect, ClaimReserve, ClaimRelease),
    rows=(DEVICE_SETTINGS, DEPARTED),
)
