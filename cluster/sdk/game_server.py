"""The room as Agones' GameServer message, and the server's watches of it."""

import asyncio
import contextlib
import ipaddress
from collections.abc import Iterator

from grpclib import GRPCError, Status

from deadreckon.cluster.sdk.environment import SidecarEnvironment
from deadreckon.cluster.sdk.protocol import MESSAGE_CLASSES, Message
from deadreckon.cluster.sdk.room import LocalRoom, now
from deadreckon.schemas.base import SECOND, Json
from deadreckon.schemas.room_contents import MOST_PENDING
from deadreckon.schemas.room_settings import HealthCheck

MOST_WATCHES = 256
# A watch that is further behind loses its oldest versions. One status can bring a version for each pending allocation.
_MOST_UNREAD = 2 * MOST_PENDING
_MOST_UNREAD_BYTES = 8 * 2**20


class GameServerView:
    def __init__(self, environment: SidecarEnvironment, room: LocalRoom) -> None:
        self._environment = environment
        self._room = room
        self._created_at = now()
        self._fields: Json = {}
        self._version = 0
        self._watches: list[asyncio.Queue[Message]] = []
        self._refresh()
        room.listeners.append(self._refresh)

    @contextlib.contextmanager
    def watch(self) -> Iterator[asyncio.Queue[Message]]:
        """It holds the present version first."""
        if len(self._watches) >= MOST_WATCHES:
            raise GRPCError(Status.RESOURCE_EXHAUSTED, f"{MOST_WATCHES} watches are open already, which is the limit")
        versions: asyncio.Queue[Message] = asyncio.Queue()
        versions.put_nowait(self.current)
        self._watches.append(versions)
        try:
            yield versions
        finally:
            self._watches.remove(versions)

    def _refresh(self) -> None:
        if (fields := self._read_fields()) == self._fields:
            return
        # From the clock, so that it also rises across a restart.
        self._fields, self._version = fields, max(self._version + 1, now())
        self.current: Message = MESSAGE_CLASSES["GameServer"](**fields)
        self.current.object_meta.generation = self._version
        self.current.object_meta.resource_version = str(self._version)
        most = min(_MOST_UNREAD, 1 + _MOST_UNREAD_BYTES // self.current.ByteSize())
        for versions in self._watches:
            while versions.qsize() >= most:
                versions.get_nowait()
            versions.put_nowait(self.current)

    def _read_fields(self) -> Json:
        room, setup = self._room, self._environment.setup
        status, contents = room.status, room.contents
        host = status.get("host", "")
        ports = [(port["name"], port["port"]) for port in status.get("ports", ())] or setup.ports
        fleet_label = {"agones.dev/fleet": self._environment.fleet}
        return {
            "object_meta": {
                "name": self._environment.room,
                "namespace": setup.namespace,
                "uid": status.get("uid", ""),
                "creation_timestamp": self._created_at // SECOND,
                "deletion_timestamp": room.deleted_at // SECOND,
                "labels": fleet_label | setup.labels | status.get("labels", {}) | contents.labels,
                "annotations": setup.annotations | status.get("annotations", {}) | contents.annotations,
            },
            "spec": {"health": (setup.health or HealthCheck()).model_dump()},
            "status": {
                "state": room.state.value,
                "address": host,
                "addresses": [{"type": _address_type(host), "address": host}] if host else [],
                "ports": [{"name": name, "port": port} for name, port in ports],
                "counters": contents.counters,
                "lists": contents.lists,
            },
        }


def _address_type(host: str) -> str:
    """It is the address that players are given."""
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return "ExternalDNS"
    return "ExternalIP"
