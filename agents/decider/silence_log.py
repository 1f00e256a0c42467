"""Says in the log when a cluster's watcher, actuator or launcher falls silent, and when it is back."""

import logging

from deadreckon.core.kernel.liveness import WATCHER, Silence
from deadreckon.core.model import Model

logger = logging.getLogger(__name__)


class SilenceLog:
    def __init__(self) -> None:
        self._told: dict[str, Silence] = {}

    def note(self, model: Model) -> None:
        silent = {silence.who: silence for silence in model.state.liveness.silences()}
        for who, silence in silent.items():
            if who not in self._told and silence.role == WATCHER:
                logger.error("cluster %r is stale, and does not act: %s", model.cluster, silence)
            elif who not in self._told:
                logger.error("commands of cluster %r are not being applied: %s", model.cluster, silence)
        for who, silence in self._told.items():
            if who not in silent and silence.role == WATCHER:
                logger.warning("cluster %r is no longer stale", model.cluster)
            elif who not in silent:
                logger.warning("%s of cluster %r is no longer silent", who, model.cluster)
        self._told = silent
