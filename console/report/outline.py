"""Which chapters a report has, in which order, and what its reader should know about the source."""

from collections.abc import Iterator

from deadreckon.console.report import operations, trial
from deadreckon.console.report.chapters import Chapter, seconds
from deadreckon.console.report.money import money
from deadreckon.schemas.base import Json

_MODES = {"shadow": "shadow mode", "live": "live", "files": "from files"}
_NOT_ACTING = {
    "Paused": "we were paused",
    "Stale": "the watcher was silent",
    "AwaitingLists": "we waited for complete lists",
    "AwaitingBarrier": "we waited for the actuator after lost history",
}
# Every start takes a moment.
_SECONDS_WORTH_A_NOTE = 5


def chapters_of(report: Json) -> list[Chapter]:
    """A trial's come first, unless the cluster was live at the end."""
    of_trial = [each for each in (trial.agreement(report), trial.unplaceable(report), money(report)) if each]
    tellers = (
        operations.waits,
        operations.evictions,
        operations.nodes,
        operations.rollouts,
        operations.launches,
        operations.checks,
    )
    of_operations = [tell(report) for tell in tellers]
    return of_operations + of_trial if report["mode"] == "live" else of_trial + of_operations


def with_words(report: Json) -> Json:
    """A program that passes a figure on can pass its sentence and its method on too."""
    findings = [{"topic": each.key, "finding": each.finding, "method": each.method} for each in chapters_of(report)]
    return {**report, "findings": findings, "caveats": list(caveats(report))}


def subtitle(report: Json) -> str:
    start, end = (report[key][:19].replace("T", " ") for key in ("from", "to"))
    if not report["seconds"]:
        return f"One moment, {end} UTC, {_MODES[report['mode']]}"
    end = end[11:] if start[:10] == end[:10] else end
    return f"{start} to {end} UTC ({seconds(report['seconds'])}), {_MODES[report['mode']]}"


def caveats(report: Json) -> Iterator[str]:
    source = report["source"]
    if not report["seconds"]:
        yield "The source shows one moment, so it has no waiting times. Ages are as of its newest timestamp."
        if report["agreement"]["compared"]:
            yield "Its events have no times, so a bind may be judged on nodes as they were earlier or later."
    if 0 < source["shadowSeconds"] < report["seconds"] - _SECONDS_WORTH_A_NOTE:
        yield f"For {seconds(source['shadowSeconds'])} of this window we were in shadow mode, and applied nothing."
    for code, time in source["notActingSeconds"].items():
        if time >= _SECONDS_WORTH_A_NOTE:
            yield f"For {seconds(time)} we decided nothing, because {_NOT_ACTING.get(code, code)}."
    if source["historyLost"]:
        yield "History was lost within this window, so some events may be missing."
    if source["commandsExpired"]:
        yield "Retention has removed the oldest commands, so early evictions and timeouts may be missing."
    if source["disputedFrom"] is not None:
        yield (
            f"From offset {source['disputedFrom']} on, a replay decides otherwise than was recorded. The counts follow "
            "the record; agreement, savings and the causes of drains rest on the replay. See `deadreckon verify`."
        )
    yield from source["notes"]
