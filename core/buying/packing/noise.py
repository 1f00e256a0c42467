"""Numbers that look random, and are the same in every run."""

import math

import numpy as np

from deadreckon.core.buying.packing.tables import Ints


class Noise:
    """SplitMix64's output function over a counter."""

    def __init__(self) -> None:
        self._drawn = 0

    def below(self, bound: int, *shape: int) -> Ints:
        size = math.prod(shape)
        bits = np.arange(self._drawn + 1, self._drawn + size + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
        self._drawn += size
        bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        fractions: Ints = (bits >> np.uint64(33)).astype(np.int64).reshape(shape)
        return fractions * bound >> 31

    def weighted(self, weights: Ints, count: int) -> Ints:
        """Indexes, each as likely as its weight. The weights add up to less than 2**32."""
        ends = np.cumsum(weights)
        return np.searchsorted(ends, self.below(int(ends[-1]), count), side="right")
