"""Devices as amounts, for the packer. They only guide it: the placer gives each planned pod its devices."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from deadreckon.core.inventory.grid import Grid, Mask
from deadreckon.core.inventory.ledger import Ledger
from deadreckon.core.inventory.profile import Profile
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.placement.devices.asks import Ask
from deadreckon.core.placement.devices.claims import claims_of
from deadreckon.core.placement.devices.expected import expected_devices
from deadreckon.core.placement.devices.offers import declared_devices, granted, serves_all
from deadreckon.core.placement.rule import Refusal
from deadreckon.core.placement.rules.devices import uses_of

# Before a driver's name. No real resource has a space in its name.
DEVICES_OF = "devices of "


def _ask_of(profile: Profile, ledger: Ledger) -> Ask:
    claims = claims_of(uses, ledger) if (uses := uses_of(profile)) else None
    return () if claims is None or isinstance(claims, Refusal) else claims.ask


def declared_amount(declared: str, resource: str) -> int:
    return sum(DEVICES_OF + device.driver == resource for device in expected_devices(declared))


def device_needs(profile: Profile, ledger: Ledger, offers: Grid) -> list[tuple[str, int]]:
    """Of each driver, the fewest that the pod takes on any offer that serves it."""
    if not (ask := _ask_of(profile, ledger)):
        return []
    fewest: Counter[str] | None = None
    for declared in offers.column(declared_devices).id_of:
        if not isinstance(grants := granted(ask, str(declared or "")), Reason):
            taken = Counter(DEVICES_OF + each.device.driver for each in grants if not each.alternative.is_admin)
            fewest = taken if fewest is None else fewest & taken
    return sorted((fewest or {}).items())


def serving_together(profiles: Iterable[Profile], ledger: Ledger, offers: Grid) -> Mask:
    """By slot."""
    if not (asks := [ask for profile in profiles if (ask := _ask_of(profile, ledger))]):
        return offers.present
    column = offers.column(declared_devices)
    return np.array([serves_all(asks, str(declared or "")) for declared in column.id_of])[column.ids]
