"""The SDK's calls, whichever protocol they come by. A refusal is a GRPCError."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator

from grpclib import GRPCError, Status

from deadreckon.cluster.sdk.contents import ServerContents
from deadreckon.cluster.sdk.environment import SidecarEnvironment
from deadreckon.cluster.sdk.game_server import GameServerView
from deadreckon.cluster.sdk.health import HealthMonitor
from deadreckon.cluster.sdk.protocol import MESSAGE_CLASSES, Message, SdkCall
from deadreckon.cluster.sdk.room import LocalRoom, ServerState
from deadreckon.schemas.base import Json
from deadreckon.schemas.room_settings import HealthCheck

# In a sidecar's first moments calls wait for the control plane, so that their answers hold the room's address.
FIRST_CONTACT_SECONDS = 2.0


class SdkService:
    def __init__(self, environment: SidecarEnvironment, room: LocalRoom) -> None:
        self._room = room
        self._view = GameServerView(environment, room)
        self._check = environment.setup.health or HealthCheck()
        self.health = HealthMonitor(self._check, room)
        self._contact_by = time.monotonic() + FIRST_CONTACT_SECONDS
        # When the server last made a call; None before its first, and once it has hung up.
        self._called_at: float | None = None
        self._open_streams = 0
        self._has_shut_down = False

    def is_needed(self, since: float) -> bool:
        """Whether the server may still be running. `since` is when the sidecar was told to stop."""
        if self._has_shut_down:
            return False
        if self._open_streams:
            return True
        patience = self._check.period_seconds * self._check.failure_threshold
        return self._called_at is not None and time.monotonic() < max(since, self._called_at) + patience

    async def call(self, call: SdkCall, request: Message) -> Message:
        await self._begin()
        if not call.handler:
            name = call.grpc_path.rpartition("/")[2]
            raise GRPCError(Status.UNIMPLEMENTED, f"{name} is not supported: track players with a list or a counter")
        if call.handler == "get_game_server":
            return self._view.current
        return MESSAGE_CLASSES[call.reply](**(getattr(self, call.handler)(request) or {}))

    def ping(self) -> None:
        self._called_at = time.monotonic()
        self.health.ping()
        self._room.server_connected()

    @contextlib.asynccontextmanager
    async def health_stream(self) -> AsyncIterator[None]:
        """Around gRPC's, which a server keeps open for as long as it runs."""
        self._open_streams += 1
        try:
            yield
        except asyncio.CancelledError:
            self._called_at = None
            raise
        finally:
            self._open_streams -= 1

    @contextlib.asynccontextmanager
    async def watch(self) -> AsyncIterator[asyncio.Queue[Message]]:
        await self._begin()
        with self._view.watch() as versions:
            self._open_streams += 1
            try:
                yield versions
            finally:
                self._open_streams -= 1

    async def _begin(self) -> None:
        self._called_at = time.monotonic()
        if self._check.disabled:
            self._room.server_connected()
        if not self._room.contacted.is_set() and self._called_at < self._contact_by:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(self._contact_by - self._called_at):
                    await self._room.contacted.wait()

    def ready(self, _: Message) -> None:
        self._enter(ServerState.READY)

    def allocate(self, _: Message) -> None:
        self._enter(ServerState.ALLOCATED)

    def reserve(self, request: Message) -> None:
        self._enter(ServerState.RESERVED, request.seconds)

    def shutdown(self, _: Message) -> None:
        self._has_shut_down = True
        self._enter(ServerState.SHUTDOWN)

    def _enter(self, state: ServerState, reserve_seconds: int = 0) -> None:
        if self._room.state == ServerState.SCHEDULED and self._room.status:
            self.health.start()
        self._room.enter(state, reserve_seconds)

    def set_label(self, request: Message) -> None:
        self._room.change(lambda contents: contents.set_label(request.key, request.value))

    def set_annotation(self, request: Message) -> None:
        self._room.change(lambda contents: contents.set_annotation(request.key, request.value))

    def get_counter(self, request: Message) -> Json:
        return {"name": request.name, **self._room.contents.counter(request.name)}

    def update_counter(self, request: Message) -> Json:
        update = request.counterUpdateRequest
        count = update.count.value if update.HasField("count") else None
        capacity = update.capacity.value if update.HasField("capacity") else None

        def change(contents: ServerContents) -> None:
            contents.update_counter(update.name, count, capacity, update.countDiff)

        if count is None and capacity is None and update.countDiff:
            move = self._room.join if update.countDiff > 0 else self._room.leave
            move(change, {"counters": {update.name: {"add": update.countDiff}}})
        else:
            self._room.change(change)
        return self.get_counter(update)

    def get_list(self, request: Message) -> Json:
        return {"name": request.name, **self._room.contents.list_named(request.name)}

    def update_list(self, request: Message) -> Json:
        if not (request.HasField("list") and request.HasField("update_mask")):
            raise GRPCError(Status.UNKNOWN, "invalid argument. List and UpdateMask cannot be nil")
        given = request.list
        # Agones' Node.js client sends an empty mask with the capacity that it wants set.
        paths = request.update_mask.paths or [field.name for field, _ in given.ListFields()]
        if not set(paths) <= {"name", "capacity", "values"}:
            problem = "Field Mask Path(s) are invalid for List. Use valid field name(s): name, capacity, values"
            raise GRPCError(Status.UNKNOWN, f"invalid argument. {problem}")
        capacity = given.capacity if "capacity" in paths else None
        values = list(given.values) if "values" in paths else None
        self._room.change(lambda contents: contents.update_list(given.name, capacity, values))
        return self.get_list(given)

    def add_list_value(self, request: Message) -> Json:
        changes = {"lists": {request.name: {"add": [request.value]}}}
        self._room.join(lambda contents: contents.add_value(request.name, request.value), changes)
        return self.get_list(request)

    def remove_list_value(self, request: Message) -> Json:
        changes = {"lists": {request.name: {"remove": [request.value]}}}
        self._room.leave(lambda contents: contents.remove_value(request.name, request.value), changes)
        return self.get_list(request)
