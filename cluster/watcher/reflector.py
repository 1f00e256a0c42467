"""Follows one kind: a paged list between markers, then a watch from the list's resourceVersion.

It runs until cancelled and holds no copy of the objects, so its memory is one page. A list that cannot be finished is
left without its end marker, and so deletes nothing.
"""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol

from deadreckon.cluster import metrics
from deadreckon.cluster.client.api import ConnectionLost, KubeApi, Reply, Resource
from deadreckon.cluster.outbox import Outbox
from deadreckon.schemas.base import Json
from deadreckon.streams.retrying import Retry, TryAgain

log = logging.getLogger(__name__)

# A quiet watch and a hung one look alike, so the server is asked to end each one soon: that proves it alive.
WATCH_SECONDS = 10
_GRACE_SECONDS = 4
# A watch that ends sooner, and brings nothing, has failed.
_SHORTEST_WATCH_SECONDS = 1
_PROGRESS_EVERY = 10_000
# 504 is the answer to a resourceVersion from the future, as after a restore of etcd.
_LIST_AGAIN = (410, 504)
_RETRY = Retry((ConnectionLost,))


class Translator(Protocol):
    def events(self, found: Json, *, deleted: bool) -> list[Json]:
        """What to publish about one object. Never raises."""

    def forget(self) -> None:
        """A list begins: leave nothing out for having been published before."""


@dataclass(frozen=True)
class Subscription:
    """What to follow, and how to publish it."""

    resource: Resource
    translator: Translator
    markers: bool = True
    # Each listed object names its list.
    tagged: bool = False
    # Its list ends after those of the kinds that are not needed.
    is_needed: bool = False
    # For a kind that we can do without: what to say while its CRD is absent, or we may not list it.
    when_absent: str = ""
    relist_seconds: float | None = None
    # Older versions of the resource, each tried while those before it are absent.
    fallbacks: tuple[Resource, ...] = ()
    # The kind that its markers name, if that is not the resource's.
    listed_as: str = ""
    # Reads whatever else the translator needs for an object.
    prepare: Callable[[Json], Awaitable[None]] | None = None
    # How many seconds a change to this object may wait for other events.
    linger: Callable[[Json], float] = lambda found: 0


class _Expired(Exception):
    """The server no longer has the history that a page token or a watch needs."""


class _Absent(Exception):
    """A kind that we can do without is not there for us."""


