"""The models of one partition's clusters, and how a journal record moves them.

A cluster is running, halted or lost. It halts when its step raises, and is lost when entries that it needs are gone.
Either way its model is dropped, its entries are passed over, and the next `history.lost` starts it afresh.
Only a later release goes on with a cluster that is halted for its logic.
"""

import logging
from collections import defaultdict
from dataclasses import dataclass, field, replace

from cachetools import FIFOCache

from deadreckon.agents.decider.activity import Activity, Totals
from deadreckon.agents.decider.silence_log import SilenceLog
from deadreckon.core.model import Model
from deadreckon.schemas.base import Json
from deadreckon.schemas.commands import Command
from deadreckon.schemas.scheduler_profiles import PluginUnavailable
from deadreckon.schemas.stored.checkpoint import ClusterCheckpoint
from deadreckon.schemas.stored.entry import Entry
from deadreckon.schemas.stored.versions import TooNew, logic_numbered
from deadreckon.streams.digests import RowDigests
from deadreckon.streams.log import Record
from deadreckon.streams.plugins import installed_plugin

logger = logging.getLogger(__name__)

HISTORY_LOST = "history.lost"
_MOST_DRAFTED = 8


@dataclass
class Cluster:
    name: str
    # What the tables hold, or will once the checkpoint under way is written.
    saved: ClusterCheckpoint
    model: Model | None = None
    # Entries before this offset are in the model already.
    position: int = 0
    # Commands of entries before this offset were published by an earlier decider.
    publish_from: int = 0
    # In force after its last entry; zero if none is known.
    logic: int = 0
    halted: str = ""
    # It is halted because its logic is beyond ours, so we cannot even tell whether a `history.lost` resets it.
    too_new: bool = False
    digests: RowDigests = field(default_factory=RowDigests)
    # The model did not come from the tables, so the next checkpoint compares every row.
    rewrite: bool = False
    silence_log: SilenceLog = field(default_factory=SilenceLog)
    activity: Activity = field(default_factory=Activity)

    @property
    def settings(self) -> Json:
        if self.model is None:
            return self.saved.settings
        mode = "shadow" if self.model.shadow else "live"
        return {"policy": self.model.stated_policy, "mode": mode, "paused": self.model.paused}

    def start_afresh(self, offset: int) -> None:
        self.saved = ClusterCheckpoint(offset, offset, logic=self.logic, settings=self.settings)
        self.model = Model(self.name, plugins=installed_plugin)
        self.position, self.halted, self.rewrite = offset, "", True

    def halt(self, doing: str, error: Exception) -> None:
        """Its checkpoint stays as it was, so the next worker, perhaps a fixed release, tries again from there."""
        is_bug = not isinstance(error, TooNew | PluginUnavailable)
        self.too_new = isinstance(error, TooNew) and error.field == "logic"
        self.model, self.halted = None, f"{doing}: {repr(error) if is_bug else error}"
        message = "cluster %r is halted, and nothing is decided for it: %s"
        logger.critical(message, self.name, self.halted, exc_info=error if is_bug else None)

    def lose(self, reason: str, position: int) -> None:
        self.saved = replace(self.saved, position=position, logic=self.logic, settings=self.settings, lost=reason)
        self.model, self.halted, self.position, self.publish_from = None, "", position, min(position, self.publish_from)
        self.too_new = False


class Fold:
    def __init__(self, logic: int) -> None:
        # The newest that this worker knows.
        self.logic = logic
        self.clusters: dict[str, Cluster] = {}
        # Rows in the tables of clusters that we have yet to meet in the journal.
        self.strays: dict[str, RowDigests] = {}
        # The next journal offset to read.
        self.position = 0
        # Why a cluster that we have never heard of may have a past, if it may.
        self.gap = ""
        self.gap_since = 0
        self.bytes_applied = 0
        # Set by a reset or a raised logic: a rebuild should not have to start before either.
        self.wants_snapshot = False
        # For the metrics, by cluster. An earlier decider may have counted the entries before `count_from`.
        self.totals = defaultdict[str, Totals](Totals)
        self.count_from = 0
        # Our own sequencer's newest entries, by their stored form. Each spares decoding that, once.
        self.drafted: FIFOCache[bytes, Entry] = FIFOCache(_MOST_DRAFTED)

    def lose_everything(self, reason: str, position: int) -> None:
        self.gap, self.gap_since, self.position = reason, 0, position
        for cluster in self.clusters.values():
            cluster.lose(reason, position)

    def apply(self, record: Record) -> list[Command]:
        """Step the record's cluster, and return the commands that are ours to publish."""
        self.position = record.offset + 1
        self.bytes_applied += record.size
        if not record.key:
            logger.error("passed over journal offset %d, which names no cluster", record.offset)
            return []
        cluster = self._cluster(record.key.decode(errors="replace"), record.offset)
        if record.offset < cluster.position:
            return []
        cluster.position = record.offset + 1
        try:
            return self._step(cluster, self._entry_of(record))
        except Exception as error:
            if not cluster.halted and not cluster.saved.lost:
                cluster.halt(f"the entry at journal offset {record.offset} failed", error)
            return []

    def _entry_of(self, record: Record) -> Entry:
        stored = record.value or b""
        if self.drafted and (entry := self.drafted.pop(stored, None)):
            entry.offset = record.offset
            return entry
        return Entry.decode(stored, record.offset)

    def _cluster(self, name: str, offset: int) -> Cluster:
        if name not in self.clusters:
            cluster = self.clusters[name] = Cluster(
                name, ClusterCheckpoint(offset, offset), digests=self.strays.pop(name, RowDigests())
            )
            if self.gap:
                cluster.lose(self.gap, offset)
            else:
                cluster.start_afresh(offset)
        return self.clusters[name]

    def _step(self, cluster: Cluster, entry: Entry) -> list[Command]:
        logic_numbered(entry.logic, self.logic)
        starts_with_loss = bool(entry.events) and entry.events[0]["type"] == HISTORY_LOST
        if starts_with_loss and not cluster.too_new and (cluster.model is None or cluster.model.is_reset_by(entry)):
            cluster.start_afresh(entry.offset)
            self.wants_snapshot = True
        if cluster.model is None:
            cluster.logic = max(cluster.logic, entry.logic)
            cluster.saved = replace(cluster.saved, settings=_settings_after(cluster.saved.settings, entry))
            return []
        commands = cluster.model.step(entry)
        self.wants_snapshot |= cluster.logic not in (0, cluster.model.logic)
        cluster.logic = cluster.model.logic
        if entry.offset < cluster.publish_from:
            return []
        cluster.silence_log.note(cluster.model)
        totals = self.totals[cluster.name] if entry.offset >= self.count_from else Totals()
        cluster.activity.note(entry, commands, cluster.model, totals)
        return commands


def _settings_after(settings: Json, entry: Entry) -> Json:
    """What an operator sets while a cluster has no model must still hold after its reset."""
    settings = dict(settings)
    for fact in entry.events:
        match fact["type"]:
            case "policy.changed":
                settings["policy"] = fact["data"]
            case "mode.changed":
                settings["mode"] = fact["data"]["mode"]
            case "acting.paused" | "acting.resumed":
                settings["paused"] = fact["type"] == "acting.paused"
    return settings
