"""One side of a comparison. It uses only names that every release has, and imports them from the tree it is given."""

import gc
import sys
import time
from collections import Counter
from collections.abc import Callable
from multiprocessing.connection import Connection
from types import ModuleType
from typing import Any, TypeVar

import orjson

T = TypeVar("T")

_START = 1_767_225_600_000_000
_TICK = 10_000


class Side:
    """Does with a record what a worker does, without Kafka."""

    def __init__(self, tree: str) -> None:
        package = sys.modules["deadreckon"] = ModuleType("deadreckon")
        package.__path__ = [tree]
        from deadreckon.core import model
        from deadreckon.schemas import journal, objects
        from deadreckon.streams import records

        assert model.__file__.startswith(tree)
        gc.freeze()
        gc.set_threshold(*model.GC_THRESHOLDS)
        self._entry, self._read, self._trim = journal.Entry, records.read_record, objects.trim
        self._model = model.Model("bench")
        self._seconds: Any = Counter()

    def _timed(self, stage: str, work: Callable[..., T], *arguments: Any) -> T:
        began = time.process_time()
        result = work(*arguments)
        self._seconds[stage] += time.process_time() - began
        return result

    def _encode(self, admitted: list[Any]) -> bytes:
        offset = self._model.offset + 1
        facts: list[Any] = [
            orjson.Fragment(bytes(memoryview(orjson.dumps(each.fact | {"source": ("pods", 0, offset, position)}))))
            for position, each in enumerate(admitted)
        ]
        return self._entry("bench", offset, _START + offset * _TICK, facts, live=True).encode()

    def _step(self, stored: bytes) -> list[Any]:
        entry = self._timed("decode", self._entry.decode, stored, self._model.offset + 1)
        return self._timed("step", self._model.step, entry)

    def take(self, record: bytes) -> list[tuple[str, dict[str, Any]]]:
        """The commands, with those of the further entries that a long queue asks for."""
        admitted = self._timed("validate", self._read, b"bench", record)
        commands = self._step(self._timed("encode", self._encode, admitted))
        while (due := self._timed("step", self._model.next_deadline)) is not None and due <= self._model.time:
            commands += self._step(self._encode([]))
        return [(command.type, command.data) for command in commands]

    def trim(self, pods: bytes) -> None:
        self._timed("trim", lambda parsed: [self._trim("Pod", pod) for pod in parsed], orjson.loads(pods))

    def checkpoint(self) -> None:
        self._timed("rows", self._model.changed_rows)

    def restore(self) -> None:
        self._timed("restore", self._model.restore, "bench", list(self._model.rows()))
        gc.collect()

    def spent(self) -> dict[str, float]:
        """CPU seconds in each stage since the last call."""
        seconds, self._seconds = self._seconds, Counter()
        return dict(seconds)


def serve(tree: str, pipe: Connection) -> None:
    side = Side(tree)
    for method, *arguments in iter(pipe.recv, None):
        pipe.send(getattr(side, method)(*arguments))
