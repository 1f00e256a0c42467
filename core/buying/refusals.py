"""Why no offer will do for a pod."""

import numpy as np

from deadreckon.core import words
from deadreckon.core.buying.choices import Choices
from deadreckon.core.inventory.grid import Mask
from deadreckon.core.inventory.profile import Profile
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.placement.rule import Refusal

NO_POOL = Reason("NoPool", "no pool is declared", is_lasting=True)
RULES_UNMET = Reason("RulesUnmet", "no new node would meet its affinity, anti-affinity or spread, or another pod's")

_NOT_OURS = Reason("OtherScheduler", "no pool has its scheduler, {scheduler}, in `buysFor`", is_lasting=True)
_UNSUITED = Reason("NoTypeSuits", "no type suits it: {causes}", "no type suits it", is_lasting=True)
_TOO_LARGE = Reason(
    "TooLarge",
    "it needs {needs}, and the largest type that suits it has {most} beside its DaemonSets",
    "no type is large enough",
    is_lasting=True,
)
_NO_SHAPE = Reason("TooLarge", "no type that suits it has all that it needs at once", is_lasting=True)
_DAEMON_IN_WAY = Reason(
    "DaemonInTheWay", "a DaemonSet on every type that suits it has its host port, or is avoided by it", is_lasting=True
)


def refusal_of(choices: Choices, profile: Profile) -> Reason | None:
    """None if an offer that suits it can be bought just now."""
    if not (pools := choices.pools_for(profile)):
        return _NOT_OURS.about(scheduler=profile.scheduler)
    if isinstance(verdicts := choices.table.verdicts(profile), Refusal):
        return verdicts.reason
    if (suitable := choices.suitable(profile)).any():
        return None if choices.usable(profile).any() else _unavailable(choices, suitable)
    table, offers = choices.table, choices.table.in_pools(pools)
    causes = []
    for obstacle in table.obstacles(profile, verdicts):
        if count := np.count_nonzero(offers & (rejected := table.of_slots(obstacle.nodes))):
            causes.append(f"{obstacle.reason.brief} ({words.counted(int(count), 'offer')})")
            offers = offers & ~rejected
    if not offers.any():
        return _UNSUITED.about(causes="; ".join(causes))
    for resource, amount in profile.needs:
        if (most := int(table.free(resource)[offers].max())) < amount:
            return _TOO_LARGE.about(needs=words.amounts({resource: amount}), most=words.amount(resource, most))
    return _DAEMON_IN_WAY if (offers & table.holding(profile.needs)).any() else _NO_SHAPE


def _unavailable(choices: Choices, suitable: Mask) -> Reason:
    """What stands in the way of the cheapest that is on sale, or else of the cheapest."""
    on_sale = suitable & choices.on_sale
    index = int((on_sale if on_sale.any() else suitable).argmax())
    key = choices.table.offers[index].key
    if reason := choices.closed.get(key.pool) or choices.shunned.get(key):
        return reason
    spent = zip(choices.allowances, choices.left, strict=True)
    return next(allowance.reason for allowance, left in spent if choices.table.uses(allowance)[index] > max(left, 0))
