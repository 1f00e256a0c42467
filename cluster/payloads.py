"""From a published command to the typed payload to apply."""

import logging
from collections.abc import Callable

from deadreckon.cluster.warning_log import WarningLog
from deadreckon.schemas.base import BadInput, quoted
from deadreckon.schemas.commands import Command
from deadreckon.schemas.declarations import CommandData
from deadreckon.schemas.stored.versions import TooNew

log = logging.getLogger(__name__)

_MOST_UNKNOWN_TYPES = 10


class PayloadReader:
    def __init__(self, now: Callable[[], int]) -> None:
        self._malformed = WarningLog(log, now)
        # Apart, because there is no end to unknown names, and they must not silence other warnings.
        self._unknown = WarningLog(log, now, _MOST_UNKNOWN_TYPES)

    def read(self, command: Command) -> CommandData | None:
        """None for a shadow command and, with a warning, for one that cannot be read."""
        if command.shadow:
            return None
        try:
            return command.payload()
        except TooNew:
            name = quoted(command.type)
            advice = "If a later release made it, upgrade this process to that release"
            self._unknown.warn(
                name, f"the command type {name} is unknown, so {quoted(command.id)} is dropped. {advice}"
            )
        except BadInput as error:
            self.warn_malformed(command, error)
        return None

    def warn_malformed(self, command: Command, error: BadInput) -> None:
        self._malformed.warn(command.type, f"{command.type} {quoted(command.id)} is malformed, and dropped: {error}")
