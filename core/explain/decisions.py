"""An entry's commands as they were recorded, beside what a replay makes of it. The record is the truth."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import orjson

from deadreckon.schemas.commands import Command

# sent: recorded, and the replay agrees.     sent-only: recorded, but the replay does not lead to it.
# never-sent: only the replay has it.        recomputed: the replay has it, and there is no record to ask.
Provenance = Literal["sent", "sent-only", "never-sent", "recomputed"]


class Decision(NamedTuple):
    command: Command
    provenance: Provenance

    @property
    def was_sent(self) -> bool:
        return self.provenance in ("sent", "sent-only")

    @property
    def is_disputed(self) -> bool:
        return self.provenance in ("sent-only", "never-sent")


def content_of(command: Command) -> bytes:
    """Equal for two commands that say the same. 300.0 and 300 are one JSON number."""
    data = {key: int(v) if type(v) is float and v.is_integer() else v for key, v in command.data.items()}
    return orjson.dumps([command.type, data, command.time, command.shadow], option=orjson.OPT_SORT_KEYS)


def reconcile(replayed: Sequence[Command], recorded: Sequence[Command], is_complete: bool) -> list[Decision]:
    """Of one entry, in the order of their ids. `is_complete`: nothing was sent for it that `recorded` lacks."""
    sent = {command.index: command for command in recorded}
    decisions = []
    for command in replayed:
        record = sent.pop(command.index, None)
        if record is None:
            decisions.append(Decision(command, "never-sent" if is_complete else "recomputed"))
        elif record == command or content_of(record) == content_of(command):
            decisions.append(Decision(record, "sent"))
        else:
            decisions += [Decision(record, "sent-only"), Decision(command, "never-sent")]
    return decisions + [Decision(sent[index], "sent-only") for index in sorted(sent)]
