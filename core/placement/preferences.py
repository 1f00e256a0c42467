"""How well a pod's stated preferences are met where it is, so that a move can be kept from making that worse."""

from typing import Any

from deadreckon.core.inventory.grid import Mask
from deadreckon.core.inventory.profile import Profile
from deadreckon.core.placement.placer import Placer
from deadreckon.core.placement.rule import Rule


class Baseline:
    def __init__(self, placer: Placer, profile: Profile, node: str) -> None:
        """While the pod, and every other that is to move, is still charged to `node`."""
        self._placer, self._profile = placer, profile
        scene = placer.scene(profile)
        slot = scene.ledger.grid.slots[node]
        applying = ((rule, rule.constraint(profile)) for rule in placer.rules.of(profile).preferring)
        self._noted: list[tuple[Rule[Any], Any, Any]] = [
            (rule, each, rule.baseline(each, scene, slot)) for rule, each in applying if each is not None
        ]

    def no_worse(self) -> Mask:
        """The nodes that would do as well for it, as things stand now."""
        scene = self._placer.scene(self._profile)
        nodes = scene.ledger.grid.present
        for rule, constraint, baseline in self._noted:
            nodes = nodes & rule.no_worse(constraint, scene, baseline)
        return nodes
