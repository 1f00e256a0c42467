"""Check runners: each check of a version ends in success, in failure, in success at a second try, or in silence."""

from deadreckon.schemas import names
from deadreckon.schemas.base import Json
from deadreckon.simulation.cluster import manifests, reading
from deadreckon.simulation.cluster.store import Change
from deadreckon.simulation.cluster.world import World

WORKLOAD, VERSION = "app.kubernetes.io/name", "app.kubernetes.io/version"

PASSES = ("succeeded",)
SLOWLY_PASSES = ("pending", "succeeded")
OUTCOMES = (PASSES, PASSES, PASSES, SLOWLY_PASSES, ("failed", "succeeded"), ("pending", "failed"), ())


class CheckRunners:
    def __init__(self, world: World) -> None:
        self._world = world
        # workload, version, check
        self._succeeded: set[tuple[str, str, str]] = set()
        self.unfinished = 0
        world.store.observe("Pod", self._count_release)

    def run(self, workload: str, version: str, check: str, statuses: tuple[str, ...]) -> None:
        delay = 0.0
        for sequence, status in enumerate(statuses, start=1):
            delay += self._world.random.uniform(0.5, 5) * self._world.lag
            self.unfinished += 1
            self._world.later(delay, self._report, workload, version, check, status, sequence)

    def outstanding(self, pod: Json) -> list[str]:
        """The pod's checks that have not really succeeded."""
        labels = reading.labels(pod)
        listed = filter(None, reading.annotations(pod).get(names.CHECKS, "").split(","))
        return [check for check in listed if (labels[WORKLOAD], labels[VERSION], check) not in self._succeeded]

    def report_again(self) -> None:
        for workload, version, check in sorted(self._succeeded):
            self.run(workload, version, check, ("succeeded",))

    def _count_release(self, change: Change) -> None:
        if change.request == "bind" and names.CHECKS in reading.annotations(change.new):
            self._world.tally["released pods"] += 1

    def _report(self, workload: str, version: str, check: str, status: str, sequence: int) -> None:
        self.unfinished -= 1
        if status == "succeeded":
            self._succeeded.add((workload, version, check))
        self._world.report(
            "check.reported",
            namespace=manifests.NAMESPACE,
            workload=workload,
            version=version,
            check=check,
            status=status,
            sequence=sequence,
        )
