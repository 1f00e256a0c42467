"""A test's side of a running worker: send events in order, and wait for the commands that they cause."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Self, TypeVar

import orjson
from pydantic.alias_generators import to_camel

from deadreckon.api.background import BackgroundLoop
from deadreckon.api.errors import InvalidInput, WaitTimedOut, broker_errors
from deadreckon.api.histories import ClusterHistory, check_types, load
from deadreckon.api.outgoing import Document, events_in
from deadreckon.console.cli.commands.dead_letters import read_letters
from deadreckon.console.cli.options import DEFAULT_CLUSTER, DEFAULT_PREFIX
from deadreckon.core.explain.decisions import content_of
from deadreckon.schemas.base import Json
from deadreckon.schemas.commands import COMMAND_TYPES, Command
from deadreckon.streams.connection import Connection
from deadreckon.streams.journal import read_commands, read_entries
from deadreckon.streams.kafka_log import KafkaLog
from deadreckon.streams.limits import BATCH_BYTES
from deadreckon.streams.log import Message
from deadreckon.streams.topics import ensure_topics, partition_of

T = TypeVar("T")

WAIT_SECONDS = 30
_JOURNAL_SECONDS = 90
_LOOK_SECONDS = 0.01
_LINES_SHOWN = 30
_LONGEST_LINE = 400


class ControlPlane:
    """What the `control_plane` fixture gives. Entering it sets a policy under which the worker needs no list markers.

    `worker_problem` returns why the worker cannot answer any more, if that is so.
    """

    def __init__(
        self,
        broker: str,
        *,
        cluster: str = DEFAULT_CLUSTER,
        prefix: str = DEFAULT_PREFIX,
        url: str = "",
        worker_problem: Callable[[], str] = lambda: "",
    ) -> None:
        self.broker, self.cluster, self.prefix = broker, cluster, prefix
        # Of the worker's HTTP API.
        self.url = url
        self._worker_problem = worker_problem
        with broker_errors():
            self._connection = Connection(broker, prefix, patience=WAIT_SECONDS)
        self._loop = BackgroundLoop()
        self._commands: list[Command] = []
        self._journalled = -1

    def __enter__(self) -> Self:
        self._loop.enter(self._attached())
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.close()

    def send(self, *documents: Document) -> None:
        """Events or Kubernetes objects. They reach the model in this order, and are in its journal on return.

        A policy gets `placement.requireLists: false`, unless it says otherwise.
        """
        self._loop.run(self._send(documents))

    def wait_for(
        self, type: str, /, *, timeout: float = WAIT_SECONDS, after: Command | None = None, **data: object
    ) -> Command:
        """The first command of this type whose data has these values, past or to come; with `after`, a later one.

        Raises WaitTimedOut, which lists the commands that did come and the dead letters.
        """
        # With the traceback cut below, pytest shows only the test's line and the message.
        __tracebackhide__ = True
        try:
            return self._loop.run(self._wait_for(type, data, timeout, after))
        except WaitTimedOut as error:
            raise error.with_traceback(None) from None

    async def send_async(self, *documents: Document) -> None:
        """As `send`, but other tasks run meanwhile."""
        await asyncio.wrap_future(self._loop.start(self._send(documents)))

    async def wait_for_async(
        self, type: str, /, *, timeout: float = WAIT_SECONDS, after: Command | None = None, **data: object
    ) -> Command:
        """As `wait_for`, but other tasks run meanwhile."""
        __tracebackhide__ = True
        try:
            return await asyncio.wrap_future(self._loop.start(self._wait_for(type, data, timeout, after)))
        except WaitTimedOut as error:
            raise error.with_traceback(None) from None

    def history(self) -> ClusterHistory:
        """The journal so far. Its `commands()` hold all that an earlier `send` caused, so they can prove an absence."""
        return load(broker=self.broker, cluster=self.cluster, prefix=self.prefix)

    def dead_letters(self) -> list[str]:
        """The origin and cause of each record that the worker has refused."""
        return self._loop.run(self._dead_letters())

    @contextlib.asynccontextmanager
    async def _attached(self) -> AsyncIterator[None]:
        with broker_errors():
            self._partition = partition_of(self.cluster, await ensure_topics(self._connection, audit=False))
            async with KafkaLog(self._connection) as self._log:
                self._followers = [asyncio.create_task(each) for each in (self._read_commands(), self._read_journal())]
                try:
                    await self._send(({"type": "policy.changed", "data": {}},))
                    yield
                finally:
                    for follower in self._followers:
                        follower.cancel()
                    await asyncio.gather(*self._followers, return_exceptions=True)

    async def _read_commands(self) -> None:
        seen = set()
        async with contextlib.aclosing(read_commands(self._connection, self.cluster, follow=True)) as commands:
            async for command in commands:
                if (identity := (command.id, content_of(command))) not in seen:
                    seen.add(identity)
                    self._commands.append(command)

    async def _read_journal(self) -> None:
        ours = (self._connection.topic("control"), self._partition)
        async with contextlib.aclosing(read_entries(self._connection, self.cluster, follow=True)) as entries:
            async for entry in entries:
                for fact in entry.events:
                    if fact["type"] == "clock.ticked" and (source := fact.get("source")) and tuple(source[:2]) == ours:
                        self._journalled = max(self._journalled, source[2])

    async def _send(self, documents: tuple[Document, ...]) -> None:
        # Kafka keeps order only within a topic, and a worker reads any event from any. The tick marks the end.
        valid = events_in(documents, self.cluster, takes_manifests=True)
        events = [*map(_without_lists, valid), {"type": "clock.ticked"}]
        messages = [Message(self.cluster.encode(), record) for record in _records(events)]
        with broker_errors():
            *_, offset = await self._log.append(self._connection.topic("control"), self._partition, messages)
        await self._until(lambda: self._journalled >= offset, "the events did not reach the journal", _JOURNAL_SECONDS)

    async def _wait_for(self, name: str, data: Json, timeout: float, after: Command | None) -> Command:
        wanted = _wanted_data(name, data)
        earliest = (after.offset, after.index) if after else (-1, -1)

        def matches(command: Command) -> bool:
            has_data = all(command.data.get(field) == value for field, value in wanted.items())
            return command.type == name and has_data and (command.offset, command.index) > earliest

        what = f"no {name}{f' with {wanted}' if wanted else ''}{f' after {after.id}' if after else ''} came"
        pod = "/".join(str(wanted[key]) for key in ("namespace", "name") if key in wanted)
        subject = f"pod/{pod}" if "name" in wanted and name.startswith("pod.") else ""
        return await self._until(lambda: next(filter(matches, self._commands), None), what, timeout, wanted, subject)

    async def _until(
        self, look: Callable[[], T | None], what: str, timeout: float, wanted: Json | None = None, subject: str = ""
    ) -> T:
        loop = asyncio.get_running_loop()
        deadline = loop.time() + timeout
        while not (found := look()):
            with broker_errors():
                for follower in self._followers:
                    if follower.done():
                        follower.result()
            if problem := self._worker_problem():
                raise WaitTimedOut(f"{what}: {problem}")
            if not loop.time() < deadline:
                raise WaitTimedOut(await self._account(f"{what} in {timeout:g} s", wanted or {}, subject))
            await asyncio.sleep(_LOOK_SECONDS)
        return found

    async def _account(self, headline: str, wanted: Json, subject: str) -> str:
        lines = [headline, *await asyncio.to_thread(self._explanations, subject)]
        # Whatever became of a named object matters, even with another node or as another type.
        fields = {key: wanted[key] for key in ("name", "uid") if key in wanted} or wanted
        matching: list[str] = []
        others: list[str] = []
        for each in self._commands:
            is_match = fields and all(each.data.get(key) == value for key, value in fields.items())
            line = f"{each.id} {'shadow.' * each.shadow}{each.type} {orjson.dumps(each.data).decode()}"
            (matching if is_match else others).append(line)
        if fields:
            lines += _section(f"Commands with {fields}", matching)
        lines += _section("Other commands" if fields else "Commands", others)
        return "\n".join([*lines, *_section("Dead letters", await self._dead_letters())])

    def _explanations(self, subject: str) -> list[str]:
        lines = []
        with contextlib.suppress(InvalidInput):
            history = self.history()
            if reason := history.state()["notActingBecause"]:
                lines.append(f"The model is not acting: {reason}.")
            try:
                lines += [f"why {subject}: {history.why(subject).headline}"] if subject else []
            except InvalidInput as error:
                lines.append(f"why {subject}: {error}")
        return lines

    async def _dead_letters(self) -> list[str]:
        with broker_errors():
            return [f"{letter.origin}: {letter.cause}" async for letter in read_letters(self._connection)]


def _wanted_data(name: str, data: Json) -> Json:
    """By the names on the wire. A field that the command never has is refused, rather than waited for."""
    check_types([name], COMMAND_TYPES, "a command")
    fields = COMMAND_TYPES[name].model_fields
    on_wire = {each: to_camel(field) for field in fields for each in (field, to_camel(field))}
    for field in data.keys() - on_wire.keys():
        raise InvalidInput(field, f"is not a field of {name}, which has {', '.join(map(to_camel, fields))}")
    return {on_wire[field]: value for field, value in data.items()}


def _without_lists(event: Json) -> Json:
    if event["type"] != "policy.changed":
        return event
    policy = event["data"]
    return event | {"data": policy | {"placement": {"requireLists": False, **policy.get("placement", {})}}}


def _records(events: list[Json]) -> Iterator[bytes]:
    batch: list[bytes] = []
    size = 0
    for encoded in map(orjson.dumps, events):
        if batch and size + len(encoded) > BATCH_BYTES:
            yield b"[%b]" % b",".join(batch)
            batch, size = [], 0
        batch.append(encoded)
        size += len(encoded) + 1
    yield b"[%b]" % b",".join(batch)


def _section(title: str, lines: list[str]) -> list[str]:
    if not lines:
        return [f"{title}: none"]
    left_out = f", the last {_LINES_SHOWN} of {len(lines):,}" if len(lines) > _LINES_SHOWN else ""
    return [f"{title}{left_out}:", *(f"  {line[:_LONGEST_LINE]}" for line in lines[-_LINES_SHOWN:])]
