"""The head as it was at some recent moments. These share its pods' facts, so they are quick to take and to restore."""

import sys
from collections import deque
from dataclasses import dataclass

from deadreckon.core.kernel.rows import Detached, FrozenRow
from deadreckon.core.model import Model
from deadreckon.history.travel.playback import Playback
from deadreckon.history.travel.recent import SavedDecisions
from deadreckon.history.travel.sources import Origin
from deadreckon.schemas.stored.rows import NodePodsRow, RowKey

_MOST_BYTES = 32 * 2**20
_MOST_KEPT = 64
# Roughly, for a pod's row with its fact.
_POD_BYTES = 1000
# Of the work between two saved models.
_SHARE = 4


@dataclass
class FrozenModel:
    time: int
    position: int
    rows: dict[RowKey, bytes | Detached]
    decisions: SavedDecisions
    # About how much it holds that the next one does not.
    own_bytes: int = 0

    def restore(self, cluster: str) -> Playback:
        return Playback(cluster, Origin(self.rows.items(), self.position), self.decisions)


class FrozenModels:
    """Of one playback, oldest first. When they hold too much, the oldest goes."""

    def __init__(self, most_bytes: int = _MOST_BYTES) -> None:
        self._most_bytes = most_bytes
        self.kept = deque[FrozenModel](maxlen=_MOST_KEPT)
        self._model: Model | None = None
        self._work = 0

    def is_due(self, playback: Playback) -> bool:
        return not playback.halted and playback.work - self._work > playback.work_between_saves // _SHARE

    def add(self, playback: Playback) -> None:
        # A playback gets a new model when it halts.
        if playback.model is not self._model:
            self.kept.clear()
        self._model, self._work = playback.model, playback.work
        last = self.kept[-1] if self.kept else None
        rows, replaced = dict(last.rows) if last else {}, 0
        for key, row in playback.model.frozen_rows(every=last is None).items():
            replaced += _replace(rows.pop(key, None), row)
            if row is not None:
                rows[key] = row
        if last:
            last.own_bytes = sys.getsizeof(last.rows) + replaced
        self.kept.append(FrozenModel(playback.model.time, playback.position, rows, playback.recent.saved()))
        while sum(each.own_bytes for each in self.kept) > self._most_bytes:
            self.kept.popleft()

    def before(self, time: int) -> FrozenModel | None:
        """The latest that holds no entry after `time`."""
        return next((each for each in reversed(self.kept) if each.time <= time), None)


def _replace(old: FrozenRow, new: FrozenRow) -> int:
    """Lets `new` share the pods that have not changed. Returns the bytes that only `old` holds then."""
    if not isinstance(old, Detached):
        return sys.getsizeof(old) if old else 0
    assert isinstance(old.row, NodePodsRow)
    left = {pod.fact["uid"]: pod for pod in old.row.pods}
    pods = new.row.pods if isinstance(new, Detached) else []
    for index, pod in enumerate(pods):
        if left.get(uid := pod.fact["uid"]) == pod:
            pods[index] = left.pop(uid)
    return sys.getsizeof(old.row.pods) + _POD_BYTES * len(left)
