"""What the commands that write share: publishing events, and seeing one of them reach the journal."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Annotated

import orjson
import typer

from deadreckon.console.cli.known_clusters import warn_if_new
from deadreckon.console.cli.running import together
from deadreckon.schemas.base import BadInput, Json, validate
from deadreckon.schemas.events import topic_of
from deadreckon.schemas.intake import Admitted, admit
from deadreckon.schemas.policy import Policy
from deadreckon.schemas.stored.entry import Fact
from deadreckon.streams.connection import Connection
from deadreckon.streams.dead_letters import Assembler
from deadreckon.streams.journal import extent, read_entries
from deadreckon.streams.limits import ENVELOPE_BYTES, MAX_EVENT_BYTES
from deadreckon.streams.partitions import open_cluster
from deadreckon.streams.records import check_nesting, read_record
from deadreckon.streams.sink import KafkaSink

log = logging.getLogger(__name__)

SOURCE = "/deadreckon/cli"
DEFAULT_WAIT = 30.0
Wait = Annotated[
    float,
    typer.Option("--wait", min=0, metavar="SECONDS", help="How long to wait for a worker to journal it; 0 does not."),
]

_EVENTS_PER_SEND = 2000


def check_sendable(event: Json) -> None:
    """A worker would refuse the whole record that held an event beyond the limits."""
    # It may travel in an array, which is one level more.
    check_nesting([event])
    if (size := len(orjson.dumps(event))) > MAX_EVENT_BYTES:
        raise BadInput("", f"{size} bytes is above the limit of {MAX_EVENT_BYTES}")


async def publish(
    connection: Connection, events: Sequence[tuple[str, Json]], progress: Callable[[int], None] = lambda _: None
) -> None:
    """Each is a cluster and an event. One topic's are acknowledged before the next topic's are sent."""
    if (limit := connection.max_record_bytes - ENVELOPE_BYTES) < MAX_EVENT_BYTES:
        for _, event in events:
            if (size := len(orjson.dumps(event))) > limit:
                problem = f"allows events of {limit} bytes, and a {event['type']} has {size}; nothing was sent"
                raise BadInput("DEADRECKON_MAX_MESSAGE_BYTES", problem)
    for cluster, of_cluster in groupby(sorted(events, key=itemgetter(0)), key=itemgetter(0)):
        async with KafkaSink(connection, cluster, SOURCE) as sink:
            await send_in_order(sink, (event for _, event in of_cluster), progress)


async def send_in_order(
    sink: KafkaSink, events: Iterable[Json], progress: Callable[[int], None] = lambda _: None
) -> None:
    for _, same_topic in groupby(events, key=topic_of):
        run = list(same_topic)
        for start in range(0, len(run), _EVENTS_PER_SEND):
            await sink.send(part := run[start : start + _EVENTS_PER_SEND])
            progress(len(part))


async def publish_and_confirm(connection: Connection, cluster: str, event: Json, done: str, wait: float) -> None:
    """Print `done` once the event is in the journal. If no worker puts it there in time, say so and exit 1."""
    fact = admit(event, cluster).fact
    # Only the worker knows which plug-ins it has.
    may_be_refused = fact["type"] == "policy.changed" and validate(Policy, fact["data"]).placement.has_plugins
    async with KafkaSink(connection, cluster, SOURCE) as sink:
        _, end = await extent(connection, cluster)
        letters_end = (await extent(connection, cluster, "dead-letters"))[1] if may_be_refused else None
        await sink.send([event])
    # After the send, so that reading the journal never delays a pause.
    await warn_if_new(connection, cluster, end)
    if not wait:
        print(f"Sent {event['type']}; it takes effect when a worker reads it.")
        return
    hint = asyncio.get_running_loop().call_later(2, log.info, "sent; waiting for a worker to journal it")

    async def confirm() -> None:
        async with contextlib.aclosing(read_entries(connection, cluster, start=end, follow=True)) as entries:
            async for entry in entries:
                if any(_says_the_same(each, fact) for each in entry.events):
                    hint.cancel()
                    print(f"{done} (cluster {cluster}, journal offset {entry.offset}).")
                    return

    refusal = [] if letters_end is None else [_raise_if_refused(connection, cluster, fact, letters_end)]
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(wait):
            await together(confirm(), *refusal)
            return
    log.error(
        "Kafka has the %s, but no worker journalled it in %g s; it takes effect when one does", fact["type"], wait
    )
    raise typer.Exit(1)


async def _raise_if_refused(connection: Connection, cluster: str, fact: Fact, start: int) -> None:
    """Follows the dead letters until it is cancelled."""
    assembler = Assembler()
    async with open_cluster(connection, "dead-letters", cluster) as partition:
        async for batch in partition.batches(start, follow=True):
            for letter in assembler.add(batch):
                events = read_record(letter.key, letter.value, letter.headers)
                if any(isinstance(each, Admitted) and (each.cluster, each.fact) == (cluster, fact) for each in events):
                    raise BadInput("", f"the worker refused the {fact['type']}, so nothing has changed: {letter.cause}")


def _says_the_same(journalled: Fact, sent: Fact) -> bool:
    """A 0.1.0 worker journals a policy with its defaults filled in."""
    if journalled["type"] == sent["type"] == "policy.changed":
        return Policy.model_validate(journalled["data"], extra="ignore") == Policy.model_validate(sent["data"])
    return (journalled["type"], journalled["data"]) == (sent["type"], sent["data"])


def event_from_flags(name: str, data: Json) -> Json:
    """A valid event. A fault is named by its field alone, as the flag is."""
    event = {"type": name, "data": {field: value for field, value in data.items() if value is not None}}
    try:
        admit(event)
    except BadInput as error:
        raise BadInput(error.field.removeprefix("data."), error.problem) from None
    return event
