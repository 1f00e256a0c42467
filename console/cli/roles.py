"""The parts that `up`, `worker` and `demo` are put together from.

Each coroutine here but `declare` runs until it is cancelled; start several with `console.running.run`.
"""

import asyncio
import contextlib
import logging
import os
import secrets
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Literal

import orjson

from deadreckon.agents.runtime.worker import Worker
from deadreckon.cluster.actuator.actuator import Actuator
from deadreckon.cluster.actuator.draining import RemoveHook
from deadreckon.cluster.actuator.rooms import RoomAddress
from deadreckon.cluster.client.api import KubeApi
from deadreckon.cluster.providers.provider import Providers
from deadreckon.cluster.rights_check import RightsCheck
from deadreckon.cluster.watcher.watcher import Watcher
from deadreckon.console.cli.duty import Duty
from deadreckon.console.cli.kube_options import sidecar_options
from deadreckon.console.cli.running import together
from deadreckon.console.http.checks import CheckReads
from deadreckon.console.http.server import serve
from deadreckon.console.http.state import StateReads
from deadreckon.console.page.remote import RemoteQueries
from deadreckon.console.page.routes import WebPage
from deadreckon.console.settings import read_settings
from deadreckon.schemas.base import BadInput, Json
from deadreckon.schemas.policy import Policy
from deadreckon.streams.connection import Connection
from deadreckon.streams.feed import KafkaFeed
from deadreckon.streams.journal import extent, read_entries
from deadreckon.streams.kafka_log import KafkaLog
from deadreckon.streams.local_broker import LocalBroker
from deadreckon.streams.log import Message
from deadreckon.streams.shortcuts import Shortcuts
from deadreckon.streams.sink import KafkaSink
from deadreckon.streams.topics import ensure_topics, partition_of

logger = logging.getLogger(__name__)

_DECLARE_AGAIN_SECONDS = 20


async def serve_http(
    listen: str,
    connection: Connection,
    cluster: str,
    worker: Worker,
    ready: Callable[[], bool],
    on_listening: Callable[[str], object] | None = None,
) -> None:
    """The whole HTTP API and the web page, as every command that runs a worker serves them."""
    mebibytes = read_settings().page_memory_mib
    async with contextlib.aclosing(RemoteQueries(connection, cluster, mebibytes and mebibytes * 2**20)) as queries:
        services = (StateReads(worker, cluster), WebPage(queries.ask), CheckReads(queries.ask))
        await serve(listen, connection, cluster, services=services, ready=ready, on_listening=on_listening)


@contextlib.contextmanager
def local_broker(data_dir: Path, port: int = 0) -> Iterator[LocalBroker]:
    """Blocks while Kafka starts and stops, so enter it before the event loop runs."""
    logger.info("starting a local Kafka")
    with LocalBroker(data_dir / "broker", port) as broker:
        logger.warning(
            "the local Kafka at %s is not replicated: if %s is lost, so is the history", broker.address, broker.data_dir
        )
        yield broker


async def while_running(broker: LocalBroker) -> None:
    while broker.running:
        await asyncio.sleep(0.5)
    raise BadInput("", f"the local Kafka stopped by itself; see {broker.log_file}")


def keep_room_secret(data_dir: Path) -> None:
    """Unless one is configured, use a secret that lasts as long as `data_dir`, so that rooms outlive our restarts."""
    if read_settings().secret_for_rooms():
        return
    path = data_dir / "room-secret"
    try:
        data_dir.mkdir(parents=True, exist_ok=True)
        if not path.exists() or not path.stat().st_size:
            path.touch(0o600)
            path.write_text(secrets.token_hex(32))
    except OSError as error:
        raise BadInput("--data-dir", f"cannot write {path}: {error.strerror}") from None
    os.environ["DEADRECKON_ROOM_SECRET_FILE"] = str(path)