class Reflector:
    def __init__(
        self,
        api: KubeApi,
        outbox: Outbox,
        subscription: Subscription,
        list_id: Callable[[], str],
        page_size: int,
        crd_seconds: float,
        watch_seconds: int = WATCH_SECONDS,
    ) -> None:
        self._api = api
        self._outbox = outbox
        self._subscription = subscription
        self._resource = subscription.resource
        self._kind = subscription.listed_as or subscription.resource.kind
        self._list_id = list_id
        self._page_size = page_size
        self._crd_seconds = crd_seconds
        self._complaint = ""
        # Set once a list is durable, or the kind is found absent.
        self.listed = asyncio.Event()
        self._watch_seconds = watch_seconds
        self._is_listing, self._is_dispensable = True, False
        # On the event loop's clock: when the API server last showed that we are up to date.
        self._current_at = 0.0
        self._changes = metrics.WATCH_EVENTS.labels(self._kind)

    def problem(self) -> str:
        """Why what has been published of this kind may be out of date, if it may."""
        plural, quiet = self._resource.plural, _clock() - self._current_at
        if self._is_dispensable or not (self._is_listing or quiet > self._watch_seconds + _GRACE_SECONDS):
            return ""
        if self._complaint:
            return self._complaint
        return f"{plural} are being listed" if self._is_listing else f"the watch of {plural} is stuck"

    async def run(self, after: Sequence["Reflector"] = ()) -> None:
        """No list of this kind ends before those in `after` have."""
        metrics.WATCH_ALIVE.labels(self._kind).set_function(lambda: not self.problem())
        while True:
            try:
                self._is_listing = True
                version, held_seconds = await self._list(after)
                # A list that waited for other kinds is that much out of date, until its watch catches up.
                self._is_listing, self._is_dispensable, self._current_at = False, False, _clock() - held_seconds
                self.listed.set()
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(self._subscription.relist_seconds):
                        await self._watch(version)
            except _Expired:
                log.info("the history of %s has expired; listing them again", self._resource.plural)
                await asyncio.sleep(0.5)
            except _Absent as absent:
                versions = (self._subscription.resource, *self._subscription.fallbacks)
                self._resource = versions[(versions.index(self._resource) + 1) % len(versions)]
                if self._resource is not versions[0]:
                    continue
                self._complain(logging.INFO, f"{self._subscription.when_absent}: {absent}")
                self._is_dispensable = True
                self.listed.set()
                await asyncio.sleep(self._crd_seconds)

    async def _list(self, after: Sequence["Reflector"]) -> tuple[str, float]:
        """Its version, and how long its end was held back."""
        self._subscription.translator.forget()
        marker: Json = {}
        events: list[Json] = []
        count = 0
        async for page in self._pages():
            if not marker:
                version = page["metadata"]["resourceVersion"]
                marker = {"kind": self._kind, "list": self._list_id(), "resourceVersion": version}
                marker["heartbeats"] = True
                if self._subscription.tagged:
                    marker["tagged"] = True
                events += self._marker("list.started", marker)
            for item in page.get("items") or ():
                if self._subscription.listed_as:
                    item["apiVersion"] = self._resource.api_version
                if prepare := self._subscription.prepare:
                    await prepare(item)
                for event in self._subscription.translator.events(item, deleted=False):
                    if "tagged" in marker:
                        event["data"]["list"] = marker["list"]
                    events.append(event)
                count += 1
                if count % _PROGRESS_EVERY == 0:
                    log.info("listed %d %s so far", count, self._resource.plural)
            # A CRD can go at any moment, and a list of it left open would stop all acting: send it whole or not at all.
            if not self._subscription.when_absent:
                await self._outbox.put(events)
                events = []
        read_at = _clock()
        for other in after:
            await other.listed.wait()
        held_seconds = _clock() - read_at
        await self._outbox.put(events + self._marker("list.ended", marker))
        await self._outbox.flush()
        log.log(
            logging.INFO if count or self._complaint else logging.DEBUG, "listed %d %s", count, self._resource.plural
        )
        self._complaint = ""
        metrics.LISTS.labels(self._kind).inc()
        return str(marker["resourceVersion"]), held_seconds

    def _marker(self, name: str, marker: Json) -> list[Json]:
        return [{"type": name, "data": marker}] if self._subscription.markers else []

    async def _pages(self) -> AsyncIterator[Json]:
        params = {"limit": str(self._page_size)}
        while True:
            page = await _RETRY.run(partial(self._page, params))
            yield page
            if not page["metadata"].get("continue"):
                return
            params = {**params, "continue": page["metadata"]["continue"]}

    async def _page(self, params: dict[str, str]) -> Json:
        reply = await self._api.request("GET", self._resource.path(), params=params)
        if reply.ok:
            return reply.body
        if reply.status == 410:
            raise _Expired
        self._refused("list", reply)
        raise TryAgain

    async def _watch(self, version: str) -> None:
        while True:
            version = await _RETRY.run(partial(self._watch_once, version))

    async def _watch_once(self, resumed_at: str) -> str:
        """The version that one stream reached. Raises TryAgain if it failed and brought nothing."""
        translator, version = self._subscription.translator, resumed_at
        seconds = str(self._watch_seconds)
        params = {"allowWatchBookmarks": "true", "timeoutSeconds": seconds, "resourceVersion": version}
        began, has_failed = _clock(), True
        with contextlib.suppress(ConnectionLost):
            async with contextlib.aclosing(self._api.watch(self._resource.path(), params)) as stream:
                async for event in stream:
                    change, found = event["type"], event["object"]
                    if change == "ERROR":
                        if found.get("code") in _LIST_AGAIN:
                            raise _Expired
                        self._refused("watch", Reply(found.get("code") or 500, found))
                        break
                    if self._subscription.prepare and change in ("ADDED", "MODIFIED"):
                        await self._subscription.prepare(found)
                    if change != "BOOKMARK" and (events := translator.events(found, deleted=change == "DELETED")):
                        linger = self._subscription.linger(found) if change == "MODIFIED" else 0
                        await self._outbox.put(events, linger=linger)
                    self._changes.inc(change != "BOOKMARK")
                    version = found["metadata"]["resourceVersion"]
                    self._heard()
                else:
                    has_failed = _clock() - began < _SHORTEST_WATCH_SECONDS
        if not has_failed:
            self._heard()
        elif version == resumed_at:
            raise TryAgain
        return version

    def _heard(self) -> None:
        self._current_at, self._is_dispensable, self._complaint = _clock(), False, ""

    def _refused(self, verb: str, reply: Reply) -> None:
        if self._subscription.when_absent and reply.status in (403, 404):
            raise _Absent(_not_served(self._resource) if reply.status == 404 else reply.message)
        # Another product's fault, such as a conversion webhook that is down, must not stop all scheduling.
        self._is_dispensable = not self._subscription.markers
        self._complain(logging.WARNING, f"cannot {verb} {self._resource.plural} ({reply.message}); retrying")

    def _complain(self, level: int, message: str) -> None:
        if message != self._complaint:
            self._complaint = message
            log.log(level, "%s", message)


def _not_served(resource: Resource) -> str:
    if resource.api_group.endswith(".k8s.io"):
        return f"the API server does not serve the {resource.kind} of {resource.api_version}"
    return f"the {resource.kind} CRD is not installed"


def _clock() -> float:
    return asyncio.get_running_loop().time()
