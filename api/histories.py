"""Loading a history and asking it questions, through the code that the commands use."""

import copy
import logging
import os
import re
from collections.abc import Collection, Coroutine, Iterable, Iterator, Mapping
from datetime import UTC, datetime, timedelta
from difflib import get_close_matches
from typing import Any, Literal, overload

import orjson

from deadreckon.api.background import run_apart
from deadreckon.api.errors import InvalidInput, NotFound, broker_errors, public_errors
from deadreckon.api.events import Event, NodeFact, PodFact
from deadreckon.console.cli.disputes import checked_final_model, warn_of_dispute
from deadreckon.console.cli.exporting import save_html
from deadreckon.console.cli.options import DEFAULT_PREFIX
from deadreckon.console.cli.source import Source
from deadreckon.console.report.outline import with_words
from deadreckon.console.report.page import report_html
from deadreckon.core.explain.answer import Answer, Subject
from deadreckon.core.explain.inquiry import Unknown
from deadreckon.core.summary import summarize
from deadreckon.history.catalogues import read_catalogue
from deadreckon.history.command_filter import CommandFilter
from deadreckon.history.files import read_policy
from deadreckon.history.history import History
from deadreckon.history.recorded import decisions
from deadreckon.history.replay import starting_model
from deadreckon.history.report.money import Pricing, price_list
from deadreckon.history.report.report import report
from deadreckon.history.whatif.additions.manifests import Manifests, read_additions, read_pools
from deadreckon.history.whatif.comparison import add_warning, compare, record
from deadreckon.history.whatif.supply import BOOT_SECONDS, OtherPools
from deadreckon.history.why import explain
from deadreckon.schemas.base import Json, quoted, validate
from deadreckon.schemas.commands import COMMAND_TYPES, Command
from deadreckon.schemas.events import EVENTS
from deadreckon.schemas.policy import Policy

log = logging.getLogger(__name__)

_ADDRESSES = re.compile(r"[^/]+:[0-9]{1,5}")

FilePath = str | os.PathLike[str]
_PodEvent = Literal["pod.observed", "pod.deleted"]
_NodeEvent = Literal["node.observed", "node.deleted"]


def load(
    source: FilePath | Iterable[FilePath] | None = None,
    *,
    broker: str | None = None,
    topics: str | Iterable[str] = (),
    cluster: str | None = None,
    prefix: str | None = None,
    since: str | datetime | timedelta | None = None,
    until: str | datetime | timedelta | None = None,
    ignore_keys: bool = False,
) -> "ClusterHistory":
    """One cluster's history, from files or a folder, or else from a broker: its journal, or `topics` of events.

    The arguments are a SOURCE's on the command line; `source` may also be the broker's HOST:PORT. A time is a datetime,
    RFC 3339 text, or an age: a timedelta, or text such as "15m".
    """
    if isinstance(source, str) and not broker and _ADDRESSES.fullmatch(source) and not os.path.exists(source):
        source, broker = None, source
    files = None if source is None else paths_of("source", source)
    if files == []:
        # An empty glob must not fall through to the broker in the environment.
        raise InvalidInput("source", "names no file")
    with public_errors():
        history = Source(
            files=files,
            broker=broker,
            topics=_listed(topics),
            cluster=cluster,
            prefix=os.environ.get("DEADRECKON_PREFIX") or DEFAULT_PREFIX if prefix is None else prefix,
            since=_time_text("since", since),
            until=_time_text("until", until),
            ignore_keys=ignore_keys,
        ).read("all", _read_broker)
    for note in history.notes:
        log.warning("%s", note)
    return ClusterHistory(history)


def _time_text(argument: str, time: str | datetime | timedelta | None) -> str | None:
    if not isinstance(time, timedelta):
        return None if time is None else str(time)
    if time < timedelta(0):
        raise InvalidInput(argument, "is an age, so it cannot be negative")
    now = datetime.now(UTC)
    return str(now - min(time, now - datetime.fromtimestamp(0, UTC)))


