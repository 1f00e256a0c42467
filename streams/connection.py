"""How to reach Kafka, and started aiokafka clients that are closed on leaving their `async with`.

An unreachable broker is named in one line and tried again. Wrong credentials or certificates are not: waiting will
not mend them. Once started, a client renews by itself each connection that breaks or goes silent.
"""

import asyncio
import contextlib
import logging
import os
import re
import ssl
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, errors
from aiokafka.admin import AIOKafkaAdminClient

from deadreckon.schemas.base import BadInput, quoted
from deadreckon.streams import watchdog
from deadreckon.streams.aiokafka_private import CancellableConsumer, Deadlines, close_client, knows_a_broker
from deadreckon.streams.limits import BATCH_BYTES, MAX_MESSAGE_BYTES, largest_record
from deadreckon.streams.oauth import OAuth
from deadreckon.streams.retrying import Errors, Retry
from deadreckon.streams.security import MECHANISMS, Security

log = logging.getLogger(__name__)

T = TypeVar("T")

DEFAULT_PREFIX = "deadreckon."
SASL_MECHANISMS = MECHANISMS

_ADDRESS = re.compile(r"(?:[\w.-]+|\[[0-9A-Fa-f:.]+\])(?::(\d{1,5}))?")
_TOPIC = re.compile(r"[A-Za-z0-9._-]{0,200}")
_CONNECT_SECONDS = 20
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.1, 1.0


class Unreachable(BadInput):
    """The broker did not answer within the connection's patience."""


class _NotStarted(Exception):
    """A client could not connect, for the reason given."""


@dataclass(frozen=True)
class Connection:
    # HOST:PORT, or several with commas between.
    broker: str
    prefix: str = DEFAULT_PREFIX
    # For topics that we create. None takes the count of those that exist, or the default.
    partitions: int | None = None
    retention_hours: float = 7 * 24
    # Existing topics, by full name, that are read as input beside our own.
    extra_topics: tuple[str, ...] = ()
    # How long a silent member keeps its partitions. Brokers refuse less than 6 unless they are told otherwise.
    session_seconds: float = 6
    # How long to try an unreachable broker; None is for ever.
    patience: float | None = None
    tls: bool = False
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    sasl_mechanism: str | None = None
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    oauth: OAuth | None = None
    # For topics that we create. None takes three, or as many as a smaller cluster has brokers.
    replicas: int | None = None
    # None takes two of three replicas or more, else one.
    min_insync_replicas: int | None = None
    max_message_bytes: int = MAX_MESSAGE_BYTES
    # A codec, or "none", for all that we write. None compresses only table rows and snapshots, with lz4.
    compression: str | None = None

    def __post_init__(self) -> None:
        if "@" in self.broker:
            raise BadInput("--broker", "takes no credentials; set DEADRECKON_KAFKA_USERNAME and _PASSWORD")
        for address in self.broker.split(","):
            match = _ADDRESS.fullmatch(address)
            if not match or not 0 < int(match[1] or 9092) < 65536:
                raise BadInput("--broker", f"{quoted(address)} is not HOST:PORT")
        for name in (self.prefix, *self.extra_topics):
            if not _TOPIC.fullmatch(name):
                raise BadInput("", f"{quoted(name)} cannot be in a topic's name: use letters, digits, '.', '_', '-'")
        if self.replicas and (self.min_insync_replicas or 0) > self.replicas:
            raise BadInput("DEADRECKON_MIN_INSYNC_REPLICAS", f"is more than DEADRECKON_REPLICAS, {self.replicas}")
        self._security.check()

    def topic(self, name: str) -> str:
        return self.prefix + name

    @property
    def max_record_bytes(self) -> int:
        return largest_record(self.max_message_bytes)

    @property
    def heartbeat_ms(self) -> int:
        """A session that is shorter than the usual one has no time to spare, so its heartbeats come sooner."""
        return int(self.session_seconds * 1000 / (6 if self.session_seconds >= Connection.session_seconds else 12))

    @cached_property
    def _security(self) -> Security:
        tls = (self.tls, self.ca_file, self.cert_file, self.key_file)
        return Security(*tls, self.sasl_mechanism, self.username, self.password, self.oauth)

    @property
    def ssl_context(self) -> ssl.SSLContext | None:
        return self._security.ssl_context

    def client_options(self) -> dict[str, Any]:
        """Keyword arguments for any aiokafka client."""
        security = self._security.client_options()
        return {"bootstrap_servers": self.broker.split(","), "client_id": "deadreckon", **security}

    def producer(self, **options: Any) -> contextlib.AbstractAsyncContextManager[AIOKafkaProducer]:
        """Idempotent, with acks=all: it keeps order, and retries through an outage for as long as that lasts."""
        options = {
            "acks": "all",
            "enable_idempotence": True,
            "max_batch_size": BATCH_BYTES,
            "max_request_size": self.max_message_bytes,
            "request_timeout_ms": 15_000,
            **self.client_options(),
            **options,
        }
        if self.compression:
            options["compression_type"] = None if self.compression == "none" else self.compression
        return self._started(lambda: AIOKafkaProducer(**options))

    def consumer(self, *topics: str, **options: Any) -> contextlib.AbstractAsyncContextManager[AIOKafkaConsumer]:
        """It commits nothing by itself, and starts at the oldest record."""
        options = {
            "enable_auto_commit": False,
            "auto_offset_reset": "earliest",
            "isolation_level": "read_committed",
            "request_timeout_ms": 15_000,
            "session_timeout_ms": int(self.session_seconds * 1000),
            "heartbeat_interval_ms": self.heartbeat_ms,
            **self.client_options(),
            **options,
        }
        create: Callable[..., AIOKafkaConsumer] = CancellableConsumer if options.get("group_id") else AIOKafkaConsumer
        return self._started(lambda: create(*topics, **options))

    def admin(self) -> contextlib.AbstractAsyncContextManager[AIOKafkaAdminClient]:
        return self._started(lambda: AIOKafkaAdminClient(**self.client_options()))

    async def administer(self, work: Callable[[AIOKafkaAdminClient], Awaitable[T]], doing: str) -> T:
        """With a new admin client for each attempt. Raises BadInput if Kafka refuses."""

        async def attempt() -> T:
            try:
                async with self.admin() as admin:
                    return await work(admin)
            except errors.KafkaError as error:
                if is_refusal(error):
                    raise BadInput("", f"Kafka at {self.broker} refused us {doing}: {describe(error)}") from None
                raise

        return await Outage(self).retry(attempt, (errors.KafkaError, OSError), doing)

    @contextlib.asynccontextmanager
    async def _started(self, create: Callable[[], Any]) -> AsyncIterator[Any]:
        client = await Outage(self).retry(lambda: self._start(create()), (_NotStarted,))
        try:
            yield client
        finally:
            await close_client(client)

    async def _start(self, client: Any) -> Any:
        async with contextlib.AsyncExitStack() as on_failure:
            on_failure.push_async_callback(close_client, client)
            Deadlines(client)
            try:
                async with asyncio.timeout(_CONNECT_SECONDS):
                    await client.start()
                # A broker that has refused our token answers with empty metadata.
                if self.oauth and not knows_a_broker(client):
                    raise errors.BrokerNotAvailableError
            except (errors.KafkaError, OSError) as error:
                raise _NotStarted(await self._diagnose() or describe(error)) from None
            on_failure.pop_all()
        return client

    async def _diagnose(self) -> str | None:
        try:
            return await self._security.diagnose(self.broker)
        except OSError as error:
            return describe(error)


