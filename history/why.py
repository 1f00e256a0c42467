"""Explaining one object by replaying a history."""

from deadreckon.core.explain.answer import Answer, Subject
from deadreckon.core.explain.inquiry import Inquiry
from deadreckon.history.history import History
from deadreckon.history.recorded import decisions
from deadreckon.history.replay import starting_model


def explain(history: History, subject: Subject) -> Answer:
    inquiry, model = Inquiry(subject), starting_model(history)
    inquiry.trace(model)
    for entry, decided in decisions(history, model):
        inquiry.evidence.note(entry, decided)
    answer = inquiry.answer(model)
    if overdue := history.overdue(model):
        answer.facts["notes"].append(overdue)
    return answer
