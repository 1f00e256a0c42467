"""Writes to claims and volumes that are on their way, and the things that they keep from others meanwhile.

Each is guarded by the version that the model saw. So any later version of the object is evidence: it shows the write,
or the write can never land. Nothing else releases one, neither a timer nor the end of its pod.
"""

from collections.abc import Iterable
from typing import NamedTuple, TypedDict

from deadreckon.core.inventory.charges import ChargeOwner, Thing
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.kernel.rows import canonical_copy
from deadreckon.core.kernel.state import State
from deadreckon.core.kernel.timers import Timer
from deadreckon.schemas.base import Json
from deadreckon.schemas.concerns.preparation import WRITES, GuardedWrite, WriteRow, WriteWithdraw

WRITE = Timer("write", 24, live_only=True)

_GUARD = ("namespace", "name", "uid", "version", "pod", "podUid")


class Guard(TypedDict):
    namespace: str
    name: str
    uid: str
    version: int
    pod: str
    pod_uid: str


def guard(fact: Json, pod: PodInfo | None) -> Guard:
    """The fields of a `GuardedWrite` to the object of this fact."""
    return {
        "namespace": fact.get("namespace", ""),
        "name": fact["name"],
        "uid": fact["uid"],
        "version": fact["version"],
        "pod": pod.full_name if pod else "",
        "pod_uid": pod.uid if pod else "",
    }


class Write(NamedTuple):
    # It must change the object, or no later version would come.
    command: GuardedWrite
    # What it gives away if it lands.
    things: tuple[Thing, ...] = ()

    @property
    def target(self) -> str:
        command = self.command
        return "/".join(filter(None, (command.KIND, command.namespace, command.name)))


class Pledge(ChargeOwner):
    """Holds the things of one write."""

    __slots__ = ("target",)

    def __init__(self, target: str) -> None:
        self.target = target

    @property
    def full_name(self) -> str:
        return self.target


class Writes:
    def __init__(self, state: State) -> None:
        self._state = state
        self.rows = state.store.table(WRITES)
        self._pledges: dict[str, Pledge] = {}
        self._by_pod: dict[str, set[str]] = {}
        for target, row in self.rows.items():
            self._index(target, row)

    def _index(self, target: str, row: WriteRow) -> None:
        pledge = self._pledges[target] = Pledge(target)
        self._state.ledger.hold(pledge, _things(row))
        self._by_pod.setdefault(row.data["podUid"], set()).add(target)

    def send(self, write: Write) -> None:
        """Unless another is on its way to that object: ask again once that one is settled."""
        state, command, target = self._state, write.command, write.target
        if target in self.rows or state.cluster.shadow:
            return
        data = canonical_copy(command.model_dump(mode="json", by_alias=True, exclude_none=True, exclude={"reason"}))
        things = [(thing.kind, thing.name, thing.purpose) for thing in write.things]
        self._index(target, self.rows.put(target, WriteRow(command.TYPE, data, command.reason, state.now, things)))
        self.repeat(target)

    def repeat(self, target: str) -> None:
        state, row = self._state, self.rows[target]
        state.emit_stored(row.type, row.data, row.reason)
        state.timers.set(WRITE, target, state.repeat_at)

    def withdraw(self, pod_uid: str) -> None:
        """The pod no longer wants what was written for it."""
        for target in sorted(self._by_pod.get(pod_uid, ())):
            if (row := self.rows[target]).type != WriteWithdraw.TYPE:
                row.type, row.reason = WriteWithdraw.TYPE, f"{row.type} is no longer wanted"
                row.data = {"kind": target.partition("/")[0], **{field: row.data[field] for field in _GUARD}}
                self.rows.touch(target)
                self._state.schedule_now(WRITE, target)

    def settle(self, kind: str, key: str) -> bool:
        """The object has been seen anew, or has gone. Returns whether that settled a write."""
        state, target = self._state, f"{kind}/{key}"
        if (row := self.rows.get(target)) is None:
            return False
        found = state.objects[kind].get(key)
        if found and found.fact["uid"] == row.data["uid"] and 0 < found.fact["version"] <= row.data["version"]:
            return False
        self.rows.drop(target)
        state.timers.cancel(WRITE, target)
        state.ledger.let_go(self._pledges.pop(target), things := _things(row))
        state.queue.wake_wanting(things)
        self._by_pod[row.data["podUid"]].remove(target)
        if not self._by_pod[row.data["podUid"]]:
            del self._by_pod[row.data["podUid"]]
        return True

    def resume(self) -> None:
        """Shadow mode dropped their timers."""
        for target in sorted(self.rows):
            self._state.timers.no_later_than(WRITE, target, self._state.repeat_at)


def _things(row: WriteRow) -> Iterable[Thing]:
    return [Thing(*thing) for thing in row.things]
