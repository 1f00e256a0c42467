"""The zones that have nodes, numbered without gaps. Nodes without a zone are one zone."""

import numpy as np
from numpy.typing import NDArray


class Zones:
    """Replaced when a node comes, goes or changes its zone. A zone's number is an accident, like a slot."""

    def __init__(self, labels: NDArray[np.int64], present: NDArray[np.bool_]) -> None:
        found, numbers = np.unique(labels[present], return_inverse=True)
        self.count = len(found)
        self.ids = np.zeros(len(labels), np.int64)
        self.ids[present] = numbers
        self.of_slot: list[int] = self.ids.tolist()
        by_zone = np.flatnonzero(present)[np.argsort(numbers, kind="stable")]
        # Of each zone's nodes.
        self.slots: list[NDArray[np.intp]] = np.split(by_zone, np.cumsum(np.bincount(numbers))[:-1])

    def totals(self, per_node: NDArray[np.int64]) -> list[int]:
        totals = np.zeros(max(self.count, 1), np.int64)
        np.add.at(totals, self.ids, per_node)
        found: list[int] = totals.tolist()
        return found
