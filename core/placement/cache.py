from collections import OrderedDict
from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class Cache(OrderedDict[K, V], Generic[K, V]):
    """Keeps the most recently used values. What it holds changes speed, never a result."""

    def __init__(self, capacity: int = 256) -> None:
        super().__init__()
        self._capacity = capacity

    def find(self, key: K) -> V | None:
        value = self.get(key)
        if value is not None:
            self.move_to_end(key)
        return value

    def keep(self, key: K, value: V) -> V | None:
        """Returns the value that had to go, if any."""
        self[key] = value
        return self.popitem(last=False)[1] if len(self) > self._capacity else None
