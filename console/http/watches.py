"""The open watches of one cluster's rooms.

A `room.status` is whole, so a watch holds only the newest one, and a slow reader costs no memory.
"""

import asyncio
import contextlib
from collections.abc import Iterator

from deadreckon.schemas.commands import Command

# namespace, fleet, room
RoomKey = tuple[str, str, str]


class RoomWatch:
    __slots__ = ("_changed", "_newest", "_unread", "is_closed")

    def __init__(self) -> None:
        self.is_closed = False
        self._changed = asyncio.Event()
        self._unread: Command | None = None
        self._newest = (-1, -1, -1)

    def offer(self, status: Command) -> None:
        # A decider that takes over may repeat older commands.
        if (order := (status.time, status.offset, status.index)) > self._newest:
            self._newest, self._unread = order, status
            self._changed.set()

    def close(self) -> None:
        self.is_closed = True
        self._changed.set()

    async def wait(self, seconds: float) -> None:
        """Until there is a status to take, the watch is closed, or the time is up."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._changed.wait()

    @property
    def unread(self) -> Command | None:
        return self._unread

    def take(self) -> Command | None:
        status, self._unread = self._unread, None
        if not self.is_closed:
            self._changed.clear()
        return status


class RoomWatches:
    def __init__(self) -> None:
        self._open: dict[RoomKey, list[RoomWatch]] = {}

    def __bool__(self) -> bool:
        return bool(self._open)

    @contextlib.contextmanager
    def open(self, room: RoomKey) -> Iterator[RoomWatch]:
        watch = RoomWatch()
        watches = self._open.setdefault(room, [])
        watches.append(watch)
        try:
            yield watch
        finally:
            watches.remove(watch)
            if not watches:
                del self._open[room]

    def deliver(self, status: Command) -> None:
        data = status.data
        for watch in self._open.get((data["namespace"], data["fleet"], data["room"]), ()):
            watch.offer(status)

    def close_all(self) -> None:
        for watches in self._open.values():
            for watch in watches:
                watch.close()
