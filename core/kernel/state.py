"""The one model that every concern reads within a step, and the few ways in which they all change it."""

from deadreckon.core.inventory.ledger import Ledger
from deadreckon.core.inventory.lists import NEEDED, Lists
from deadreckon.core.inventory.pods import Pod, Pods
from deadreckon.core.inventory.profile import Profile
from deadreckon.core.kernel.rows import Recent, Store
from deadreckon.core.kernel.timers import Timer, Timers
from deadreckon.core.placement.placer import Placer
from deadreckon.core.placement.volumes import Volumes
from deadreckon.core.scheduling.queue import Queue
from deadreckon.schemas.base import SECOND, Json, format_time
from deadreckon.schemas.commands import Command
from deadreckon.schemas.kinds.registry import KINDS
from deadreckon.schemas.policy import policy_under
from deadreckon.schemas.stored.rows import ClusterRow, NoticeRow, ObjectRow
from deadreckon.schemas.stored.versions import LOGIC, logic_numbered

TOMBSTONES = 50_000


def span(seconds: float) -> int:
    return round(seconds * SECOND)


def doubled(seconds: float, times: int, most_seconds: float) -> int:
    return min(span(seconds) << min(times, 40), span(most_seconds))


class State:
    def __init__(self, name: str, store: Store) -> None:
        self.name = name
        self.store = store
        self._cluster_rows = store.table("cluster", ClusterRow)
        self.cluster = self._cluster_rows.get("") or self._cluster_rows.put("", ClusterRow())
        self.logic = logic_numbered(self.cluster.logic or LOGIC)
        store.write_in(self.logic.format)
        self.policy = policy_under(self.logic, self.cluster.policy)
        self.timers = Timers(store)
        self.lists = Lists(self.cluster, self._is_first_time)
        self.tombstones = Recent(store, "tombstones", TOMBSTONES)
        self.objects = {kind: store.table(kind, ObjectRow) for kind in KINDS if kind != "Pod"}
        self.pods = Pods(store)
        self.ledger = Ledger()
        self.nodes = self.ledger.grid.facts
        volumes = Volumes(self.objects["PersistentVolumeClaim"], self.objects["PersistentVolume"])
        self.placer = Placer(self.ledger, volumes)
        self.queue = Queue(store, self.pods, self.ledger, self.placer)
        self._notices = store.table("notice", NoticeRow)
        self.commands: list[Command] = []

    @property
    def now(self) -> int:
        """The model's clock."""
        return self.cluster.time - self.cluster.stood_still

    @property
    def repeat_at(self) -> int:
        return self.now + span(self.policy.commands.repeat_seconds)

    @property
    def is_relisting(self) -> bool:
        return any(self.timers.due_at(Timer.PLACEMENT, kind) is not None for kind in NEEDED)

    def begin_step(self, offset: int) -> None:
        self.cluster.offset = offset
        self._cluster_rows.touch("")
        self.commands = []

    def emit(self, kind: str, data: Json, reason: str) -> Command:
        cluster = self.cluster
        data["reason"] = reason
        command = Command(kind, data, self.name, cluster.offset, len(self.commands), cluster.time, cluster.shadow)
        self.commands.append(command)
        return command

    def emit_expiring(self, kind: str, data: Json, reason: str) -> None:
        data["expires"] = format_time(self.cluster.time + span(self.policy.commands.expiry_seconds))
        self.emit(kind, data, reason)

    def schedule_now(self, timer: Timer, key: str = "") -> None:
        """Have the timer's handler look at `key` as soon as we may act."""
        self.timers.no_later_than(timer, key, self.now)

    def send_later(self, kind: str, subject: str, data: Json, reason: str) -> None:
        """For a notice that an event calls for. Until we may act, only the newest per subject is kept."""
        self._notices.put(f"{kind}/{subject}", NoticeRow(kind, data, reason))
        self.schedule_now(Timer.NOTICE, f"{kind}/{subject}")

    def send_notice(self, key: str) -> None:
        notice = self._notices.drop(key)
        if notice and not self.cluster.shadow:
            self.emit(notice.type, dict(sorted(notice.data.items())), notice.reason)

    def warn(self, kind: str, subject: Json, code: str, message: str) -> None:
        """`subject` has the object's `name`, and its `uid` and `namespace` if it has them."""
        namespace, name = subject.get("namespace", ""), subject["name"]
        data = {"kind": kind, "namespace": namespace, "name": name, "uid": subject.get("uid") or ""}
        self.send_later(
            "object.warn", f"{kind}/{namespace}/{name}/{code}", data | {"code": code, "message": message}, code
        )

    def add_tombstone(self, key: str, version: int) -> None:
        """Remember a deletion. `version` is negated for other kinds than pods, whose watches run apart."""
        forgotten = self.tombstones.add(key, version)
        self.cluster.forgotten_version = max(self.cluster.forgotten_version, *forgotten, 0)

    def _is_first_time(self, key: str) -> bool:
        if is_new := key not in self.tombstones:
            self.add_tombstone(key, 0)
        return is_new

    def revise(self) -> None:
        """Something changed that could alter a consolidation verdict."""
        self.cluster.revision += 1
        self.cluster.revised_at = self.now

    def revise_if_quiet(self, _: str = "") -> None:
        quiet = span(self.policy.revision.max_quiet_seconds)
        if self.now >= self.cluster.revised_at + quiet:
            self.revise()
        self.timers.set(Timer.REVISION, "", self.cluster.revised_at + quiet)

    def charge(self, key: str, profile: Profile, node: str) -> None:
        """Charge `key` to `node` and nowhere else, or with no node lift its charge; and wake whom that may help."""
        ledger, queue = self.ledger, self.queue
        before = ledger.loads.get(key)
        if before == ((profile, node) if node else None):
            return
        if before:
            ledger.release(key)
            queue.space_freed(before[1])
            queue.wake_tagged(before[0].tags)
        if node:
            ledger.charge(key, profile, node)
            queue.wake_tagged(profile.tags)
        self.revise()

    def charge_pod(self, pod: Pod) -> None:
        self.charge(pod.uid, pod.profile, charged_node(pod))

    def set_closed(self, node: str, reason: str, closed: bool) -> None:
        if closed != (reason in self.ledger.closed.get(node, ())):
            self.ledger.set_closed(node, reason, closed)
            self.queue.node_changed(node)
            self.revise()


def charged_node(pod: Pod) -> str:
    return pod.scheduling.target if pod.scheduling else pod.home
