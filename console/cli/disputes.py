"""A warning for commands that show a replayed model, when the recorded commands say that the real one differed."""

import sys
from collections.abc import Callable
from contextlib import closing

from deadreckon.console.logs import printable
from deadreckon.core.model import Model
from deadreckon.history.command_copy import CommandCopy
from deadreckon.history.history import History
from deadreckon.history.recorded import first_dispute
from deadreckon.history.replay import replay, starting_model
from deadreckon.schemas.base import BadInput


def _say(warning: str) -> None:
    print(printable(warning), file=sys.stderr)


def checked_final_model(history: History, warn: Callable[[str], object] = _say) -> Model:
    """As `final_model`. One replay gives both the model and the warning."""
    model = starting_model(history)
    warning, is_at_end = _compare(history, model)
    if not is_at_end:
        for _ in replay(history, model):
            pass
    if warning:
        warn(warning)
    return model


def warn_of_dispute(history: History, warn: Callable[[str], object] = _say) -> str:
    """Returns the warning, if any."""
    if warning := _compare(history, starting_model(history))[0]:
        warn(warning)
    return warning


def _compare(history: History, model: Model) -> tuple[str, bool]:
    """The warning, if any, and whether `model` has been stepped to the history's end."""
    try:
        recorded = CommandCopy(history)
    except BadInput as error:
        # The entries alone give the answer that was asked for.
        return f"The recorded commands cannot be compared with a replay: {error}", False
    with closing(recorded):
        if not len(recorded):
            return "", False
        if (offset := first_dispute(recorded, history, model)) is None:
            return "", True
    return (
        f"A replay decides otherwise than was recorded, from offset {offset} on. "
        "This answer rests on a replay, so it may not match what happened; `deadreckon verify` shows both."
    ), False
