"""What failed launches cost a host. Any puts it last for a while; only those that are its own fault exclude it."""

from collections.abc import Iterator

from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.kernel.rows import Table
from deadreckon.core.kernel.state import State, doubled, span
from deadreckon.core.kernel.timers import Timer
from deadreckon.schemas.base import SECOND, quoted
from deadreckon.schemas.concerns.launches import Holder, HostRow
from deadreckon.schemas.kinds.node import tagged

EXCLUSION = Timer("exclusion", 60)
SUSPICION = Timer("suspicion", 65)

EXCLUDED = Reason(
    "LaunchesFailing", "node(s) were left out after failing VM launches", "left out after failing VM launches"
)
SUSPECT = Reason("LaunchFailed", "a VM launch has just failed there")

# A VM that dies sooner than this after starting failed to launch; later, its job failed.
_LAUNCH_WINDOW = 60 * SECOND
_IMAGES_KEPT = 32


class Blame:
    def __init__(self, state: State, hosts: Table[HostRow]) -> None:
        self._state = state
        self._hosts = hosts
        for name, host in hosts.items():
            state.ledger.set_closed(name, EXCLUDED, host.excluded)
            if state.timers.due_at(SUSPICION, name) is not None:
                state.ledger.set_offered_last(name, SUSPECT, True)

    def started(self, name: str, holder: Holder) -> None:
        host = self._hosts[name]
        holder.failures_before, host.failures_in_a_row = host.failures_in_a_row, 0
        if not self._state.logic.blames_hosts_fairly:
            return
        self.end_suspicion(name)
        # One that has failed here may be about to die again, so it must first end well.
        if tagged(holder.image) not in host.failed_images:
            self._vouch_for(tagged(holder.image), host)

    def ended_well(self, name: str, holder: Holder) -> None:
        if self._state.logic.blames_hosts_fairly and holder.started_at is not None and not holder.counted_failed:
            self._vouch_for(tagged(holder.image), self._hosts[name])

    def _vouch_for(self, image: str, host: HostRow) -> None:
        is_news = image not in host.started_images
        host.started_images = [*(each for each in host.started_images if each != image), image][-_IMAGES_KEPT:]
        for name in sorted(self._hosts) if is_news else ():
            other = self._hosts[name]
            is_suspect = self._state.timers.due_at(SUSPICION, name) is not None
            if is_suspect and not other.excluded and image in _streak(other):
                self._exclude_if_to_blame(name, other)

    def failed(self, name: str, holder: Holder) -> None:
        state, host = self._state, self._hosts[name]
        if holder.counted_failed:
            return
        holder.counted_failed = True
        host.failed += 1
        if self._has_lasted(holder):
            if state.logic.blames_hosts_fairly:
                self._vouch_for(tagged(holder.image), host)
            return
        host.failures_in_a_row = max(host.failures_in_a_row, holder.failures_before) + 1
        if not state.logic.blames_hosts_fairly:
            if host.failures_in_a_row >= state.policy.launches.failure_threshold:
                self._exclude(name, host.failures_in_a_row, f"{host.failures_in_a_row} VM launches in a row failed")
            return
        image = tagged(holder.image)
        host.failed_images = [*host.failed_images, image][-_IMAGES_KEPT:]
        host.started_images = [each for each in host.started_images if each != image]
        state.set_offered_last(name, SUSPECT, True)
        state.timers.set(SUSPICION, name, state.now + span(state.policy.launches.offered_last_seconds))
        self._exclude_if_to_blame(name, host, unstarted=image if holder.started_at is None else None)

    def _has_lasted(self, holder: Holder) -> bool:
        return holder.started_at is not None and self._state.now - holder.started_at > _LAUNCH_WINDOW

    def _working_images(self, host: HostRow, unstarted: str | None) -> Iterator[str]:
        """A VM that still runs counts too, or one old failure would hide a good image for as long as builds take."""
        yield from host.started_images
        for holder in host.holders.values():
            image = tagged(holder.image)
            if self._has_lasted(holder) or (holder.state == "running" and image == unstarted):
                yield image

    def _exclude_if_to_blame(self, name: str, host: HostRow, unstarted: str | None = None) -> None:
        """`unstarted` is an image that has just failed here without even starting."""
        streak = _streak(host)
        works = {
            image: other
            for other, row in self._others(name)
            for image in self._working_images(row, unstarted)
            if image in streak
        }
        # What fails on another host too, and starts on none, is the image's fault.
        broken = {image for _, row in self._others(name) for image in row.failed_images} - works.keys()
        own = [image for image in streak if image not in broken]
        count = len(own) + host.failures_in_a_row - len(streak)
        if not own or count < self._state.policy.launches.failure_threshold:
            return
        if proven := [image for image in own if image in works]:
            evidence = f"though {quoted(proven[-1])} starts on {works[proven[-1]]}"
        elif len(set(own)) > 1:
            evidence = f"of {len(set(own))} different images"
        else:
            return
        self._exclude(name, count, f"{count} VM launches in a row failed, {evidence}")

    def _others(self, name: str) -> Iterator[tuple[str, HostRow]]:
        return ((other, self._hosts[other]) for other in sorted(self._hosts) if other != name)

    def _exclude(self, name: str, failures: int, cause: str) -> None:
        state, policy = self._state, self._state.policy.launches
        pause = doubled(policy.exclusion_seconds, failures - policy.failure_threshold, policy.max_exclusion_seconds)
        self._hosts[name].excluded = True
        self._hosts.touch(name)
        state.set_closed(name, EXCLUDED, True)
        state.timers.set(EXCLUSION, name, state.now + pause)
        message = f"{cause}; no pod is placed here for {pause / span(1):g} s"
        state.warn("Node", state.nodes.get(name) or {"name": name}, "LaunchesFailing", message)

    def end_exclusion(self, name: str) -> None:
        self._hosts[name].excluded = False
        self._hosts.touch(name)
        self._state.timers.cancel(EXCLUSION, name)
        self._state.set_closed(name, EXCLUDED, False)

    def end_suspicion(self, name: str) -> None:
        self._state.timers.cancel(SUSPICION, name)
        if SUSPECT in self._state.ledger.offered_last.get(name, ()):
            self._state.set_offered_last(name, SUSPECT, False)

    def forget(self, name: str) -> None:
        host = self._hosts[name]
        host.failures_in_a_row, host.failed_images = 0, []
        for holder in host.holders.values():
            holder.failures_before = 0
        self.end_exclusion(name)
        self.end_suspicion(name)


def _streak(host: HostRow) -> list[str]:
    return host.failed_images[-host.failures_in_a_row :] if host.failures_in_a_row else []