class Outage:
    """Paces retries, and says once that Kafka fails and once that it works again for every task that shares this."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._since: float | None = None
        # What each task last ran into.
        self._troubles: dict[object, str] = {}
        self._pause = _FIRST_PAUSE_SECONDS

    async def retry(self, call: Callable[[], Awaitable[T]], on: Errors, doing: str = "") -> T:
        """Call until it raises none of `on`. Raises Unreachable. `doing` goes before the cause in messages."""
        task = asyncio.current_task()

        def note(error: Exception) -> None:
            self.note(f"{doing}: {describe(error)}" if doing else describe(error), error)

        def trouble() -> str:
            return self._troubles.get(task) or f"Kafka at {self._connection.broker} has not answered {doing}".strip()

        try:
            with watchdog.waiting(trouble):
                result = await Retry(on, _FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS).run(call, note)
        finally:
            self._troubles.pop(task, None)
        self.over()
        return result

    def note(self, cause: str, error: Exception | None = None) -> None:
        """Raises Unreachable once the connection's patience has run out."""
        broker, patience = self._connection.broker, self._connection.patience
        if isinstance(error, errors.UnknownTopicOrPartitionError):
            trouble = f"a topic is missing on Kafka at {broker} ({cause})"
        elif error and is_refusal(error):
            trouble = f"Kafka at {broker} refuses us ({cause})"
        else:
            trouble = f"cannot reach Kafka at {broker} ({cause})"
        self._troubles[asyncio.current_task()] = trouble
        if self._since is None:
            self._since = time.monotonic()
            log.warning("%s; retrying", trouble)
        if patience is not None and time.monotonic() - self._since >= patience:
            raise Unreachable("", f"gave up on Kafka at {broker} after {patience:g} s ({cause})")

    async def wait(self, cause: str) -> None:
        """Note the failure and pause, for a caller that has a loop of its own."""
        self.note(cause)
        await asyncio.sleep(self._pause)
        self._pause = min(self._pause * 2, _LONGEST_PAUSE_SECONDS)

    @property
    def is_on(self) -> bool:
        return bool(self._troubles)

    def over(self) -> None:
        if self._since is None:
            return
        self._troubles.pop(asyncio.current_task(), None)
        if not self._troubles:
            log.info("Kafka at %s answers again", self._connection.broker)
            self._since, self._pause = None, _FIRST_PAUSE_SECONDS


def is_refusal(error: BaseException) -> bool:
    """The broker answered, and would answer the same again."""
    return isinstance(error, errors.BrokerResponseError) and not error.retriable


def describe(error: BaseException) -> str:
    if isinstance(error, TimeoutError):
        return "no answer"
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno) if error.errno > 0 else str(error.strerror)
    if isinstance(error, errors.TopicAuthorizationFailedError | errors.GroupAuthorizationFailedError):
        kind = "group" if isinstance(error, errors.GroupAuthorizationFailedError) else "topic"
        name = "".join(f" {getattr(each, 'topic', each)}" for each in error.args[:1])
        return f"{type(error).__name__}: no ACL allows it on the {kind}{name}; `deadreckon kafka-setup` lists them"
    return " ".join(str(error).split())[:200] or type(error).__name__
