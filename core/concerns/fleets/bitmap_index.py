"""An index of named members by tags and by numbers. A set of members is an int with a bit for each.

A number is kept as a set for each of its binary digits, so a range or a maximum costs an operation a digit, however
many members there are. Which bit a member has depends on the past, so no result does.
"""

from array import array
from bisect import bisect_left
from collections.abc import Collection, Hashable, Iterable

import numpy as np
from numpy.typing import NDArray

# A rarer tag, such as a player's name, keeps a set of slots: a bitmap of its own would take far more memory.
_MOST_SPARSE = 16
# So few members are listed sooner one by one than by numpy.
_FEW = 12


def _bitmap(slots: Collection[int]) -> int:
    octets = bytearray(max(slots, default=0) // 8 + 1)
    for slot in slots:
        octets[slot >> 3] |= 1 << (slot & 7)
    return int.from_bytes(octets, "little")


def _slots_in(members: int) -> list[int]:
    slots = []
    while members:
        slots.append(slot := members.bit_length() - 1)
        members ^= 1 << slot
    return slots


class BitmapIndex:
    def __init__(self) -> None:
        self._names: list[str] = []
        self._free: list[int] = []
        # The members by name, and their slots in that order.
        self._sorted: list[str] = []
        self._order = array("q")
        # By slot, its place in that order. None until it is next needed.
        self._places: NDArray[np.int64] | None = None
        self._tagged: dict[Hashable, int | set[int]] = {}
        # number: its digits, the lowest first
        self._digits: dict[Hashable, list[int]] = {}

    def add(self, name: str) -> int:
        """Returns its slot. It has no tags, and its numbers are zero."""
        slot = self._free.pop() if self._free else len(self._names)
        self._names[slot : slot + 1] = [name]
        place = bisect_left(self._sorted, name)
        self._sorted.insert(place, name)
        self._order.insert(place, slot)
        self._places = None
        return slot

    def remove(self, name: str) -> None:
        """The caller has taken off its tags, and set its numbers to zero."""
        place = bisect_left(self._sorted, name)
        del self._sorted[place]
        self._free.append(self._order.pop(place))

    def flip(self, slot: int, tags: Iterable[Hashable]) -> None:
        """Put on each tag that it lacks, and take off each that it has."""
        tagged, bit = self._tagged, 1 << slot
        for tag in tags:
            members = tagged.get(tag)
            if members is None:
                tagged[tag] = {slot}
            elif isinstance(members, int):
                if members := members ^ bit:
                    tagged[tag] = members
                else:
                    del tagged[tag]
            else:
                members ^= {slot}
                if not members:
                    del tagged[tag]
                elif len(members) > _MOST_SPARSE:
                    tagged[tag] = _bitmap(members)

    def renumber(self, members: int, number: Hashable, before: int, after: int) -> None:
        """Each of the members has the value `before`."""
        if not (differing := before ^ after):
            return
        digits = self._digits.setdefault(number, [])
        for digit in range(differing.bit_length()):
            if digit == len(digits):
                digits.append(0)
            if differing >> digit & 1:
                digits[digit] ^= members
        while digits and not digits[-1]:
            digits.pop()
        if not digits:
            del self._digits[number]

    def tagged(self, tag: Hashable) -> int:
        members = self._tagged.get(tag, 0)
        return members if isinstance(members, int) else _bitmap(members)

    def tagged_any(self, tags: Iterable[Hashable]) -> int:
        members = 0
        for tag in tags:
            members = members | self.tagged(tag) if members else self.tagged(tag)
        return members

    def at_least(self, members: int, number: Hashable, least: int) -> int:
        digits = self._digits.get(number, ())
        if least <= 0 or least.bit_length() > len(digits):
            return members if least <= 0 else 0
        above, equal = 0, members
        for digit in reversed(range(len(digits))):
            having = equal & digits[digit]
            if least >> digit & 1:
                equal = having
            elif having:
                above, equal = above | having, equal ^ having
        return above | equal if above else equal

    def at_most(self, members: int, number: Hashable, most: int) -> int:
        return members ^ self.at_least(members, number, most + 1)

    def extreme(self, members: int, number: Hashable, highest: bool) -> int:
        """Those with the highest value, or the lowest."""
        for digit in reversed(self._digits.get(number, ())):
            having = members & digit
            members = (having if highest else members ^ having) or members
        return members

    def first(self, members: int) -> tuple[str, int]:
        """The first by name, and the set of it alone."""
        if members.bit_count() <= _FEW:
            slot = min(_slots_in(members), key=self._names.__getitem__)
        else:
            octets = np.frombuffer(members.to_bytes(len(self._names) // 8 + 1, "little"), np.uint8)
            [slots] = np.unpackbits(octets, bitorder="little").view(np.bool_).nonzero()
            if self._places is None:
                self._places = np.zeros(len(self._names), np.int64)
                self._places[np.frombuffer(self._order, np.int64)] = np.arange(len(self._order))
            slot = int(slots[self._places[slots].argmin()])
        return self._names[slot], 1 << slot