class ClusterHistory:
    """What `load` returns. It is fixed when it is loaded, and each call replays it afresh."""

    def __init__(self, history: History) -> None:
        self._history = history

    def __repr__(self) -> str:
        return f"<ClusterHistory of {self.cluster!r}>"

    @property
    def cluster(self) -> str:
        return self._history.cluster

    @property
    def notes(self) -> tuple[str, ...]:
        """What was skipped or looks wrong in the source, a sentence each. They are logged as warnings too."""
        return tuple(self._history.notes)

    @overload
    def events(self, first: _PodEvent, /, *more: _PodEvent) -> Iterator[Event[PodFact]]: ...
    @overload
    def events(self, first: _NodeEvent, /, *more: _NodeEvent) -> Iterator[Event[NodeFact]]: ...
    @overload
    def events(self, /, *types: str) -> Iterator[Event[Any]]: ...
    def events(self, /, *types: str) -> Iterator[Event[Any]]:
        """In the journal's order: all of them, or those of these types."""
        check_types(types, EVENTS, "an event")
        return self._events(types)

    def commands(
        self, *types: str, namespaces: str | Iterable[str] = (), subjects: str | Iterable[str] = ()
    ) -> Iterator[Command]:
        """As `deadreckon replay`: what was sent where the source has a record of it, else what a replay decides."""
        check_types(types, COMMAND_TYPES, "a command")
        with public_errors():
            return self._commands(CommandFilter(types, _listed(namespaces), _listed(subjects)))

    def state(self) -> Json:
        """What `deadreckon state --json` prints: the model at the history's end."""
        with public_errors():
            return _plain(summarize(checked_final_model(self._history, log.warning)))

    def why(self, subject: str, *, namespace: str | None = None) -> Answer:
        """Explain "pod/NAME", "pod/NAMESPACE/NAME", a workload, a node and so on. `to_json()` is `why --json`."""
        with public_errors():
            try:
                return explain(self._history, Subject.parse(subject, namespace))
            except Unknown as error:
                raise NotFound("", error.problem) from None

    def whatif(
        self,
        *,
        policy: FilePath | Mapping[str, Any] | None = None,
        without_nodes: str | Iterable[str] = (),
        add: Manifests | Iterable[Manifests] = (),
        add_like: Mapping[str, int] | None = None,
        namespace: str | None = None,
        pools: Manifests | Iterable[Manifests] = (),
        keep_nodes: str | Iterable[str] = (),
        boot_seconds: float = BOOT_SECONDS,
    ) -> Json:
        """What `deadreckon whatif --json` prints. `policy` is a whole policy, or its file.

        `add` are manifests, as dicts or files, in `namespace` unless they name one. `add_like` counts copies by node.
        `pools` are NodePools, likewise, that buy the nodes instead, but for `keep_nodes`.
        """
        with public_errors():
            other_policy = None if policy is None else _policy_of(policy)
            additions = read_additions(_manifests(add), _copies(add_like), namespace)
            other_pools = OtherPools(read_pools(_manifests(pools, "pools")), _listed(keep_nodes), boot_seconds)
            recording, without = record(self._history), _listed(without_nodes)
            report = compare(recording, other_policy, without, additions=additions, other_pools=other_pools)
            add_warning(report, warn_of_dispute(self._history, log.warning))
        return _plain(report)

    def report(
        self,
        *,
        prices: FilePath | Iterable[FilePath] = (),
        pools: Manifests | Iterable[Manifests] = (),
        keep_nodes: str | Iterable[str] = (),
        html: FilePath | None = None,
    ) -> Json:
        """What `deadreckon report --json` prints. `prices` are catalogues, and `html` is a file to write as well."""
        with public_errors():
            price_lists = [price_list(read_catalogue(path)) for path in paths_of("prices", prices)]
            other_pools = OtherPools(read_pools(_manifests(pools, "pools")), _listed(keep_nodes))
            found = report(self._history, Pricing(price_lists, other_pools))
            if html is not None:
                save_html(report_html(found), html, "html")
        return _plain(with_words(found))

    def _events(self, types: Collection[str]) -> Iterator[Event[Any]]:
        with public_errors():
            for entry in self._history.entries():
                for fact in entry.events if entry.time >= self._history.since else ():
                    if not types or fact["type"] in types:
                        # A copy, since later replays read the same facts.
                        data = copy.deepcopy(fact["data"])
                        yield Event(fact["type"], data, entry.cluster, entry.offset, entry.time)

    def _commands(self, wanted: CommandFilter) -> Iterator[Command]:
        has_warned = False
        with public_errors():
            wanted.note_model(model := starting_model(self._history))
            for entry, decided in decisions(self._history, model):
                wanted.note_entry(entry)
                for decision in decided:
                    if decision.is_disputed and not has_warned:
                        has_warned = True
                        log.warning("A replay decides otherwise than was recorded, from offset %d on.", entry.offset)
                    command = decision.command
                    is_wanted = command.time >= self._history.since and wanted.matches(command)
                    if is_wanted and decision.provenance != "never-sent":
                        yield Command.from_json(_plain(command.to_json()))


def check_types(types: Iterable[str], known: Collection[str], what: str) -> None:
    """A misspelt type would match nothing, without a word."""
    for name in types:
        if name not in known:
            similar = get_close_matches(str(name)[:64], known, n=1)
            hint = f"; did you mean {similar[0]}?" if similar else ""
            raise InvalidInput("", f"{quoted(name)} is not {what} type{hint}")


def paths_of(argument: str, given: FilePath | Iterable[FilePath]) -> list[str]:
    try:
        if isinstance(given, Mapping | bytes):
            raise TypeError
        return [os.fspath(path) for path in ([given] if isinstance(given, str | os.PathLike) else given)]
    except TypeError:
        raise InvalidInput(argument, f"should be a path or several, not {quoted(given)}") from None


def _manifests(given: Manifests | Iterable[Manifests], argument: str = "add") -> list[Manifests]:
    is_several = isinstance(given, Iterable) and not isinstance(given, str | bytes | Mapping)
    items: list[Any] = list(given) if is_several else [given]  # type: ignore[arg-type]
    for each in items:
        if not isinstance(each, str | os.PathLike | Mapping):
            raise InvalidInput(argument, f"should be a path or a manifest as a dict, or several, not {quoted(each)}")
    return items


def _copies(given: Mapping[str, int] | None) -> Mapping[str, int]:
    if given is not None and not (isinstance(given, Mapping) and all(isinstance(name, str) for name in given)):
        raise InvalidInput("add_like", f"should be a dict of counts by node name, not {quoted(given)}")
    return given or {}


def _read_broker(work: Coroutine[Any, Any, History]) -> History:
    with broker_errors():
        return run_apart(work)


def _listed(names: str | Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _policy_of(policy: FilePath | Mapping[str, Any]) -> Policy:
    return read_policy(policy) if isinstance(policy, str | os.PathLike) else validate(Policy, policy)


def _plain(value: Json) -> Json:
    """Exactly what a reader of the command's JSON gets: lists for tuples, and nothing shared with the model."""
    parsed: Json = orjson.loads(orjson.dumps(value))
    return parsed
