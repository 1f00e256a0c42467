"""`deadreckon verify`."""

from collections.abc import Iterator

import orjson
import typer

from deadreckon.console.cli import options
from deadreckon.console.cli.source import with_history
from deadreckon.console.logs import printable
from deadreckon.history.history import History
from deadreckon.history.verification import Verification, verify
from deadreckon.schemas.base import Json, format_time
from deadreckon.schemas.commands import Command
from deadreckon.schemas.stored.versions import LOGIC

_MEANINGS = {
    "conflict": "was recorded with two different contents",
    "different": "differs",
    "missing": "is missing from the record",
    "extra": "was recorded, but the replay does not lead to it",
}


@with_history(need="recorded")
def command(history: History, as_json: options.JsonOutput = False) -> None:
    """Replay a journal or an export against its recorded commands. Exit 1 if they differ."""
    verdict = verify(history)
    if as_json:
        print(orjson.dumps(_as_json(verdict), option=orjson.OPT_INDENT_2).decode())
    else:
        print("\n".join(map(printable, _lines(verdict, history))))
    if verdict.differing:
        raise typer.Exit(1)


def _lines(verdict: Verification, history: History) -> Iterator[str]:
    if verdict.differing:
        first = verdict.differences[0].offset
        yield f"Diverged at journal offset {first}. Commands: {verdict.differing:,} differ, {verdict.matched:,} match."
    else:
        yield f"Verified: {verdict.entries:,} entries lead to the {verdict.matched:,} recorded commands."
    for difference in verdict.differences:
        yield f"Command {history.cluster}/{difference.offset}/{difference.index} {_MEANINGS[difference.kind]}:"
        yield from (f"  recorded  {_content(each)}" for each in difference.recorded)
        if difference.replayed:
            yield f"  replayed  {_content(difference.replayed)}"
    if verdict.logics != {LOGIC}:
        yield f"Each entry was replayed under the logic that decided it: {', '.join(map(str, sorted(verdict.logics)))}."
    if history.start:
        yield f"The replay started from the snapshot at offset {history.start.offset}."
    if verdict.repeats:
        yield f"Recorded again with the same content, which is harmless: {verdict.repeats:,} commands."
    if verdict.undecided:
        yield f"Not compared: {verdict.undecided:,} commands after the last recorded one, taken as not yet decided."
    if verdict.expired:
        yield f"Not compared: {verdict.expired:,} commands before the oldest that retention has left."


def _content(command: Command) -> str:
    data = orjson.dumps(command.data, option=orjson.OPT_SORT_KEYS).decode()
    return f"{format_time(command.time)} {command.to_json()['type']} {data}"


def _as_json(verdict: Verification) -> Json:
    return {
        "verified": not verdict.differing,
        "firstDivergentOffset": verdict.differences[0].offset if verdict.differences else None,
        "entries": verdict.entries,
        "logics": sorted(verdict.logics),
        "matched": verdict.matched,
        "differing": verdict.differing,
        "repeats": verdict.repeats,
        "notCompared": {
            "undecidedCommands": verdict.undecided,
            "expiredCommands": verdict.expired,
            # Kept for programs that read it. Entries of every logic are compared.
            "otherLogicEntries": 0,
        },
        "differences": [
            {
                "kind": each.kind,
                "offset": each.offset,
                "index": each.index,
                "recorded": [command.to_json() for command in each.recorded],
                "replayed": each.replayed.to_json() if each.replayed else None,
            }
            for each in verdict.differences
        ],
    }
