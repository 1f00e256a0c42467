"""Warnings at a bounded rate: an outage, or a newer worker, makes thousands of commands fail in the same way."""

import logging
from collections.abc import Callable

from cachetools import TTLCache

from deadreckon.schemas.base import SECOND

_QUIET = 10 * SECOND


class WarningLog:
    """Every ten seconds, one line for a subject and at most `most_subjects` in all."""

    def __init__(self, log: logging.Logger, now: Callable[[], int], most_subjects: int = 100) -> None:
        self._log = log
        self._recent: TTLCache[str, None, int] = TTLCache(most_subjects, _QUIET, now)

    def warn(self, subject: str, message: str, *, traceback: bool = False) -> None:
        if self._is_due(subject):
            self._log.log(logging.ERROR if traceback else logging.WARNING, "%s", message, exc_info=traceback)

    def error(self, subject: str, message: str, cause: BaseException | None = None) -> None:
        if self._is_due(subject):
            self._log.error("%s", message, exc_info=cause)

    def _is_due(self, subject: str) -> bool:
        if subject in self._recent or len(self._recent) >= self._recent.maxsize:
            return False
        self._recent[subject] = None
        return True
