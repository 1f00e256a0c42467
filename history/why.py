"""Explaining one object by replaying a history."""

from collections import deque
from collections.abc import Iterator

from deadreckon.core.explain.answer import Answer, Subject
from deadreckon.core.explain.inquiry import Inquiry, Unknown
from deadreckon.core.model import Model
from deadreckon.history.history import History
from deadreckon.history.recorded import decisions
from deadreckon.history.replay import starting_model
from deadreckon.schemas.base import format_time, quoted
from deadreckon.schemas.stored.entry import Entry

_SUGGESTED = 5


def explain(history: History, subject: Subject) -> Answer:
    inquiry, model = Inquiry(subject), starting_model(history)
    inquiry.trace(model)
    gone: deque[str] = deque(maxlen=_SUGGESTED)
    for entry, decided in decisions(history, model):
        inquiry.evidence.note(entry, decided)
        gone.extend(_deleted_like(subject, entry))
    try:
        answer = conclude(inquiry, model, history.start.time if history.start else None)
    except Unknown as error:
        hint = f" (gone by then: {', '.join(dict.fromkeys(gone))})" if gone else ""
        raise Unknown("", f"{error}{hint}") from None
    if overdue := history.overdue(model):
        answer.facts["notes"].append(overdue)
    return answer


def _deleted_like(subject: Subject, entry: Entry) -> Iterator[str]:
    """The model suggests only what it still holds, and the morning after one asks about what has gone."""
    deletion = f"{subject.kind}.deleted"
    for data in (event["data"] for event in entry.events if event["type"] == deletion):
        if subject.name in data.get("name", ""):
            name = str(Subject(subject.kind, data.get("namespace", ""), data["name"]))
            yield name if name.isprintable() else quoted(name)


def conclude(inquiry: Inquiry, model: Model, starts_at: int | None) -> Answer:
    """`starts_at` is the time of the snapshot that the history continues, if it does."""
    if starts_at is None:
        return inquiry.answer(model)
    note = f"The history starts from a snapshot of {format_time(starts_at)}, so what happened before is not known."
    try:
        answer = inquiry.answer(model)
    except Unknown as error:
        raise Unknown("", f"{error} ({note})") from None
    answer.facts["notes"].append(note)
    return answer
