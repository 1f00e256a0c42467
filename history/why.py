"""Explaining one object by replaying a history."""

from deadreckon.core.explain.answer import Answer, Subject
from deadreckon.core.explain.inquiry import Inquiry, Unknown
from deadreckon.core.model import Model
from deadreckon.history.history import History
from deadreckon.history.recorded import decisions
from deadreckon.history.replay import starting_model
from deadreckon.schemas.base import format_time


def explain(history: History, subject: Subject) -> Answer:
    inquiry, model = Inquiry(subject), starting_model(history)
    inquiry.trace(model)
    for entry, decided in decisions(history, model):
        inquiry.evidence.note(entry, decided)
    answer = conclude(inquiry, model, history.start.time if history.start else None)
    if overdue := history.overdue(model):
        answer.facts["notes"].append(overdue)
    return answer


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
