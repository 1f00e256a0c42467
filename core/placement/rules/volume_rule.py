"""What the rules on a pod's volume claims share."""

from typing_extensions import override

from deadreckon.core.inventory.profile import Profile
from deadreckon.core.placement.rule import LoadRule
from deadreckon.schemas.stored.versions import Logic


class VolumeRule(LoadRule[bool]):
    @override
    def is_in_force(self, logic: Logic) -> bool:
        return logic.binds_volumes

    @override
    def constraint(self, profile: Profile) -> bool | None:
        return "claims" in profile.shape or None
