"""Which roles have gone silent. A model whose watcher has is stale, and does not act.

Silence is measured on the journal's clock and needs no timer: it follows from the rows and the time of the last entry.
So it is noticed during a pause too, and an outage of Kafka or of the workers does not make an old view look fresh.
"""

from collections.abc import Callable, Container, Iterator
from typing import NamedTuple

from deadreckon.core.kernel.rows import Store
from deadreckon.schemas.base import SECOND, Json, format_time, parse_time
from deadreckon.schemas.heartbeats import HEARTBEAT_ROWS, HeartbeatPolicy, HeartbeatRow
from deadreckon.schemas.stored.rows import ClusterRow
from deadreckon.schemas.stored.versions import logic_numbered

WATCHER, ACTUATOR, LAUNCHER = "watcher", "actuator", "launcher"

# While a watcher is rolled back, the newer one goes on beating beside the older one for this long at most.
_HANDOVER = 300 * SECOND
_BURST = 5 * SECOND
_LATE_ENTRY = 5 * SECOND
# A watcher goes on beating for this long before it finds that a watch hangs.
_HUNG_WATCH = 15 * SECOND


class Silence(NamedTuple):
    role: str
    # Of a launcher.
    node: str
    # When it was last known to be at work. None if it never was.
    since: int | None
    problem: str

    @property
    def who(self) -> str:
        return f"the launcher of {self.node}" if self.node else f"the {self.role}"

    @property
    def consequence(self) -> str:
        if self.node:
            return f"No VM starts on {self.node}"
        return "The model is stale" if self.role == WATCHER else "Commands are not being applied"

    def __str__(self) -> str:
        if self.since is None:
            return f"{self.who} has sent no heartbeat, and the policy requires one"
        since = _whole_seconds(self.since)
        if self.problem:
            return f"{self.who} has not worked since {since}: {self.problem}"
        return f"{self.who} has been silent since {since}"

    def to_json(self) -> Json:
        since = None if self.since is None else format_time(self.since)
        return {"role": self.role, "node": self.node, "since": since, "problem": self.problem, "message": str(self)}


class Liveness:
    def __init__(
        self, store: Store, cluster: ClusterRow, nodes: Container[str], policy: Callable[[], HeartbeatPolicy]
    ) -> None:
        self._rows = store.table(HEARTBEAT_ROWS)
        self._cluster, self._nodes, self._policy = cluster, nodes, policy
        # Whether the entry being applied is `behind`.
        self.is_catching_up = False

    def watcher_beat(self, data: Json) -> None:
        self._beat(WATCHER, data)

    def actuator_beat(self, data: Json) -> None:
        self._beat(ACTUATOR, data)

    def launcher_beat(self, data: Json) -> None:
        if data["node"] in self._nodes:
            self._beat(_key(LAUNCHER, data["node"]), data)

    def heartbeats_ended(self, data: Json) -> None:
        self._rows.drop(_key(data["role"], data.get("node", "")))

    def node_deleted(self, name: str) -> None:
        self._rows.drop(_key(LAUNCHER, name))

    def pods_listed(self, marker: Json) -> None:
        """Whoever listed last is taken to be the watcher, and its marker says whether it sends heartbeats."""
        row, now = self._rows.get(WATCHER), self._cluster.time
        if row is None:
            return
        if not marker.get("heartbeats"):
            row.excused_until = now + _HANDOVER
        elif row.excused_until:
            row.excused_until, row.healthy = 0, now
        self._rows.touch(WATCHER)

    def _beat(self, key: str, data: Json) -> None:
        now, row = self._cluster.time, self._rows.get(key)
        # The first, or one of a burst after a gap, may have waited in Kafka and have outlived its sender. Only then
        # does the sender's clock count, so one that is wrong cannot keep the model stale.
        is_in_step = row is not None and _BURST <= now - row.arrived < self._patience and not self.is_catching_up
        healthy = now if is_in_step or "sent" not in data else min(now, parse_time(data["sent"]))
        row = self._rows.put(key, row or HeartbeatRow(healthy, now))
        row.problem = data.get("problem", "")
        if now - row.arrived >= _BURST:
            row.arrived = now
        if not row.problem:
            row.healthy = max(row.healthy, healthy)
            if healthy >= row.excused_until:
                row.excused_until = 0

    @property
    def _patience(self) -> int:
        return round(self._policy().silence_seconds * SECOND)

    @property
    def _requires_watcher(self) -> bool:
        cluster = self._cluster
        return self._policy().require_watcher and cluster.live and logic_numbered(cluster.logic).heeds_heartbeats

    def _expected(self) -> Iterator[tuple[str, HeartbeatRow]]:
        """In shadow mode no command is applied, so only the watcher is needed."""
        for key, row in self._rows.items():
            if self.stale_from() is not None if key == WATCHER else not self._cluster.shadow:
                yield key, row

    def stale_from(self) -> int | None:
        """The journal's time from which the model is stale, unless a heartbeat comes. None if none is expected."""
        row = self._rows.get(WATCHER)
        if row is None:
            return 0 if self._requires_watcher else None
        return row.healthy + self._patience if not row.excused_until or self._requires_watcher else None

    def longest_blindness(self) -> int:
        """For how long the model can go on acting while it sees nothing. Zero if no heartbeat would ever tell."""
        return 0 if self.stale_from() is None else _HUNG_WATCH + self._patience

    def staleness(self, time: int = 0) -> Silence | None:
        """As of the last entry, or of a later `time` if no entry comes until then."""
        stale_from, time = self.stale_from(), max(time, self._cluster.time)
        return None if stale_from is None or time < stale_from else self._silence(WATCHER, time)

    def silences(self, time: int = 0) -> list[Silence]:
        """The watcher's first."""
        time, patience = max(time, self._cluster.time), self._patience
        others = sorted(key for key, row in self._expected() if key != WATCHER and time >= row.healthy + patience)
        return [*filter(None, [self.staleness(time)]), *(self._silence(key, time) for key in others)]

    def _silence(self, key: str, time: int) -> Silence:
        role, _, node = key.partition("/")
        if (row := self._rows.get(key)) is None:
            return Silence(role, node, None, "")
        # What it last complained of may be long over.
        return Silence(role, node, row.healthy, row.problem if time < row.arrived + self._patience else "")

    def last_healthy(self) -> dict[str, int]:
        """For each role that is expected to beat; of the launchers, the earliest."""
        oldest_last = sorted(self._expected(), key=lambda item: -item[1].healthy)
        return {key.partition("/")[0]: row.healthy for key, row in oldest_last}

    def overdue(self, time: int) -> str:
        """For a reader of the live journal, whose clock says `time`: a sentence if the journal has stopped."""
        if (due := self.next_silence()) is None or time < due + _LATE_ENTRY:
            return ""
        return (
            f"The journal has had no entry since {_whole_seconds(self._cluster.time)}, though one was due: "
            "no worker is deciding. This is the model as it was then."
        )

    def next_silence(self) -> int | None:
        """When another role falls silent. An entry is needed then, for the model to show it."""
        if not self._rows:
            return None
        now, patience = self._cluster.time, self._patience
        return min((due for _, row in self._expected() if (due := row.healthy + patience) > now), default=None)


def _whole_seconds(time: int) -> str:
    return format_time(time // SECOND * SECOND)


def _key(role: str, node: str) -> str:
    return f"{role}/{node}" if node else role
