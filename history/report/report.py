"""One pass over a history, to the figures that `report --json` prints."""

from collections import Counter
from collections.abc import Callable, Sequence

from typing_extensions import override

from deadreckon.core.explain.decisions import Decision
from deadreckon.history.history import History
from deadreckon.history.recorded import decisions
from deadreckon.history.replay import starting_model
from deadreckon.history.report.agreement import Agreements
from deadreckon.history.report.drains import DrainCauses
from deadreckon.history.report.evictions import EvictedPods
from deadreckon.history.report.failures import FailedChecks, FailedLaunches
from deadreckon.history.report.money import Money, Pricing
from deadreckon.history.report.nodes import NodeChanges
from deadreckon.history.report.reading import Reading, ReportPart
from deadreckon.history.report.rollouts import Rollouts
from deadreckon.history.report.waits import Waits
from deadreckon.schemas.base import SECOND, BadInput, Json, format_time
from deadreckon.schemas.stored.entry import Entry

_SERIES = {
    **dict.fromkeys(("binds", "waitingPods", "evictions", "nodes"), 1),
    "longestWaitSeconds": SECOND,
    "allocatableCpu": 1000,
    "requestedCpu": 1000,
}


class _Coverage(ReportPart):
    """What the source has, and how much of the window we spent in shadow mode or not acting."""

    def __init__(self, reading: Reading, waits: Waits, nodes: NodeChanges) -> None:
        super().__init__(reading)
        self._waits, self._nodes = waits, nodes
        self.has_commands = self.is_journal = False
        self.disputed_from: int | None = None
        self.spent = Counter[str]()
        self.losses = 0
        self._last = reading.now
        self._standing, self._levels = self._read()

    def _read(self) -> tuple[list[str], dict[str, int]]:
        """Levels are unknown while the model waits for its lists."""
        state, nodes = self.reading.state, self._nodes
        if state.cluster.offset < 0:
            return [], {}
        reason = state.not_acting_reason()
        standing = ["shadow"] * state.cluster.shadow + ([reason.code] if reason else [])
        if reason and state.missing_lists():
            return standing, {}
        levels = {"allocatableCpu": nodes.allocatable_cpu, "requestedCpu": nodes.requested_cpu}
        return standing, {"waitingPods": self._waits.waiting, "nodes": len(nodes.present), **levels}

    @override
    def history_lost(self) -> None:
        self.losses += self.reading.is_open

    @override
    def entry_done(self, entry: Entry, decisions: Sequence[Decision]) -> None:
        reading, opens = self.reading, self.reading.opens
        self.is_journal |= entry.live
        self.has_commands = self.has_commands or any(each.was_sent for each in decisions)
        if self.disputed_from is None and any(each.is_disputed for each in decisions):
            self.disputed_from = entry.offset
        before, earlier = self._standing, self._levels
        self._standing, self._levels = self._read()
        if reading.is_open:
            since = max(self._last, opens)
            for name in before:
                self.spent[name] += reading.now - since
            for name, value in earlier.items() if since == opens < reading.now else ():
                reading.series.level(name, opens, value)
            for name, value in self._levels.items():
                reading.series.level(name, reading.now, value)
        self._last = reading.now


def report(history: History, pricing: Pricing, progress: Callable[[int], None] = lambda _: None) -> Json:
    """`progress` is told of each node that consolidation tries."""
    model = starting_model(history)
    reading = Reading(model, history.since)
    waits, agreements, rollouts, drains = Waits(reading), Agreements(reading), Rollouts(reading), DrainCauses(reading)
    evictions, nodes = EvictedPods(reading, drains, rollouts), NodeChanges(reading, drains, pricing.all_lists)
    launches, checks, coverage = FailedLaunches(reading), FailedChecks(reading), _Coverage(reading, waits, nodes)
    money = Money(reading, nodes, pricing)
    parts = (waits, agreements, drains, evictions, rollouts, nodes, money, launches, checks, coverage)
    model.parts.concerns.set_onlookers(*parts)
    for entry, decided in decisions(history, model):
        for part in parts:
            part.entry_done(entry, decided)
    model.parts.concerns.set_onlookers()
    if model.offset < 0:
        raise BadInput("", "the source holds no events" + (" up to --until" if history.stops_at else ""))
    if not reading.is_open:
        raise BadInput("--since", f"this history ends earlier, at {format_time(model.time)}")
    nodes.advance()
    for time in (reading.opens, model.time):
        reading.series.cover(time)
    waited, evicted = waits.to_json(), evictions.to_json()
    shadow_time = coverage.spent.pop("shadow", 0)
    return {
        "cluster": model.cluster,
        "from": format_time(reading.opens),
        "to": format_time(model.time),
        "seconds": (model.time - reading.opens) / SECOND,
        "mode": "shadow" if model.shadow else "live" if coverage.is_journal or model.state.cluster.live else "files",
        # With nothing on record, a replay's evictions may or may not have happened.
        "evictions": None if evicted["recomputed"] and not coverage.has_commands else evicted["carriedOut"],
        "waitSeconds": waited.pop("seconds"),
        "source": {
            "hasCommands": coverage.has_commands,
            "commandsExpired": history.commands_expired,
            "disputedFrom": coverage.disputed_from,
            "historyLost": coverage.losses,
            "shadowSeconds": shadow_time / SECOND,
            "notActingSeconds": {code: time / SECOND for code, time in coverage.spent.most_common() if time},
            "notes": [*history.notes, *filter(None, [history.overdue(model)])],
        },
        "agreement": agreements.to_json(),
        "money": money.to_json(progress),
        "waits": waited,
        "evicted": evicted,
        "nodes": nodes.to_json(),
        "rollouts": rollouts.to_json(),
        "failedLaunches": launches.to_json(),
        "failedChecks": checks.to_json(),
        "series": reading.series.to_json(_SERIES),
    }
