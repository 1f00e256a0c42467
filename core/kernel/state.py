"""The one model that every concern reads within a step, and the few ways in which they all change it."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, ParamSpec

from pydantic.alias_generators import to_camel

from deadreckon.core.inventory.charges import ChargeOwner, Thing
from deadreckon.core.inventory.ledger import Ledger
from deadreckon.core.inventory.lists import NEEDED, Lists
from deadreckon.core.inventory.pods import Pods
from deadreckon.core.inventory.profile import Profile, Profiles
from deadreckon.core.kernel.liveness import Liveness
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.kernel.rows import Recent, Store
from deadreckon.core.kernel.timers import NOTICE, PLACEMENT, REVISION, Timer, Timers
from deadreckon.core.placement.placer import Placer
from deadreckon.core.placement.plugins.building import PluginFinder
from deadreckon.core.placement.profiles import rule_set_for
from deadreckon.core.placement.rules.registry import RULES
from deadreckon.core.scheduling.queue import Queue
from deadreckon.schemas.base import SECOND, Json, format_time
from deadreckon.schemas.commands import Command, ObjectWarning
from deadreckon.schemas.declarations import CommandData
from deadreckon.schemas.kinds.registry import KINDS
from deadreckon.schemas.policy import policy_under
from deadreckon.schemas.stored.rows import CLUSTER, NOTICES, OBJECTS, TOMBSTONES, ClusterRow, NoticeRow
from deadreckon.schemas.stored.versions import LOGIC, Logic, logic_numbered

P = ParamSpec("P")

MOST_TOMBSTONES = 50_000
_SILENCES_NAMED = 5

_PAUSED = Reason("Paused", "paused")
_BARRIER = Reason("AwaitingBarrier", "history was lost, and the actuator has not yet answered the earlier commands")
_UNLISTED = Reason("AwaitingLists", "waiting for a complete list of {kinds}")
STALE = Reason("Stale", "the model is stale, because {silence}")


def span(seconds: float) -> int:
    return round(seconds * SECOND)


def doubled(seconds: float, times: int, most_seconds: float) -> int:
    return min(span(seconds) << min(times, 40), span(most_seconds))


@cache
def _wire_names(declared: Any) -> tuple[str, dict[str, str]]:
    return declared.TYPE, {name: to_camel(name) for name in declared.model_fields if "_" in name}


class State:
    def __init__(self, name: str, store: Store, plugins: PluginFinder) -> None:
        self.name = name
        self._plugins = plugins
        self.store = store
        self._cluster_rows = store.table(CLUSTER)
        self.cluster = self._cluster_rows.get("") or self._cluster_rows.put("", ClusterRow())
        self.logic = logic_numbered(self.cluster.logic or LOGIC)
        store.write_in(self.logic.format)
        self.policy = policy_under(self.logic, self.cluster.policy)
        self.timers = Timers(store)
        self.lists = Lists(self.cluster, self._is_first_time)
        self.tombstones = Recent(store, TOMBSTONES, MOST_TOMBSTONES)
        self.objects = {kind: store.table(section) for kind, section in OBJECTS.items()}
        self.ledger = Ledger(self.objects)
        self.ledger.earmarks.clock = lambda: self.cluster.time
        self.nodes = self.ledger.grid.facts
        self.liveness = Liveness(store, self.cluster, self.nodes, lambda: self.policy.heartbeats)
        placement = self.policy.placement
        self.placer = Placer(self.ledger, self.objects, rule_set_for(RULES, self.logic, placement, plugins))
        self.pods = Pods(store, Profiles(self.placer.rules.marks))
        self.queue = Queue(store, self.pods, self.ledger, self.placer, placement.scheduler_names[1:])
        self._notices = store.table(NOTICES)
        self.commands: list[Command] = []
        self.is_first_step = False

    def adopt_logic(self, logic: Logic) -> None:
        """The caller sees to the policy, whose defaults may differ."""
        before, self.logic, self.cluster.logic = self.placer.rules, logic, logic.number
        self.choose_rules()
        if self.placer.rules.in_force != before.in_force:
            self.queue.wake_all()
        self.store.write_in(logic.format, is_change=True)

    def choose_rules(self) -> None:
        """For the logic and the policy as they are now. Raises PluginUnavailable."""
        self.placer.rules = rule_set_for(RULES, self.logic, self.policy.placement, self._plugins)
        self.ledger.grid.memo = {}

    @property
    def now(self) -> int:
        """The model's clock."""
        return self.cluster.time - self.cluster.stood_still

    @property
    def repeat_at(self) -> int:
        return self.now + round(self.policy.commands.repeat_seconds * SECOND)

    @property
    def expiry(self) -> str:
        """For a disruptive command that is sent now."""
        return format_time(self.cluster.time + span(self.policy.commands.expiry_seconds))

    @property
    def is_relisting(self) -> bool:
        return any(self.timers.due_at(PLACEMENT, kind) is not None for kind in NEEDED)

    def begin_step(self, offset: int) -> None:
        self.is_first_step = self.cluster.offset < 0
        self.cluster.offset = offset
        self._cluster_rows.touch("")
        self.commands = []

    def missing_lists(self) -> list[str]:
        return self.lists.missing(required=self.cluster.live and self.policy.placement.require_lists)

    def not_acting_reason(self) -> Reason | None:
        if self.cluster.paused:
            return _PAUSED
        if self.cluster.awaiting == "barrier":
            return _BARRIER
        if missing := self.missing_lists():
            return _UNLISTED.about(kinds=", ".join(missing))
        return STALE.about(silence=str(silence)) if (silence := self.liveness.staleness()) else None

    def silence_notes(self) -> list[str]:
        """Sentences on the silent roles that the reason for not acting leaves out."""
        reason, silences = self.not_acting_reason(), self.liveness.silences()
        if reason and reason.code == STALE.code:
            del silences[0]
        notes = [f"{each.consequence}: {each}." for each in silences[:_SILENCES_NAMED]]
        more = len(silences) - len(notes)
        return [*notes, f"Silent launchers not named here: {more:,}."] if more else notes

    def emit(self, declared: Callable[P, CommandData], /, *_: P.args, **fields: P.kwargs) -> Command:
        """`emit(PodBind, node=...)`. mypy and the stories check the fields; building the model would slow each bind."""
        kind, aliases = _wire_names(declared)
        if not aliases.keys().isdisjoint(fields) or None in fields.values():
            return self._publish(kind, {aliases.get(name, name): v for name, v in fields.items() if v is not None})
        return self._publish(kind, fields)

    def emit_stored(self, kind: str, data: Json, reason: str) -> None:
        """A command from a row, where the order of keys is lost."""
        self._publish(kind, dict(sorted(data.items()), reason=reason))

    def _publish(self, kind: str, data: Json) -> Command:
        cluster = self.cluster
        command = Command(kind, data, self.name, cluster.offset, len(self.commands), cluster.time, cluster.shadow)
        self.commands.append(command)
        return command

    def schedule_now(self, timer: Timer, key: str = "") -> None:
        """Have the timer's handler look at `key` as soon as we may act."""
        self.timers.no_later_than(timer, key, self.now)

    def send_later(self, subject: str, command: CommandData) -> None:
        """For a notice that an event calls for. Until we may act, only the newest of a type per subject is kept."""
        data, key = (
            command.model_dump(by_alias=True, exclude_unset=True, exclude={"reason"}),
            f"{command.TYPE}/{subject}",
        )
        self._notices.put(key, NoticeRow(command.TYPE, data, command.reason))
        self.schedule_now(NOTICE, key)

    def send_notice(self, key: str) -> None:
        notice = self._notices.drop(key)
        if notice and not self.cluster.shadow:
            self.emit_stored(notice.type, notice.data, notice.reason)

    def warn(self, kind: str, subject: Mapping[str, Any], code: str, message: str) -> None:
        """`subject` has the object's `name`, and its `uid` and `namespace` if it has them."""
        namespace, name, uid = subject.get("namespace", ""), subject["name"], subject.get("uid") or ""
        warning = ObjectWarning(
            kind=kind, namespace=namespace, name=name, uid=uid, code=code, message=message, reason=code
        )
        if "api" in subject:
            own_kind = next(api.kind for api in KINDS[kind].apis if api.name == subject["api"])
            warning = warning.model_copy(update={"kind": own_kind, "api_version": subject["apiVersion"]})
        self.send_later(f"{kind}/{namespace}/{name}/{code}", warning)

    def add_tombstone(self, key: str, version: int) -> None:
        """Remember a deletion. `version` is negated for other kinds than pods, whose watches run apart."""
        if forgotten := self.tombstones.add(key, version):
            self.cluster.forgotten_version = max(self.cluster.forgotten_version, *forgotten)

    def _is_first_time(self, key: str) -> bool:
        if is_new := key not in self.tombstones:
            self.add_tombstone(key, 0)
        return is_new

    def revise(self) -> None:
        """Something changed that could alter a consolidation verdict."""
        cluster = self.cluster
        cluster.revision += 1
        cluster.revised_at = cluster.time - cluster.stood_still

    def revise_if_quiet(self, _: str = "") -> None:
        quiet = span(self.policy.revision.max_quiet_seconds)
        if self.now >= self.cluster.revised_at + quiet:
            self.revise()
        self.timers.set(REVISION, "", self.cluster.revised_at + quiet)

    def charge(self, owner: ChargeOwner, profile: Profile, node: str, holds: tuple[Thing, ...] = ()) -> None:
        """Charge the owner to `node` and nowhere else, or with no node lift its charge; and wake whom that may help."""
        ledger, queue = self.ledger, self.queue
        before = ledger.loads.get(owner)
        if before == ((profile, node, holds) if node else None):
            return
        if before:
            # Only its scheduler or its image differs.
            if before[0].key == profile.key and before[1:] == (node, holds):
                return
            ledger.release(owner)
            # Only its things differ, so no space is freed.
            if before[0].key == profile.key and before[1] == node:
                ledger.charge(owner, profile, node, holds)
                queue.wake_wanting(thing for thing in before[2] if thing not in holds)
                self.revise()
                return
            queue.space_freed(before[1])
            queue.wake_neighbours(before[0])
            if before[0].holds or before[2]:
                queue.wake_wanting(before[0].holds + before[2])
        if node:
            ledger.charge(owner, profile, node, holds)
            queue.wake_neighbours(profile)
        self.revise()

    def set_offered_last(self, node: str, reason: Reason, is_last: bool) -> None:
        """It changes which node wins and never whether a pod fits, so it wakes nobody."""
        self.ledger.set_offered_last(node, reason, is_last)
        self.revise()

    def set_closed(self, node: str, reason: Reason, closed: bool) -> None:
        if closed != (reason in self.ledger.closed.get(node, ())):
            self.ledger.set_closed(node, reason, closed)
            self.queue.node_changed(node)
            self.revise()
