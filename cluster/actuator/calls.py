"""The API calls made for one command: paced, dropped once it expires, and with each failure sorted by its remedy.

A handler reads, checks and writes with a precondition. It never retries a request by itself: it lets `Unsettled`
through, and is run again from its first read.
"""

from collections.abc import Callable, Mapping

from deadreckon.cluster.actuator.pacing import Pacing
from deadreckon.cluster.client.api import JSON, MERGE_PATCH, Body, ConnectionLost, KubeApi, Reply, Resource
from deadreckon.schemas.base import BadInput, Json
from deadreckon.schemas.commands import Command

# 401 and 403 pass too: a credential is renewed, a role is granted, a quota frees up.
_PASSING = (401, 403, 408, 409, 429)


class Unsettled(Exception):
    """Another attempt may do better. `reply` is None when none came."""

    def __init__(self, message: str, reply: Reply | None = None) -> None:
        super().__init__(message)
        self.reply = reply


class CallRefused(Exception):
    """Another attempt would fail in the same way."""


class Expired(Exception):
    """The command's time has passed, and nothing more is written for it."""


class Overtaken(Exception):
    """A later command has done what makes this one's requests needless."""


class Calls:
    __slots__ = ("_api", "_now", "_pacing", "_urgent", "command", "is_overtaken", "may_expire", "may_have_written")

    def __init__(self, api: KubeApi, pacing: Pacing, now: Callable[[], int], command: Command, urgent: bool) -> None:
        self._api = api
        self._pacing = pacing
        self._now = now
        self._urgent = urgent
        self.command = command
        self.may_expire = True
        self.is_overtaken = False
        # In this attempt or an earlier one. If so, a change that is found done is ours, and is owed its Event.
        self.may_have_written = False

    def lasting(self, api: KubeApi | None = None) -> "Calls":
        """For work that outlives the command, on this API server or another."""
        calls = Calls(api or self._api, Pacing() if api else self._pacing, self._now, self.command, self._urgent)
        calls.may_expire = False
        return calls

    async def send(
        self,
        method: str,
        path: str,
        body: Body = None,
        *,
        content_type: str = JSON,
        params: Mapping[str, str] | None = None,
        expect: tuple[int, ...] = (),
    ) -> Reply:
        """The reply, if it is a success or its status is expected."""
        await self._pacing.acquire(self._urgent)
        try:
            # Only now, since the wait for a turn can be long.
            if self.is_overtaken:
                raise Overtaken
            if method != "GET" and self.may_expire:
                check_expiry(self.command, self._now())
            reply = await self._api.request(method, path, body, params=params, content_type=content_type)
        except ConnectionLost as lost:
            self.may_have_written |= method != "GET"
            raise Unsettled(str(lost)) from None
        finally:
            self._pacing.release(self._urgent)
        self.may_have_written |= method != "GET" and (reply.ok or reply.status >= 500)
        # A 404 from a proxy, or from a server that is still starting, does not prove that the object is gone.
        unproven = reply.status == 404 and reply.body.get("reason") != "NotFound"
        if reply.ok or (reply.status in expect and not unproven):
            return reply
        if unproven or reply.status in _PASSING or reply.status >= 500:
            raise Unsettled(reply.message, reply)
        raise CallRefused(reply.message)

    async def get(self, resource: Resource, namespace: str, name: str, uid: str | None = None) -> Json | None:
        """None when it is gone, or when another object has taken its name."""
        reply = await self.send("GET", resource.path(namespace, name), expect=(404,))
        return reply.body if reply.ok and uid in (None, reply.body["metadata"]["uid"]) else None

    async def patch(
        self, resource: Resource, seen: Json, patch: Json, subresource: str = "", content_type: str = MERGE_PATCH
    ) -> Json:
        """Applied only if the object is still exactly as `seen`. Returns it as it is now."""
        metadata = seen["metadata"]
        guarded = {**patch, "metadata": {**patch.get("metadata", {}), "resourceVersion": metadata["resourceVersion"]}}
        path = resource.path(metadata.get("namespace", ""), metadata["name"], subresource)
        reply = await self.send("PATCH", path, guarded, content_type=content_type, expect=(404,))
        if not reply.ok:
            raise Unsettled(reply.message, reply)
        return reply.body

    async def delete(self, resource: Resource, namespace: str, name: str, uid: str, *, at_once: bool = False) -> bool:
        """False when that UID was gone already."""
        options = {"preconditions": {"uid": uid}, **({"gracePeriodSeconds": 0} if at_once else {})}
        return (await self.send("DELETE", resource.path(namespace, name), options, expect=(404, 409))).ok


def may_still_land(failure: CallRefused | Unsettled) -> bool:
    """The request got no clear answer."""
    return isinstance(failure, Unsettled) and (failure.reply is None or failure.reply.status >= 500)


def check_expiry(command: Command, now: int) -> None:
    try:
        has_expired = command.expired(now)
    except BadInput as error:
        raise error.within("expires") from None
    if has_expired:
        raise Expired


def stamp(command: Command) -> str:
    """Stored beside what a command wrote, so that an earlier command that comes late does not undo it."""
    return f"{command.time}.{command.offset}.{command.index}"


def is_outdated(command: Command, stored: str | None) -> bool:
    try:
        return tuple(map(int, (stored or "").split("."))) > (command.time, command.offset, command.index)
    except ValueError:
        return False
