"""Whose a charge in the ledger is, and what it holds besides amounts."""

from typing import Literal, NamedTuple

Standing = Literal["confirmed", "assumed", "reserved"]


class ChargeOwner:
    """A pod, or whatever a concern keeps space for. Owners are compared by identity, and each has one charge."""

    __slots__ = ()

    @property
    def full_name(self) -> str:
        """namespace/name, of the pod that the charge is for."""
        raise NotImplementedError

    @property
    def standing(self) -> Standing:
        return "reserved"

    @property
    def uses_claims(self) -> bool:
        """False for space that is kept for a pod that runs elsewhere, which must not be in its own way."""
        return False


class Thing(NamedTuple):
    """Something with a name, such as a claim or a device."""

    kind: str
    name: str
    # What it is given for, such as a claim. The rule that takes it says what this means.
    purpose: str = ""

    def __str__(self) -> str:
        return f"{self.kind}/{self.name}"


class Lingering(NamedTuple):
    """A pod has ended, and a controller has yet to free what it had."""

    uid: str
    # Where that is of use. Empty if on many nodes.
    node: str
    # While a trial holds this, it counts as freed.
    token: Thing


def tag_for(kind: str, name: str = "") -> str:
    """Wakes a line when such a thing is let go, or such an object changes. With no name, any of the kind."""
    return f" about {kind}/{name}"
