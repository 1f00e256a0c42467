"""The types that could take the place of a planned node's."""

from collections import Counter
from collections.abc import Sequence

from deadreckon.core.buying.choices import Choices
from deadreckon.core.buying.domains import DomainRules
from deadreckon.core.inventory.grid import Mask
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.kernel.state import State
from deadreckon.schemas import names
from deadreckon.schemas.pools.rows import RunnerUp


def holding_offers(state: State, choices: Choices, current: int, pods: Sequence[PodInfo]) -> Mask:
    """Those that hold these pods and stand where the current one does, so that no rule about neighbours notices."""
    table, needs, keys = choices.table, Counter[str](), {names.ZONE}
    offers = choices.affordable(instead_of=current) & (table.daemon_group == table.daemon_group[current])
    for profile, count in Counter(pod.profile for pod in pods).items():
        needs.update({resource: amount * count for resource, amount in profile.needs})
        offers &= choices.suitable(profile)
        if state.policy.provisioning.keep_preferences:
            offers &= table.no_worse(profile, current)
        if state.placer.rules.is_entangled(profile) or state.ledger.census.terms_about(profile):
            keys.update(DomainRules.of(state, profile).keys)
    if claiming := [pod.profile for pod in pods if "deviceClaims" in pod.profile.shape]:
        offers &= table.serving_claims(claiming)
    for key in keys:
        ids = table.label(key)[0]
        offers &= ids == ids[current]
    holding: Mask = offers & table.holding(needs.items())
    return holding


def cheapest_two(state: State, choices: Choices, current: int, pods: Sequence[PodInfo]) -> tuple[int, RunnerUp | None]:
    """The offer to buy for these pods, and the one that came second."""
    table, offers = choices.table, holding_offers(state, choices, current, pods)
    # Only the placer can tell what a plug-in makes of another type.
    if (
        offers.any()
        and table.prices[offers.argmax()] < table.prices[current]
        and not state.policy.placement.has_plugins
    ):
        choices.spend([current], -1)
        choices.spend([current := int(offers.argmax())])
    offers[current] = False
    if not offers.any():
        return current, None
    second = table.offers[offers.argmax()]
    return current, RunnerUp(second.key.pool, second.key.type, second.key.capacity_type, second.price)
