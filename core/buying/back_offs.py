"""Pods that did not land on the node bought for them. Without a back-off, that node would be bought for ever."""

from deadreckon.core.inventory.profile import Profile
from deadreckon.core.kernel.concern import Context, Listener
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.kernel.state import doubled, span
from deadreckon.core.kernel.timers import Timer
from deadreckon.schemas.base import Json
from deadreckon.schemas.pools.supply_rows import BUYING_BACK_OFFS, BuyingBackOffRow
from deadreckon.schemas.stored.keys import canonical, key_of

BUYING_BACK_OFF = Timer("buying_back_off", 126)

_MOST_ROWS = 10_000

_BACKING_OFF = Reason(
    "BuyingBackOff",
    "node {node} was bought for such a pod and did not take it: {obstacle}",
    "the last node did not take it",
)


def workload_of(profile: Profile) -> str:
    """Labels are left out: they may differ for each pod, and then each new pod would start afresh."""
    if profile.group:
        return profile.group
    shape: Json = dict(profile.shape)
    if uses := shape.get("deviceClaims"):
        shape["deviceClaims"] = [use.get("template") or use["claim"] for use in uses]
    return key_of(canonical([profile.namespace, shape]))


class BackOffs:
    def __init__(self, context: Context) -> None:
        self._state, self._concerns = context.state, context.concerns
        self.rows = self._state.store.table(BUYING_BACK_OFFS)

    def reason(self, profile: Profile) -> Reason | None:
        row = self.rows.get(workload_of(profile)) if self.rows else None
        if row is None or row.until <= self._state.now:
            return None
        return _BACKING_OFF.about(pool=row.pool, node=row.node, obstacle=row.obstacle, times=row.times)

    def begin(self, profile: Profile, pool: str, node: str, obstacle: str) -> int:
        """Returns how long it lasts."""
        state, policy, key = self._state, self._state.policy.provisioning, workload_of(profile)
        times = before.times if (before := self.rows.get(key)) else 0
        if before is None and len(self.rows) >= _MOST_ROWS:
            _, oldest = min((row.until, other) for other, row in self.rows.items())
            self.rows.drop(oldest)
            state.timers.cancel(BUYING_BACK_OFF, oldest)
        length = doubled(policy.back_off_seconds, times, policy.max_back_off_seconds)
        self.rows.put(key, BuyingBackOffRow(pool, node, obstacle, times + 1, state.now + length))
        state.timers.set(BUYING_BACK_OFF, key, state.now + length)
        return length

    def review(self, key: str) -> None:
        """It has ended. The count is kept for long enough to see how the next node fares."""
        state, policy, row = self._state, self._state.policy.provisioning, self.rows[key]
        forget_at = row.until + span(policy.max_back_off_seconds + 2 * policy.join_seconds)
        if state.now >= forget_at:
            self.rows.drop(key)
        else:
            state.timers.set(BUYING_BACK_OFF, key, forget_at)
        self._concerns.tell(Listener.pool_changed, row.pool)
