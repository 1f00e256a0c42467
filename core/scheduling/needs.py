"""The needs of the waiting lines as arrays, so that freed capacity is checked against all of them at once."""

from collections.abc import Callable

import numpy as np

from deadreckon.core.inventory.grid import Numbers
from deadreckon.core.inventory.profile import Profile
from deadreckon.schemas.quantity import LARGEST

_NEVER_PREEMPTS = -(2**32)
# Every column costs every line, so needs beyond these are checked line by line.
_MOST_COLUMNS = 32


class WaitingNeeds:
    def __init__(self) -> None:
        self._slots: dict[str, int] = {}
        self._keys: list[str] = []
        self._amounts: dict[str, Numbers] = {}
        self._priorities: Numbers = np.zeros(0, np.int64)
        # line: its needs that have no column
        self._rare: dict[str, list[tuple[str, int]]] = {}

    def __bool__(self) -> bool:
        return bool(self._keys)

    def add(self, key: str, profile: Profile) -> None:
        if key in self._slots:
            return
        slot = self._slots[key] = len(self._keys)
        self._keys.append(key)
        if slot == len(self._priorities):
            self._priorities = np.pad(self._priorities, (0, slot + 16))
            self._amounts = {resource: np.pad(amounts, (0, slot + 16)) for resource, amounts in self._amounts.items()}
        self._priorities[slot] = profile.priority if profile.preempts else _NEVER_PREEMPTS
        if len(self._amounts) == _MOST_COLUMNS:
            self._amounts = {resource: amounts for resource, amounts in self._amounts.items() if amounts.any()}
        gets_columns = len(profile.needs) <= _MOST_COLUMNS
        for resource, amount in profile.needs:
            if gets_columns and resource not in self._amounts and len(self._amounts) < _MOST_COLUMNS:
                self._amounts[resource] = np.zeros_like(self._priorities)
            if resource in self._amounts:
                self._amounts[resource][slot] = amount
            else:
                self._rare.setdefault(key, []).append((resource, amount))

    def discard(self, key: str) -> None:
        slot = self._slots.pop(key, None)
        if slot is None:
            return
        self._rare.pop(key, None)
        moved = self._keys.pop()
        last = len(self._keys)
        if slot != last:
            self._keys[slot] = moved
            self._slots[moved] = slot
        for column in (self._priorities, *self._amounts.values()):
            column[slot] = column[last]
            column[last] = 0

    def highest_priority(self) -> int:
        return int(self._priorities[: len(self._keys)].max(initial=_NEVER_PREEMPTS))

    def within(self, free: Callable[[str], int], above_priority: int | None = None) -> list[str]:
        """The lines that need no more than `free(resource)` of anything, in no order."""
        used = len(self._keys)
        fitting = np.ones(used, np.bool_) if above_priority is None else self._priorities[:used] > above_priority
        for resource, amounts in self._amounts.items():
            fitting &= amounts[:used] <= min(max(free(resource), 0), LARGEST)
        keys = (self._keys[slot] for slot in fitting.nonzero()[0].tolist())
        return [key for key in keys if all(amount <= free(resource) for resource, amount in self._rare.get(key, ()))]
