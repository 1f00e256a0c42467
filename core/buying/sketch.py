"""The cluster as it will be once the purchases have joined, in which a plan's pods are placed by the real placer."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from deadreckon.core.buying.choices import Choices
from deadreckon.core.buying.offers import with_driver_zones
from deadreckon.core.buying.purchases import Purchases, place_of
from deadreckon.core.buying.reservations import PlannedSpace, Reservations
from deadreckon.core.inventory.grid import Mask
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.inventory.profile import Profile
from deadreckon.core.inventory.trial import Trial
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.kernel.state import State
from deadreckon.core.placement.ranking import NO_FIT
from deadreckon.schemas.kinds.node import NodeFact, vm_slots_of

# What it costs to show a node that is yet to come, in placements.
_NODE_WORK = 1
_SPOKEN_FOR = Reason("SpokenFor", "node(s) were being bought for other pods")


@dataclass(slots=True, eq=False)
class Draft:
    """A node that a plan means to buy."""

    launch: str
    # Its index in the offer table.
    offer: int
    pods: list[PodInfo] = field(default_factory=list)
    # group: how many more of its pods it was packed for
    wanted: Counter[int] = field(default_factory=Counter)
    # It has no row yet.
    is_new: bool = False


class Sketch:
    """It changes the ledger through its trial alone. Whoever opened it keeps what is to last."""

    def __init__(self, state: State, trial: Trial, choices: Choices, purchases: Purchases) -> None:
        self.state, self.trial, self.choices, self._purchases = state, trial, choices, purchases
        # By the names of their nodes in the trial.
        self.drafts: dict[str, Draft] = {}
        self.coming: dict[str, str] = {}
        # Pods given to purchases that were already on their way, and to nodes that exist.
        self.added: dict[str, list[PodInfo]] = {}
        self.homes: list[tuple[str, str]] = []
        # In placements: what it took to set up, and what has been done in it since.
        self.shown = self.work = 0

    def show_purchases(self, reservations: Reservations, useful_to: Iterable[Profile] | None = None) -> None:
        """All but the drafts of others; or only those with space for one of these, if no rule counts neighbours."""
        ledger, least = self.state.ledger, None if useful_to is None else _least_needs(useful_to)
        for launch, purchase in sorted(self._purchases.rows.items()):
            name, fact = place_of(purchase), purchase.expected
            if purchase.stage == "drafted" or (purchase.stage == "abandoning" and not purchase.pods):
                continue
            taken = ledger.usage(name).requested
            if least is not None and any(
                fact["allocatable"].get(each, 0) - taken.get(each, 0) < least[each] for each in least
            ):
                continue
            if purchase.stage != "ready":
                self.put_node(fact | {"name": name})
            if purchase.stage in ("requested", "registered", "proposed") and purchase.purpose != "replacement":
                self.coming[name] = launch
            elif purchase.stage != "ready":
                self.trial.set_closed(name, _SPOKEN_FOR, True)
            for space in reservations.pods_on(launch) if purchase.node and least is None else ():
                assert space.pod
                # A gang that plans again has lifted its own spaces, and has seated their pods itself.
                if space in ledger.loads:
                    self.trial.charge(space, space.pod.profile, name, ledger.loads[space][2])

    def put_node(self, fact: NodeFact) -> None:
        self.trial.put_node(with_driver_zones(fact, self.state.logic))
        slots = vm_slots_of(fact["labels"], self.state.policy.launches.darwin_slots)
        if slots is not None and fact["name"] not in self.state.ledger.vm_capacity:
            self.trial.set_vm_capacity(fact["name"], slots)
        self.work += _NODE_WORK

    def show(self, draft: Draft) -> str:
        """Returns the name of its node. A draft with a row has its charges in the ledger already."""
        table = self.choices.table
        fact = table.offers[draft.offer].expected(draft.launch)
        self.put_node(fact)
        self.drafts[fact["name"]] = draft
        for key in table.daemons_on(draft.offer) if draft.is_new else ():
            self.trial.charge(PlannedSpace(draft.launch, key), table.daemons[key], fact["name"])
        return fact["name"]

    def keep_home(self, pod: PodInfo, node: str) -> None:
        holds = self.state.placer.takes_if_fits(pod.profile, node)
        self.trial.charge(PlannedSpace("", pod.full_name, pod), pod.profile, node, holds)

    def give(self, pod: PodInfo, node: str) -> None:
        self.keep_home(pod, node)
        if node in self.drafts:
            self.drafts[node].pods.append(pod)
        elif node in self.coming:
            self.added.setdefault(self.coming[node], []).append(pod)
        else:
            self.homes.append((pod.uid, node))

    def best(self, profile: Profile, among: Mask) -> str | None:
        self.work += 2
        if (ranks := self.state.placer.ranks(profile, "pack")) is None:
            return None
        ranks = np.where(among, ranks, NO_FIT)
        return self.state.ledger.grid.names[slot] if ranks[slot := ranks.argmax()] >= 0 else None

    def mask_of(self, names: Iterable[str]) -> Mask:
        grid = self.state.ledger.grid
        mask = np.zeros(grid.size, np.bool_)
        mask[[grid.slots[name] for name in names]] = True
        return mask

    def outside_drafts(self, profile: Profile) -> Mask:
        """The nodes that exist, and the purchases of the pools that would buy for the pod."""
        rows, suitable, pools = self._purchases.rows, self.choices.suitable(profile), self.choices.pools_for(profile)
        would_buy = suitable.any() and not self.choices.is_dry(int(suitable.argmax()))
        others = (
            name
            for name, launch in self.coming.items()
            if rows[launch].pool not in pools or (would_buy and rows[launch].stage == "proposed")
        )
        return self.state.ledger.grid.present & ~self.mask_of((*self.drafts, *others))

    def nested(self, trial: Trial) -> "Sketch":
        return Sketch(self.state, trial, self.choices, self._purchases)


def _least_needs(profiles: Iterable[Profile]) -> dict[str, int]:
    needs = [dict(profile.needs) for profile in profiles]
    return {each: min(one.get(each, 0) for one in needs) for each in ("cpu", "memory", "pods")} if needs else {}
