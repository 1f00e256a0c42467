"""`deadreckon dead-letters`: the records that the sequencer refused."""

import sys
from base64 import b64encode
from collections.abc import AsyncIterator
from typing import Annotated

import orjson
import typer

from deadreckon.console.cli import options
from deadreckon.console.cli.publishing import check_sendable, publish
from deadreckon.console.cli.running import finish
from deadreckon.console.logs import printable
from deadreckon.schemas.base import BadInput, Json, quoted
from deadreckon.streams.connection import Connection
from deadreckon.streams.dead_letters import Assembler, DeadLetter
from deadreckon.streams.partitions import count_of, open_partition
from deadreckon.streams.records import events_in, read_record

command = typer.Typer(help="List and resend refused records.", no_args_is_help=True, rich_markup_mode=None)

_PREVIEW_BYTES = 100
_ORIGIN = "TOPIC/PARTITION/OFFSET, as `list` prints it."


@command.command("list")
def list_letters(
    broker: options.Broker, prefix: options.Prefix = options.DEFAULT_PREFIX, as_json: options.JsonOutput = False
) -> None:
    """Print each refused record's origin and cause, for every cluster."""

    async def print_all(connection: Connection) -> None:
        count = 0
        async for letter in read_letters(connection):
            count += 1
            print(orjson.dumps(_as_json(letter)).decode() if as_json else _for_people(letter))
        if not count and not as_json:
            print("No dead letters.")

    finish(print_all(options.connect(broker, prefix, wait=False)))


@command.command()
def show(
    origin: Annotated[str, typer.Argument(metavar="ORIGIN", help=_ORIGIN)],
    broker: options.Broker,
    prefix: options.Prefix = options.DEFAULT_PREFIX,
) -> None:
    """Write a refused record's original value, to mend it and pass it to `deadreckon send`."""
    (letter,) = finish(_chosen(options.connect(broker, prefix, wait=False), [origin]))
    value = letter.value or b""
    if sys.stdout.isatty():
        print("\n".join(map(printable, value.decode(errors="backslashreplace").splitlines())))
    else:
        # Under PYTHONUNBUFFERED, sys.stdout.buffer may write only a part and say nothing.
        with open(sys.stdout.fileno(), "wb", closefd=False) as output:
            output.write(value)


@command.command()
def resend(
    broker: options.Broker,
    origins: Annotated[list[str] | None, typer.Argument(metavar="[ORIGIN]...", help=_ORIGIN)] = None,
    everything: Annotated[bool, typer.Option("--all", help="Every dead letter.")] = False,
    prefix: options.Prefix = options.DEFAULT_PREFIX,
) -> None:
    """Send refused events again, as after an upgrade that reads them. Exits 1 if some are still invalid.

    Those are named and not sent. Events that were admitted the first time are not sent either.
    """
    if bool(origins) == everything:
        raise BadInput("", "give either the origins to resend or --all")
    connection = options.connect(broker, prefix, wait=False)
    events: list[tuple[str, Json]] = []
    invalid = 0
    for letter in finish(_chosen(connection, origins)):
        for outcome in events_to_resend(letter):
            if isinstance(outcome, BadInput):
                invalid += 1
                print(printable(f"{letter.origin} is still invalid: {outcome}"), file=sys.stderr)
            else:
                events.append(outcome)
    finish(publish(connection, events))
    print(f"Events resent: {len(events):,}. Still invalid: {invalid:,}.")
    raise typer.Exit(1 if invalid else 0)


def events_to_resend(letter: DeadLetter) -> list[tuple[str, Json] | BadInput]:
    """For each refused event: its cluster and the event as it was written, or why it cannot be sent."""
    results = read_record(letter.key, letter.value, letter.headers)
    written: list[Json] = []
    outcomes: list[tuple[str, Json] | BadInput] = []
    for position, result in enumerate(results):
        if letter.positions and position not in letter.positions:
            continue
        if isinstance(result, BadInput):
            outcomes.append(result)
            continue
        written = written or events_in(letter.value, letter.headers)  # type: ignore[assignment]
        try:
            check_sendable(written[position])
        except BadInput as error:
            outcomes.append(error)
        else:
            outcomes.append((result.cluster, written[position]))
    return outcomes


async def read_letters(connection: Connection) -> AsyncIterator[DeadLetter]:
    topic, assembler = connection.topic("dead-letters"), Assembler()
    for number in range(await count_of(connection, topic)):
        async with open_partition(connection, topic, number) as partition:
            async for batch in partition.batches():
                for letter in assembler.add(batch):
                    yield letter


async def _chosen(connection: Connection, origins: list[str] | None) -> list[DeadLetter]:
    letters = [letter async for letter in read_letters(connection) if not origins or letter.origin in origins]
    if unknown := sorted(set(origins or ()) - {letter.origin for letter in letters}):
        raise BadInput(
            "", f"there is no dead letter from {quoted(unknown[0])}; `dead-letters list` prints their origins"
        )
    return letters


def _for_people(letter: DeadLetter) -> str:
    value = letter.value or b""
    preview = value[:_PREVIEW_BYTES].decode(errors="backslashreplace")
    rest = f"... ({len(value):,} bytes)" if len(value) > _PREVIEW_BYTES else ""
    return f"{printable(f'{letter.origin}: {letter.cause}')}\n    {printable(preview)}{rest}"


def _as_json(letter: DeadLetter) -> Json:
    return {
        "origin": letter.origin,
        "cause": letter.cause,
        "positions": letter.positions,
        "key": None if letter.key is None else letter.key.decode(errors="backslashreplace"),
        "valueBase64": b64encode(letter.value or b"").decode(),
    }
