"""Room objects, which show each room in kubectl. Nothing reads them back, so they give way to every other write."""

import asyncio
import functools
import logging
import zlib
from collections import OrderedDict
from collections.abc import Callable, Coroutine
from typing import NamedTuple

from deadreckon.cluster.actuator.calls import CallRefused, Calls, Unsettled
from deadreckon.cluster.client.api import APPLY_PATCH, ROOMS
from deadreckon.cluster.warning_log import WarningLog
from deadreckon.schemas import names
from deadreckon.schemas.base import Json
from deadreckon.schemas.commands import Command
from deadreckon.schemas.fleet_commands import RoomStatus
from deadreckon.streams.retrying import Retry

log = logging.getLogger(__name__)

_WRITERS = 4
_MOST_POSTPONED = 25_000
POSTPONE_SECONDS = 10
_NO_RIGHT, _NO_CRD = 403, 404
_RETRY = Retry((Unsettled,), attempts=4)
_SHOWN = {"fleet", "version", "state", "node", "ports", "labels", "annotations", "counters", "lists", "allocations"}

# namespace, room
_Key = tuple[str, str]


class _RoomWrite(NamedTuple):
    calls: Calls
    status: RoomStatus
    # False once the feed has been told that the command is done.
    is_open: bool = True


def room_object(status: RoomStatus) -> Json:
    shown = status.model_dump(include=_SHOWN, by_alias=True, exclude_none=True)
    counts = {name: (len(each["values"]), each.get("capacity")) for name, each in shown["lists"].items()}
    counts |= {name: (each["count"], each.get("capacity")) for name, each in shown["counters"].items()}
    # A printer column can neither count a list nor choose between fields.
    shown["usage"] = " ".join(
        f"{name}={count}" if most is None else f"{name}={count}/{most}"
        for name, (count, most) in sorted(counts.items())
    )
    shown["address"] = status.host
    if status.ports:
        shown["port"] = status.ports[0].port
    if "players" in counts:
        shown["players"] = counts["players"][0]
    metadata = {
        "name": status.room,
        "labels": {names.FLEET: status.fleet, names.FLEET_VERSION: status.version},
        "ownerReferences": [{"apiVersion": "v1", "kind": "Pod", "name": status.room, "uid": status.uid}],
    }
    return {"apiVersion": ROOMS.api_version, "kind": ROOMS.kind, "metadata": metadata, "status": shown}


class RoomObjects:
    """Only a room's latest status waits. Its command is done once it is written, replaced or postponed."""

    def __init__(self, done: Callable[[Command], None], warnings: WarningLog) -> None:
        self._done = done
        self._warnings = warnings
        self._waiting: dict[_Key, _RoomWrite] = {}
        # A room always has the same writer, which keeps its writes in order.
        self._turns: list[asyncio.Queue[_Key]] = [asyncio.Queue() for _ in range(_WRITERS)]
        # Kept, so that rooms appear without a change of their own when the CRD or the right comes.
        self._postponed: OrderedDict[_Key, _RoomWrite] = OrderedDict()
        self._failing_namespaces: set[str] = set()
        self._has_said_off = False

    def tasks(self) -> list[Coroutine[None, None, None]]:
        return [self._resume_postponed(), *map(self._write_in_turn, self._turns)]

    def show(self, calls: Calls, status: RoomStatus) -> None:
        key = (status.namespace, status.room)
        self._postponed.pop(key, None)
        # Even one with nothing to write takes its turn, so that it replaces an older status that is being tried.
        self._enqueue(key, _RoomWrite(calls, status))

    def _enqueue(self, key: _Key, write: _RoomWrite) -> None:
        if replaced := self._waiting.get(key):
            self._close(replaced)
        else:
            self._turns[zlib.crc32(key[1].encode()) % _WRITERS].put_nowait(key)
        self._waiting[key] = write

    def _close(self, write: _RoomWrite) -> None:
        if write.is_open:
            self._done(write.calls.command)

    async def _write_in_turn(self, turns: asyncio.Queue[_Key]) -> None:
        while True:
            key = await turns.get()
            write = self._waiting.pop(key)
            # Without a pod, nothing would own the object. Kubernetes deletes that of a room that had one.
            has_pod = write.status.uid and write.status.state != "missing"
            is_settled = not has_pod or (key[0] not in self._failing_namespaces and await self._try(write))
            self._close(write)
            if not is_settled and key not in self._waiting and write.status.state != "deleting":
                self._postponed[key] = write._replace(is_open=False)
                if len(self._postponed) > _MOST_POSTPONED:
                    self._postponed.popitem(last=False)

    async def _try(self, write: _RoomWrite) -> bool:
        """False if it is worth trying again later."""
        try:
            if await _RETRY.run(functools.partial(self._apply, write.calls, write.status)):
                return True
        except (CallRefused, Unsettled) as failure:
            self._warnings.warn("Rooms", f"cannot write the Room {write.status.room}: {failure}")
            if isinstance(failure, CallRefused):
                return True
        self._failing_namespaces.add(write.status.namespace)
        return False

    async def _apply(self, calls: Calls, status: RoomStatus) -> bool:
        """False without the CRD or the right."""
        path, params = ROOMS.path(status.namespace, status.room), {"fieldManager": names.SCHEDULER, "force": "true"}
        try:
            await calls.send("PATCH", path, room_object(status), content_type=APPLY_PATCH, params=params)
        except Unsettled as failure:
            if failure.reply is None or failure.reply.status not in (_NO_CRD, _NO_RIGHT):
                raise
            if not self._has_said_off:
                self._has_said_off = True
                cause = "deploy/crds/rooms.yaml is not installed" if failure.reply.status == _NO_CRD else failure
                log.info("Room objects are off, and only `kubectl get rooms` needs them: %s", cause)
            return False
        return True

    async def _resume_postponed(self) -> None:
        while True:
            await asyncio.sleep(POSTPONE_SECONDS)
            self._failing_namespaces.clear()
            # The one that failed goes last, in case the fault is its own.
            while self._postponed:
                self._enqueue(*self._postponed.popitem())
