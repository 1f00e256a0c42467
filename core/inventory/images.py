"""Which nodes have which container images, and what that is worth to a pod, by kube-scheduler's ImageLocality.

It is kept apart from the grid's other caches, because nodes pull and drop images all the time.
"""

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from deadreckon.schemas.kinds.images import MOST_IMAGES, NEGLIGIBLE_MIB, SIZE_BITS, entries_of

FULL_POINTS = 100
CACHED = 256
# For each container, the size that earns all points.
_LARGE_MIB = 1000
_SIZE = (1 << SIZE_BITS) - 1


class _Holders:
    """Of one image."""

    __slots__ = ("count", "sizes", "version")

    def __init__(self, sizes: NDArray[np.uint16], version: int) -> None:
        # Per slot, in MiB.
        self.sizes = sizes
        self.count = int(np.count_nonzero(sizes))
        self.version = version


class Images:
    def __init__(self) -> None:
        # A row for each slot, filled up with zeros. It has no columns until a node lists an image.
        self._keys = np.zeros((0, 0), np.uint32)
        self._sizes = np.zeros((0, 0), np.uint16)
        self._listed: dict[int, str] = {}
        # key: how many nodes have it
        self.known: dict[int, int] = {}
        self._version = 0
        self._holders: LRUCache[int, _Holders] = LRUCache(4 * CACHED)
        self._points: LRUCache[tuple[int, ...], tuple[list[int], NDArray[np.int64] | None]] = LRUCache(CACHED)

    def grow(self, size: int) -> None:
        self._resize(size, self._keys.shape[1])

    def _resize(self, slots: int, width: int) -> None:
        growth = (0, slots - self._keys.shape[0]), (0, width - self._keys.shape[1])
        self._keys, self._sizes = np.pad(self._keys, growth), np.pad(self._sizes, growth)
        self._holders.clear()
        self._points.clear()

    def put(self, slot: int, listed: str) -> None:
        if listed == (old := self._listed.pop(slot, "")):
            if listed:
                self._listed[slot] = listed
            return
        if listed:
            self._listed[slot] = listed
        if not self._keys.shape[1]:
            self._resize(len(self._keys), MOST_IMAGES)
        before, after = _sizes_in(old), _sizes_in(listed)
        filler = [0] * (MOST_IMAGES - len(after))
        self._keys[slot], self._sizes[slot] = [*after, *filler], [*after.values(), *filler]
        self._version += 1
        for key in {key for key, _ in before.items() ^ after.items()}:
            if count := self.known.pop(key, 0) + (key in after) - (key in before):
                self.known[key] = count
            if key in self._holders:
                holders = self._holders[key]
                holders.sizes[slot], holders.count, holders.version = after.get(key, 0), count, self._version

    def _holders_of(self, key: int) -> _Holders:
        if (holders := self._holders.get(key)) is None:
            sizes, found = np.zeros(len(self._keys), np.uint16), np.flatnonzero(self._keys == key)
            np.maximum.at(sizes, found // MOST_IMAGES, self._sizes.take(found))
            holders = self._holders[key] = _Holders(sizes, self._version)
        return holders

    def points(self, keys: tuple[int, ...], nodes: int) -> NDArray[np.int64] | None:
        """Per slot, up to FULL_POINTS, for a pod with a container for each key. The caller must not change it.

        An image counts for its size times the share of the nodes that have it, so that the first to pull it does not
        attract every pod.
        """
        if not (held := [self._holders_of(key) for key in keys if key in self.known]):
            return None
        stamp = [nodes, *[each.version for each in held]]
        if (cached := self._points.get(keys)) is None or cached[0] != stamp:
            worth = np.sum([each.sizes.astype(np.int64) * each.count for each in held], axis=0)
            least, most = NEGLIGIBLE_MIB * nodes, _LARGE_MIB * len(keys) * nodes
            points = (worth.clip(least, most) - least) * FULL_POINTS // (most - least)
            cached = self._points[keys] = stamp, points if points.any() else None
        return cached[1]


def _sizes_in(listed: str) -> dict[int, int]:
    return {entry >> SIZE_BITS: entry & _SIZE for entry in entries_of(listed) if entry & _SIZE}