async def declare(
    connection: Connection, cluster: str, mode: Literal["live", "shadow"], policy: Policy | None = None
) -> None:
    """Set the mode, and the policy if one is given. Returns once some worker has put them in the journal."""
    events: list[Json] = [{"type": "mode.changed", "data": {"mode": mode}}]
    if policy is not None:
        # Whichever is the more careful comes first.
        events.insert(1 if mode == "shadow" else 0, {"type": "policy.changed", "data": policy.stated()})
    topic = connection.topic("control")
    partition = partition_of(cluster, await ensure_topics(connection, audit=False))
    while True:
        _, start = await extent(connection, cluster)
        async with KafkaLog(connection) as log:
            (offset,) = await log.append(topic, partition, [Message(cluster.encode(), orjson.dumps(events))])
        last = [topic, partition, offset, len(events) - 1]
        with contextlib.suppress(TimeoutError):
            async with (
                asyncio.timeout(_DECLARE_AGAIN_SECONDS),
                contextlib.aclosing(read_entries(connection, cluster, start=start, follow=True)) as entries,
            ):
                async for entry in entries:
                    if any(list(fact.get("source", ())) == last for fact in entry.events):
                        return
        logger.info("waiting for a worker to put the mode of cluster %s in the journal", cluster)


class KubernetesRoles:
    """The watcher of one cluster and, unless it is a shadow, its actuator."""

    def __init__(
        self,
        connection: Connection,
        cluster: str,
        *,
        shadow: bool = False,
        policy: Policy | None = None,
        shortcuts: Shortcuts | None = None,
    ):
        """`shortcuts` are those of a worker on the same event loop."""
        self._shortcuts = shortcuts
        self._connection, self._cluster, self._shadow, self._policy = connection, cluster, shadow, policy
        self._ready: Callable[[], bool] = lambda: False
        # Whether the mode and the policy are in the journal.
        self.declared = False

    @property
    def ready(self) -> bool:
        return self._ready()

    async def run(
        self,
        api: KubeApi,
        room_address: RoomAddress | None = None,
        remove_hook: RemoveHook | None = None,
        rights: RightsCheck | None = None,
        api_problem: Callable[[], str] = lambda: "",
        providers: Providers | None = None,
    ) -> None:
        """The caller runs `rights`."""
        connection, cluster = self._connection, self._cluster
        sink_from = partial(KafkaSink, connection, cluster, shortcuts=self._shortcuts)
        feed_for = partial(KafkaFeed, connection, cluster, shortcuts=self._shortcuts)
        if rights and not self._shadow:
            await rights.granted.wait()
        # First, so that no observation is ever decided under the mode or the policy of an earlier run.
        await declare(connection, cluster, "shadow" if self._shadow else "live", self._policy)
        self.declared = True
        async with contextlib.AsyncExitStack() as stack:
            observations = await stack.enter_async_context(sink_from("/deadreckon/watcher"))
            watcher = Watcher(api, observations)
            self._ready = lambda: watcher.listed and not observations.stalled
            if self._shadow:
                logger.info("shadowing cluster %s: nothing is written to Kubernetes", cluster)
                feed = await stack.enter_async_context(feed_for("watcher"))
                await together(watcher.run(), watcher.follow(feed))
                return
            logger.info("acting on cluster %s", cluster)
            outcomes = await stack.enter_async_context(sink_from("/deadreckon/actuator"))
            feed = await stack.enter_async_context(feed_for("actuator"))
            duty = Duty("actuator", feed, outcomes)
            actuator = Actuator(
                rights.noting_refusals(api) if rights else api,
                duty.feed,
                outcomes,
                room_address=room_address,
                sidecar=sidecar_options(),
                remove_hook=remove_hook,
                providers=providers,
                on_relist=watcher.relist,
                max_record_bytes=connection.max_record_bytes,
            )
            await together(watcher.run(), actuator.run_and_finish(), duty.keep_beating(api_problem, rights))
