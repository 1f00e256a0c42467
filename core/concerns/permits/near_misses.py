"""Finds what the sender of a misspelt verdict or question may have meant."""

from bisect import bisect_left
from collections.abc import Iterable
from functools import cached_property

# namespace, workload, version, check
CheckKey = tuple[str, ...]

# The fields in which a near miss may differ, likeliest first.
_MISTAKES = ((2,), (3,), (1,), (0,))
# A pod that lacks both labels has its controller's name, which starts with its Deployment's, and a hash.
_UNLABELLED = (1, 2)
_MOST_SUGGESTED = 3


def _blanked(key: CheckKey, fields: tuple[int, ...]) -> CheckKey:
    return tuple("" if index in fields else part for index, part in enumerate(key))


def _order(key: CheckKey) -> CheckKey:
    return (*map(str.lower, key), *key)


class NearMisses:
    """Indexed once for an entry, which may hold thousands of verdicts."""

    def __init__(self, known: Iterable[CheckKey]) -> None:
        self._known = known

    @cached_property
    def _alike(self) -> dict[tuple[tuple[int, ...], CheckKey], list[CheckKey]]:
        alike: dict[tuple[tuple[int, ...], CheckKey], list[CheckKey]] = {}
        for key in sorted(set(self._known), key=_order):
            for fields in (*_MISTAKES, _UNLABELLED):
                alike.setdefault((fields, _blanked(key, fields)), []).append(key)
        return alike

    def of(self, key: CheckKey) -> list[CheckKey]:
        found = [each for fields in _MISTAKES for each in self._neighbours(key, fields)]
        found = found or [each for each in self._neighbours(key, _UNLABELLED) if each[1].startswith(key[1])]
        return found[:_MOST_SUGGESTED]

    def _neighbours(self, key: CheckKey, fields: tuple[int, ...]) -> list[CheckKey]:
        """In sorted order, they share the longest start with it."""
        alike = self._alike.get((fields, _blanked(key, fields)), [])
        place = bisect_left(alike, _order(key), key=_order)
        return alike[max(place - 1, 0) : place + 1]
