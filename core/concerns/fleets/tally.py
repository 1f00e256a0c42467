"""Counts a fleet's rooms."""

from collections.abc import Callable
from functools import cached_property

from deadreckon.core.concerns.fleets.rooms import Bucket, Rooms
from deadreckon.schemas.fleet_objects import revision_of
from deadreckon.schemas.fleet_rows import FleetRow

LIVING = ("starting", "unknown", "ready", "busy")
SERVING = ("ready", "busy")


class Tally:
    """A fleet's rooms, by state and by whether they are old. Reads the index, so it follows every change."""

    def __init__(self, rooms: Rooms, key: str, fleet: FleetRow) -> None:
        self._rooms = rooms
        self._key = key
        self._fleet = fleet

    @cached_property
    def revision(self) -> str:
        return revision_of(self._fleet.declared)

    def is_outdated(self, bucket: Bucket) -> bool:
        is_superseded = bucket.is_fallback and bucket.revision != self.revision
        return is_superseded or bucket.version != self._fleet.declared["version"]

    def is_old(self, bucket: Bucket) -> bool:
        """It is to be replaced, for its version or for its node."""
        return self.is_outdated(bucket) or bucket.must_move

    def is_as_declared(self, bucket: Bucket) -> bool:
        """Made from the declaration in force. Of a room that we did not create, only the version is known."""
        if bucket.revision:
            return bucket.revision == self.revision
        return bool(bucket.version == self._fleet.declared["version"] != self._fleet.last_served.get("version"))

    def where(self, test: Callable[[Bucket], bool]) -> list[set[str]]:
        return [keys for bucket, keys in self._rooms.buckets.get(self._key, {}).items() if test(bucket)]

    def count_where(self, test: Callable[[Bucket], bool]) -> int:
        return sum(map(len, self.where(test)))

    def keys_where(self, test: Callable[[Bucket], bool]) -> list[str]:
        return sorted(key for keys in self.where(test) for key in keys)

    def _test(self, states: tuple[str, ...], old: bool | None) -> Callable[[Bucket], bool]:
        return lambda bucket: bucket.state in states and old in (None, self.is_old(bucket))

    def count(self, *states: str, old: bool | None = None) -> int:
        return self.count_where(self._test(states, old))

    def keys(self, *states: str, old: bool | None = None) -> list[str]:
        return self.keys_where(self._test(states, old))

    def _is_trusted(self, bucket: Bucket) -> bool:
        fleet = self._fleet
        if fleet.is_crash_looping and self.is_as_declared(bucket):
            return bucket.maturity == "proven" and not fleet.fallback
        return bucket.maturity != "new" or self.is_old(bucket)

    def available(self) -> int:
        """The serving rooms for which an old one may be deleted."""
        return self.count_where(lambda bucket: bucket.state in SERVING and self._is_trusted(bucket))

    def serving_as_declared(self, *maturities: str) -> int:
        return self.count_where(lambda b: b.state in SERVING and b.maturity in maturities and self.is_as_declared(b))

    def unconfirmed_deletions(self) -> int:
        return self.count_where(lambda bucket: bucket.was_serving)

    def within_surge(self) -> int:
        """The rooms that `maxSurge` limits. Those lost with their node are replaced all at once."""
        return self.count_where(lambda bucket: bucket.state in LIVING and bucket.displaced != "unreachable")
