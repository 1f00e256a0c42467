"""An index of named members by tags and by numbers. A set of members is an int with a bit for each.

A number is kept as a set for each of its binary digits, so a range or a maximum costs an operation a digit, however
many members there are. Which bit a member has depends on the past, so no result does.
"""

from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable

import numpy as np
from numpy.typing import NDArray

# A rarer tag, such as a player's name, keeps a set of slots: a bitmap of its own would take far more memory.
_MOST_SPARSE = 16


def _bitmap(slots: Collection[int]) -> int:
    """A slot that is there twice cancels out."""
    if len(slots) == 1:
        return 1 << next(iter(slots))
    octets = bytearray(max(slots, default=0) // 8 + 1)
    for slot in slots:
        octets[slot >> 3] ^= 1 << (slot & 7)
    return int.from_bytes(octets, "little")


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
        self._tag_flips: defaultdict[Hashable, list[int]] = defaultdict(list)
        self._digit_flips: defaultdict[tuple[Hashable, int], list[int]] = defaultdict(list)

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
        for tag in tags:
            self._tag_flips[tag].append(slot)

    def renumber(self, slots: Collection[int], number: Hashable, before: int, after: int) -> None:
        differing = before ^ after
        for digit in range(differing.bit_length()):
            if differing >> digit & 1:
                self._digit_flips[number, digit] += slots

    def commit(self) -> None:
        """Changes show only after this, which writes each bitmap once."""
        for tag, slots in self._tag_flips.items():
            members = self._tagged.pop(tag, None) or set()
            if isinstance(members, set) and len(members) + len(slots) <= _MOST_SPARSE:
                for slot in slots:
                    members ^= {slot}
            else:
                members = (members if isinstance(members, int) else _bitmap(members)) ^ _bitmap(slots)
            if members:
                self._tagged[tag] = members
        for (number, digit), slots in self._digit_flips.items():
            digits = self._digits.pop(number, [])
            digits += [0] * (digit + 1 - len(digits))
            digits[digit] ^= _bitmap(slots)
            while digits and not digits[-1]:
                digits.pop()
            if digits:
                self._digits[number] = digits
        self._tag_flips.clear()
        self._digit_flips.clear()

    def tagged(self, tag: Hashable) -> int:
        members = self._tagged.get(tag, 0)
        return members if isinstance(members, int) else _bitmap(members)

    def tagged_any(self, tags: Iterable[Hashable]) -> int:
        members = 0
        for tag in tags:
            members |= self.tagged(tag)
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
            else:
                above, equal = above | having, equal ^ having
        return above | equal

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
        slot = members.bit_length() - 1
        if members != 1 << slot:
            octets = np.frombuffer(members.to_bytes(len(self._names) // 8 + 1, "little"), np.uint8)
            [slots] = np.unpackbits(octets, bitorder="little").view(np.bool_).nonzero()
            if self._places is None:
                self._places = np.zeros(len(self._names), np.int64)
                self._places[np.frombuffer(self._order, np.int64)] = np.arange(len(self._order))
            slot = int(slots[self._places[slots].argmin()])
        return self._names[slot], 1 << slot
