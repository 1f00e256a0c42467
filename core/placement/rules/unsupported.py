"""A pod that asks for something that we do not implement, or cannot read, stays pending, and is told what."""

from typing_extensions import override

from deadreckon.core.inventory.profile import Profile
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.placement.rule import NodeRule, Objects, Refusal

UNSUPPORTED = Reason("Unsupported", "deadreckon does not implement {what}")
_UNREADABLE = Reason("Unreadable", "deadreckon cannot read {fields}")


class Unsupported(NodeRule[tuple[str, ...]]):
    code = "unsupported"

    @override
    def constraint(self, profile: Profile) -> tuple[str, ...] | None:
        return tuple(profile.shape.get("unsupported", ())) or None

    @override
    def resolve(self, constraint: tuple[str, ...], profile: Profile, objects: Objects) -> Refusal:
        if fields := profile.shape.get("unreadable"):
            return Refusal("UnsupportedConstraint", _UNREADABLE.about(fields=", ".join(fields)))
        return Refusal("UnsupportedConstraint", UNSUPPORTED.about(what=", ".join(constraint)))
