"""A history's recorded commands in the order of their entries, in an unnamed temporary file."""

import tempfile
from array import array
from collections.abc import Iterator
from dataclasses import fields
from operator import attrgetter

import numpy as np
import orjson

from deadreckon.history.history import History
from deadreckon.schemas.base import BadInput, quoted
from deadreckon.schemas.commands import Command

_FIELDS = attrgetter(*(each.name for each in fields(Command)))


class CommandCopy:
    """A restarted decider publishes some ids again, long after the first time. Sorting brings the copies together."""

    def __init__(self, history: History) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - see `close`
        offsets, places = array("q"), array("q", [0])
        try:
            for command in (history.uncut_commands or history.commands)():
                try:
                    offsets.append(command.offset)
                    line = orjson.dumps(_FIELDS(command), option=orjson.OPT_APPEND_NEWLINE)
                except (OverflowError, TypeError) as error:
                    raise BadInput("", f"the recorded command {quoted(command.id)} cannot be read: {error}") from None
                places.append(places[-1] + self._file.write(line))
        except BaseException:
            self.close()
            raise
        self._places = np.asarray(places)[np.argsort(offsets, kind="stable")]
        # Retention may have taken commands of the entries up to this one.
        self.whole_after = offsets[0] if offsets and history.commands_expired else -1

    def close(self) -> None:
        self._file.close()

    def __len__(self) -> int:
        return len(self._places)

    def read(self, number: int = 0) -> Iterator[Command]:
        """From the command with this number on. Several readers may take turns."""
        for place in self._places[number:]:
            self._file.seek(place)
            yield Command(*orjson.loads(self._file.readline()))
