"""`deadreckon why`."""

from typing import Annotated

import typer

from deadreckon.console.cli import options
from deadreckon.console.cli.answers import print_answer
from deadreckon.console.cli.source import with_history
from deadreckon.core.explain.answer import Subject
from deadreckon.core.explain.inquiry import Inquiry
from deadreckon.history.history import History
from deadreckon.history.recorded import decisions
from deadreckon.history.replay import starting_model


def _checked(text: str) -> str:
    """A mistake is named before a long history is read."""
    Subject.parse(text)
    return text


Name = Annotated[
    str, typer.Argument(metavar="KIND/[NAMESPACE/]NAME", callback=_checked, help="A pod, node, room or fleet.")
]


@with_history
def command(history: History, subject: Name, as_json: options.JsonOutput = False) -> None:
    """Explain a pod, node, room or fleet at the end of a history, or at --until, by replaying it."""
    inquiry, model = Inquiry(Subject.parse(subject)), starting_model(history)
    inquiry.trace(model)
    for entry, decided in decisions(history, model):
        inquiry.evidence.note(entry, decided)
    print_answer(inquiry.answer(model), str(inquiry.subject), as_json)
