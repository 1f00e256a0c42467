"""PodDisruptionBudgets, summed over every pod that we mean to evict."""

from collections import Counter
from collections.abc import Iterable, Sequence

from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.inventory.profile import Profile
from deadreckon.core.inventory.selectors import matches
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.kernel.state import State

_SEVERAL = Reason(
    "SeveralBudgets",
    "{pod} is under several PodDisruptionBudgets ({budgets})",
    "a PodDisruptionBudget",
    is_lasting=True,
)
_EXCEEDED = Reason("BudgetExceeded", "{pod} would exceed the PodDisruptionBudget {budget}", "a PodDisruptionBudget")
_ALLOWS_NOTHING = Reason(
    "BudgetAllowsNothing",
    "{pod} is under the PodDisruptionBudget {budget}, which allows no eviction even when all its pods are ready",
    "a PodDisruptionBudget that allows nothing",
    is_lasting=True,
)


class Budgets:
    """A view for one decision. `spoken_for` are the pods whose eviction is already planned."""

    def __init__(self, state: State, spoken_for: Iterable[Profile]) -> None:
        self._rows = state.objects["PodDisruptionBudget"]
        self._paces_drains = state.logic.drains_with_care
        self._by_namespace: dict[str, list[str]] = {}
        for key, row in self._rows.items():
            self._by_namespace.setdefault(row.fact["namespace"], []).append(key)
        self._covering: dict[Profile, list[str]] = {}
        self._spent = Counter[str]()
        if self._rows:
            self.spend(spoken_for)

    def covering(self, profile: Profile) -> list[str]:
        if profile.namespace not in self._by_namespace:
            return []
        if profile not in self._covering:
            keys = self._by_namespace[profile.namespace]
            found = (key for key in keys if matches(self._rows[key].fact["selector"], profile.labels))
            self._covering[profile] = sorted(found)
        return self._covering[profile]

    def spend(self, profiles: Iterable[Profile]) -> None:
        for profile, pods in Counter(profiles).items():
            for key in self.covering(profile):
                self._spent[key] += pods

    def spent_by(self, pod: PodInfo) -> list[str]:
        """The budgets that the Eviction API would hold against this pod."""
        if pod.fact["phase"] == "Pending":
            return []
        keys = self.covering(pod.profile)
        is_free = len(keys) == 1 and "ready" not in pod.fact and "freesUnready" in self._rows[keys[0]].fact
        return [] if is_free else keys

    def refusal(self, pod: PodInfo) -> Reason | None:
        """Why the Eviction API would refuse this pod, if it came next."""
        keys = self.spent_by(pod)
        if len(keys) > 1:
            return _SEVERAL.about(budgets=", ".join(keys), pod=pod.full_name)
        if not keys or self._spent[keys[0]] < (fact := self._rows[keys[0]].fact)["allowed"]:
            return None
        return (_ALLOWS_NOTHING if "allowsNothing" in fact else _EXCEEDED).about(budget=keys[0], pod=pod.full_name)

    def drain_obstacle(self, pods: Sequence[PodInfo]) -> Reason | None:
        """Why a drain of these pods may not begin. A budget that has one eviction left only paces it."""
        if self._paces_drains:
            return min(filter(None, map(self.refusal, pods)), key=lambda each: not each.is_lasting, default=None)
        refused = zip(pods, self.refusals(pod.profile for pod in pods), strict=True)
        return next((refusal.about(pod=pod.full_name) for pod, refusal in refused if refusal), None)

    def refusals(self, profiles: Iterable[Profile]) -> list[Reason | None]:
        """For each pod in turn, why the Eviction API would refuse it after those before it. Each wants a `pod`."""
        if not self._rows:
            return [None for _ in profiles]
        wanted = Counter[str]()
        refusals: list[Reason | None] = []
        for profile in profiles:
            keys = self.covering(profile)
            wanted.update(keys)
            if len(keys) > 1:
                refusals.append(_SEVERAL.about(budgets=", ".join(keys)))
            elif keys and self._spent[keys[0]] + wanted[keys[0]] > self._rows[keys[0]].fact["allowed"]:
                refusals.append(_EXCEEDED.about(budget=keys[0]))
            else:
                refusals.append(None)
        return refusals
