"""Telling a silent connection to Kafka from a slow one, and remembering which brokers have let this process down.

A frozen broker, or a load balancer that has failed over, leaves connections open and answers nothing on them. What one
client learns of that serves all the others, on any thread, so that they do not each wait in turn.
"""

import logging
import math
import time

logger = logging.getLogger(__name__)

Address = tuple[str, int]

PATROL_SECONDS = 1
ANSWER_SECONDS = 5
# For what a broker holds back on purpose, and for a broker that is merely slow.
SLOW_ANSWER_SECONDS = 15
# Kafka has replaced a frozen broker by then, so one that we are still sent to may be alive.
_REPLACED_SECONDS = 20
_REMEMBERED_SECONDS = 30

# When each broker's present run of failures began, and its latest.
_failures: dict[Address, tuple[float, float]] = {}
_silences = 0


def note_failure(address: Address) -> None:
    now = time.monotonic()
    _failures[address] = (_failures[address][0] if is_suspect(address) else now, now)


def failed_at(address: Address) -> float:
    """When it last failed, unless that is forgotten."""
    _, latest = _failures.get(address, (0, -math.inf))
    return latest if time.monotonic() - latest < _REMEMBERED_SECONDS else -math.inf


def is_suspect(address: Address) -> bool:
    return failed_at(address) > -math.inf


def patience_with(address: Address) -> float:
    first, latest = _failures.get(address, (0, 0))
    return SLOW_ANSWER_SECONDS if is_suspect(address) and latest - first > _REPLACED_SECONDS else ANSWER_SECONDS


class Traffic:
    """Of one connection. It counts patrols and not the clock, so a busy event loop does not pass for a dead broker."""

    def __init__(self, address: Address) -> None:
        self.address = address
        # Set whenever bytes arrive.
        self.heard = True
        self._unsent = self._quiet = self._owed = 0
        self._silences = _silences

    def is_dead(self, *, owed: bool, prompt: bool, unsent: int) -> bool:
        """Ask at every patrol. `owed` is whether an answer is due, `prompt` whether it should come at once."""
        global _silences
        moved, self.heard, self._unsent = self.heard or unsent < self._unsent, False, unsent
        self._quiet = 0 if moved else self._quiet + PATROL_SECONDS
        self._owed = self._owed + PATROL_SECONDS if owed and not moved else 0
        if prompt and self._owed >= patience_with(self.address):
            if not is_suspect(self.address):
                logger.warning("Kafka at %s:%d has not answered for %d s; connecting anew", *self.address, self._owed)
            note_failure(self.address)
            _silences += 1
            return True
        # Whatever has silenced another connection has likely cut this one too, if it has been quiet for as long.
        implicated, self._silences = self._silences != _silences, _silences
        return self._owed >= SLOW_ANSWER_SECONDS or (implicated and self._quiet >= ANSWER_SECONDS - PATROL_SECONDS)
