"""SOURCE on the command line: files, an export, the journal on a broker, or historical topics."""

import atexit
import functools
import gc
import inspect
import os
import re
import sys
import time
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, overload

import typer

from deadreckon.console.cli import options
from deadreckon.console.cli.progress import Counter, counted
from deadreckon.core.model import GC_THRESHOLDS
from deadreckon.history.history import History
from deadreckon.history.replay import read_history
from deadreckon.schemas.base import SECOND, BadInput, parse_time, quoted

_OBJECTS_BETWEEN_COLLECTIONS = 2_000_000
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}

# These read no environment by themselves: what is set there for a broker must not change how a file is read.
Files = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="FILE", help="Events, kubectl output, a folder, a bundle or an export; - is standard input."
    ),
]
Broker = Annotated[str | None, typer.Option("--broker", metavar="HOST:PORT", help="Read the journal, not files.")]
Cluster = Annotated[
    str | None, typer.Option("--cluster", metavar="NAME", help="Needed if the source has several and none is default.")
]
Topics = Annotated[
    list[str] | None,
    typer.Option("--topic", metavar="TOPIC", help="Read this topic of events instead of the journal. Repeatable."),
]
IgnoreKeys = Annotated[
    bool, typer.Option("--ignore-keys", help="The records of every --topic belong to --cluster, whatever their keys.")
]
Since = Annotated[
    str | None,
    typer.Option("--since", metavar="TIME", help="Start here: 2026-01-01T00:00:00Z, or 15m for that long ago."),
]
Until = Annotated[str | None, typer.Option("--until", metavar="TIME", help="Stop here.")]
PolicyFile = Annotated[
    str | None, typer.Option("--policy", metavar="FILE", help="A policy to use in place of the history's own.")
]

# all: every retained entry. end: only the final model matters, so a journal starts at its latest snapshot.
# recorded: as `all`, but --until adds no entry of its own.
Need = Literal["all", "end", "recorded"]
# Runs a coroutine to its end.
_Run = Callable[[Coroutine[Any, Any, History]], History]


@dataclass(frozen=True)
class Source:
    files: Files = None
    broker: Broker = None
    topics: Topics = None
    cluster: Cluster = None
    prefix: options.Prefix = options.DEFAULT_PREFIX
    since: Since = None
    until: Until = None
    ignore_keys: IgnoreKeys = False

    def open(self, need: Need = "all") -> History:
        """For a command: it shows progress and notes, and tunes the garbage collector."""
        gc.set_threshold(*GC_THRESHOLDS)
        if self.files:
            # What is read here is kept to the end, so looking for garbage in it is wasted time.
            gc.disable()
        try:
            with Counter("events read" if self.files else "records read") as counter:
                history = self.read(need, _finish, counter.add)
        finally:
            if self.files:
                gc.freeze()
                gc.enable()
        for note in history.notes:
            print(note, file=sys.stderr)
        return replace(history, entries=counted(history.entries))

    def read(self, need: Need, run: _Run, progress: Callable[[int], None] = lambda _: None) -> History:
        """It changes nothing in the process, so `deadreckon.api` calls it too."""
        since, until = _time_of("--since", self.since), _time_of("--until", self.until)
        if since is not None and until is not None and until < since:
            raise BadInput("--until", "is before --since")
        if self.files and (self.broker or self.topics):
            raise BadInput("", "give files or --broker, not both")
        if self.files:
            history = read_history(self.files, self.cluster, progress, ignore_keys=self.ignore_keys)
        else:
            history = run(self._from_broker(need, since, until, progress))
            if self.ignore_keys and not self.topics:
                history = replace(history, notes=[*history.notes, "--ignore-keys changes nothing in a journal."])
        if until is not None:
            history = history.recorded_until(until) if need == "recorded" else history.until(until)
        return replace(history, since=since or 0)

    def _from_broker(
        self, need: Need, since: int | None, until: int | None, progress: Callable[[int], None]
    ) -> Coroutine[Any, Any, History]:
        broker = self.broker or os.environ.get("DEADRECKON_BROKER")
        if not broker:
            raise BadInput("", "give one or more files, - for standard input, or --broker HOST:PORT")
        from deadreckon.history.broker import LATEST, read_journal, read_topics

        connection = options.connect(broker, self.prefix, wait=False)
        cluster = self.cluster or os.environ.get("DEADRECKON_CLUSTER") or None
        if self.topics:
            return read_topics(connection, self.topics, cluster, since, progress, ignore_keys=self.ignore_keys)
        if since is None and need == "end":
            since = LATEST if until is None else until
        return read_journal(connection, cluster, since, progress)


def collect_garbage_rarely() -> None:
    """For a command that builds one model and then exits. Walking a large model takes as long as building it."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS, *GC_THRESHOLDS[1:])
    # The interpreter would walk it once more on its way out, and free it object by object.
    atexit.register(gc.freeze)


def _finish(work: Coroutine[Any, Any, History]) -> History:
    from deadreckon.console.cli.running import finish

    return finish(work)


_Command = Callable[..., None]


@overload
def with_history(command: _Command) -> _Command: ...
@overload
def with_history(*, need: Need) -> Callable[[_Command], _Command]: ...
def with_history(command: _Command | None = None, *, need: Need = "all") -> Any:
    """Give a command the SOURCE options in place of its parameter `history`: `@with_history(need="end")`."""
    if command is None:
        return functools.partial(with_history, need=need)
    ours = inspect.signature(Source).parameters
    theirs = [each for each in inspect.signature(command).parameters.values() if each.name != "history"]

    @functools.wraps(command)
    def opened(**given: Any) -> None:
        source = Source(**{name: given.pop(name) for name in ours})
        command(history=source.open(need), **given)

    # The command's own arguments come first, because FILE... takes all that remain.
    parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in (*theirs, *ours.values())]
    opened.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    opened.__annotations__ = {each.name: each.annotation for each in parameters}
    return opened


def _time_of(option: str, text: str | None) -> int | None:
    if text is None:
        return None
    text = text.strip()
    if re.fullmatch(r"([0-9]{1,9}[smhd])+", text):
        seconds = sum(int(amount) * _UNITS[unit] for amount, unit in re.findall(r"([0-9]+)(.)", text))
        return max(0, time.time_ns() // 1000 - seconds * SECOND)
    try:
        # As in the web page's address. A shorter number is a date, such as 20260101.
        return int(text) if re.fullmatch(r"[0-9]{16}", text) else parse_time(re.sub(r"(?i) ?UTC$", "Z", text))
    except BadInput:
        raise BadInput(
            option, f"{quoted(text)} is neither a time such as 2026-01-01T00:00:00Z nor an age such as 15m"
        ) from None
