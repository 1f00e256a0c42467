"""The room as its server sees it. Calls change it at once, and the control plane is told when it can be.

The sidecar keeps nothing on disk, and cannot tell a restart from a first start. So it reports nothing until it has had
a status from the control plane. It then takes that status as its base, and makes the server's changes again on top.
"""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable
from enum import StrEnum

from grpclib import GRPCError, Status

from deadreckon.cluster.sdk.contents import RESERVED_UNTIL, ReportableContents, ServerContents
from deadreckon.cluster.sdk.environment import RoomSetup
from deadreckon.schemas.base import SECOND, BadInput, Json, format_time, parse_time, validate
from deadreckon.schemas.limits import size_of
from deadreckon.schemas.names import LAST_ALLOCATED
from deadreckon.schemas.room_contents import MOST_LABELS, REPORT_BYTES

log = logging.getLogger(__name__)

ContentChange = Callable[[ServerContents], object]

MOST_CHANGES_BEFORE_CONTACT = 10_000
# The rest is for the report's other fields, and the annotations that the sidecar adds.
_MOST_CONTENT_BYTES = REPORT_BYTES.most - 4096
_LONGEST_RESERVATION_SECONDS = 10**9


class ServerState(StrEnum):
    SCHEDULED = "Scheduled"
    READY = "Ready"
    RESERVED = "Reserved"
    ALLOCATED = "Allocated"
    SHUTDOWN = "Shutdown"
    UNHEALTHY = "Unhealthy"


_ENDED = (ServerState.SHUTDOWN, ServerState.UNHEALTHY)
_REPORTED_AS = {
    ServerState.SCHEDULED: "starting",
    ServerState.READY: "ready",
    ServerState.RESERVED: "reserved",
    ServerState.ALLOCATED: "occupied",
    ServerState.SHUTDOWN: "terminating",
    ServerState.UNHEALTHY: "terminated",
}
_RECOVERED_AS = {
    "ready": ServerState.READY,
    "reserved": ServerState.RESERVED,
    "occupied": ServerState.ALLOCATED,
    "failed": ServerState.SHUTDOWN,
}


def now() -> int:
    return time.time_ns() // 1000


class LocalRoom:
    def __init__(self, setup: RoomSetup) -> None:
        self.state = ServerState.SCHEDULED
        self.contents = self._initial = ServerContents(
            {name: each.to_json() for name, each in (setup.counters or {}).items()},
            {name: each.to_json() for name, each in (setup.lists or {}).items()},
        )
        # The control plane's last `room.status`; empty until the first.
        self.status: Json = {}
        # The number of the last allocation that `contents` includes.
        self.seen = 0
        self.deleted_at = 0
        self.contacted = asyncio.Event()
        self.listeners: list[Callable[[], None]] = []
        self._early_changes: list[ContentChange] = []
        self._is_restarted = self._is_server_connected = False
        self._allocated_at = 0
        self._reservation: asyncio.TimerHandle | None = None

    def report(self) -> Json | None:
        """The data of a `room.reported`, or None while there is nothing that is safe to say."""
        if not self.status or (self.state == ServerState.SCHEDULED and self.contents == self._initial):
            return None
        # Agones' gRPC clients do not reopen the streams that a restart broke, so they would never hear of their match.
        is_cut_off = self.state == ServerState.READY and self._is_restarted and not self._is_server_connected
        status = "starting" if is_cut_off else _REPORTED_AS[self.state]
        return {"status": status, "seen": self.seen, **vars(self.contents.copy())}

    def server_connected(self) -> None:
        if not self._is_server_connected:
            self._is_server_connected = True
            self._announce()

    def enter(self, state: ServerState, reserve_seconds: int = 0) -> None:
        seconds = min(reserve_seconds, _LONGEST_RESERVATION_SECONDS)
        self._enter(state, now() + seconds * SECOND if seconds > 0 else None)
        self._announce()

    def change(self, change: ContentChange, replay: ContentChange | None = None) -> None:
        """Raises GRPCError, and then changes nothing. Before the first contact, `replay` is what is made again."""
        changed = self._changed(change)
        if not self.status:
            if len(self._early_changes) >= MOST_CHANGES_BEFORE_CONTACT:
                raise GRPCError(Status.UNAVAILABLE, "too many changes wait for a first contact with the control plane")
            self._early_changes.append(replay or change)
        self.contents = changed
        self._announce()

    def join(self, checked: ContentChange, changes: Json) -> None:
        """An addition that was accepted before the first contact counts, even if the room turns out to be full."""
        self.change(checked, replay=lambda contents: contents.apply_changes(changes))

    def leave(self, checked: ContentChange, changes: Json) -> None:
        """Before the first contact, those who leave may have come before a restart, and so be missing here."""
        self.change(checked if self.status else lambda contents: contents.apply_changes(changes))

    def hear(self, status: Json) -> None:
        """Take in a `room.status` of a room that exists."""
        unseen = [each for each in status["pending"] if each["number"] > self.seen]
        self.contents = self.contents.copy()
        if not self.status:
            self._recover(status)
        elif status["allocations"] > self.seen:
            if len(unseen) == status["allocations"] - self.seen:
                for allocation in unseen[:-1]:
                    self._announce_allocation(allocation)
                self.contents.apply_changes(unseen[-1])
            else:
                self.contents.adopt(status)
            # Also if the server has just said Ready or Reserve: it had not heard of these players.
            self._enter(ServerState.ALLOCATED)
        elif self.state == ServerState.SCHEDULED and status["state"] == "ready":
            # At first contact the pod was still not Ready, because of this restart.
            self._is_restarted = True
            self._enter(ServerState.READY)
        if status["state"] == "deleting" and not self.deleted_at:
            self.deleted_at = now()
            if self.state not in (ServerState.ALLOCATED, ServerState.RESERVED):
                self._enter(ServerState.SHUTDOWN)
        self.status, self.seen = status, max(self.seen, status["allocations"])
        self.contacted.set()
        self._announce()

    def _announce_allocation(self, allocation: Json) -> None:
        """On its own, since the next may overwrite the metadata by which the server starts this one's session."""
        self.contents.apply_changes(allocation)
        self._enter(ServerState.ALLOCATED)
        given = allocation.get("metadata") or {}
        self.status = self.status | {kind: self.status[kind] | (values or {}) for kind, values in given.items()}
        self._announce()

    def _recover(self, status: Json) -> None:
        self._is_restarted = status["state"] != "starting"
        stated, early = self.state, self.contents
        self.contents = self._initial.copy()
        self.contents.adopt(status)
        for change in self._early_changes:
            with contextlib.suppress(GRPCError):
                self.contents = self._changed(change)
        self._early_changes.clear()
        if status["pending"] or status["state"] == "allocated":
            self._enter(ServerState.ALLOCATED)
        elif stated != ServerState.SCHEDULED:
            self.contents.annotations.pop(RESERVED_UNTIL, None)
            self.contents.annotations |= early.annotations
        elif status["state"] == "reserved":
            self._enter(ServerState.RESERVED, _reserved_until(self.contents))
        elif status["state"] == "deleting" and status["allocations"]:
            self.state = ServerState.ALLOCATED
        else:
            self.state = _RECOVERED_AS.get(status["state"], stated)

    def _enter(self, state: ServerState, reserved_until: int | None = None) -> None:
        if self.state in _ENDED:
            return
        if state != self.state:
            log.info("the server is %s", state)
        self.state, self.contents = state, self.contents.copy()
        if self._reservation:
            self._reservation.cancel()
        self.contents.annotations.pop(RESERVED_UNTIL, None)
        if state == ServerState.ALLOCATED:
            self._allocated_at = max(self._allocated_at + 1, now())
            self.contents.annotations[LAST_ALLOCATED] = format_time(self._allocated_at)
        elif reserved_until:
            self.contents.annotations[RESERVED_UNTIL] = format_time(reserved_until)
            seconds = (reserved_until - now()) / SECOND
            self._reservation = asyncio.get_running_loop().call_later(seconds, self.enter, ServerState.READY)

    def _changed(self, change: ContentChange) -> ServerContents:
        """A change that the control plane would refuse is refused here, or no later report could get through."""
        changed = self.contents.copy()
        change(changed)
        if (size := size_of(vars(changed))) > size_of(vars(self.contents)):
            try:
                validate(ReportableContents, vars(changed))
                if sum(key not in (LAST_ALLOCATED, RESERVED_UNTIL) for key in changed.annotations) > MOST_LABELS - 2:
                    raise BadInput("annotations", f"a server may set at most {MOST_LABELS - 2}")
                if size > _MOST_CONTENT_BYTES:
                    raise BadInput("", f"a room's counters, lists and metadata may take {_MOST_CONTENT_BYTES} bytes")
            except BadInput as error:
                raise GRPCError(Status.RESOURCE_EXHAUSTED, str(error)) from None
        return changed

    def _announce(self) -> None:
        for listener in self.listeners:
            listener()


def _reserved_until(contents: ServerContents) -> int | None:
    try:
        return parse_time(contents.annotations.get(RESERVED_UNTIL))
    except BadInput:
        return None
