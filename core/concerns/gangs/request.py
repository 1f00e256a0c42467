"""One try at placing a gang's waiting members: who they are, and what is kept for them."""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property

from deadreckon.core.concerns.gangs.roster import Gang, in_order, task_of
from deadreckon.core.concerns.gangs.terms import GangTerms, Quorum
from deadreckon.core.inventory.charges import ChargeOwner
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.kernel.state import State
from deadreckon.schemas.concerns.gangs import GangRow


class GangRequest:
    def __init__(self, state: State, gang: Gang, row: GangRow, terms: GangTerms, quorum: Quorum) -> None:
        self.state, self.gang, self.row, self.terms, self.quorum = state, gang, row, terms, quorum
        # One member of each shape with their number, the hardest to place first.
        samples = ((pods[min(pods)], len(pods)) for pods in gang.shapes.values())
        self.shapes = sorted(samples, key=lambda each: (each[0].profile.size_order, each[0].uid))
        self.priority = max(pod.profile.priority for pod, _ in self.shapes)
        # UID: its own charge, or the one that a purchase keeps for it
        self.kept: dict[str, ChargeOwner] = dict(gang.seated)
        self.kept_on: dict[str, str] = {uid: pod.charged_node for uid, pod in gang.seated.items()}
        # Whether the resources were there for its members to be tried.
        self.was_laid_out = False
        # In placements.
        self.work = 2 + 2 * len(self.shapes) + len(self.kept) // 2

    @cached_property
    def by_shape(self) -> list[list[PodInfo]]:
        """In the order of `shapes`."""
        self.work += len(self.gang.waiting) // 16
        by_sample = {min(pods): pods for pods in self.gang.shapes.values()}
        return [in_order(by_sample[sample.uid].values()) for sample, _ in self.shapes]

    @cached_property
    def shape_of(self) -> dict[str, int]:
        return {pod.uid: number for number, pods in enumerate(self.by_shape) for pod in pods}

    @cached_property
    def essential(self) -> list[PodInfo]:
        """Just enough for the quorum. Rare shapes go first, since a head or a launcher is one of a kind."""
        tasks, chosen, others = Counter(self.quorum.tasks), list[PodInfo](), list[PodInfo]()
        for pod in (pod for pods in sorted(self.by_shape, key=len) for pod in pods):
            task = task_of(pod.profile)
            (chosen if tasks[task] > 0 else others).append(pod)
            tasks[task] -= 1
        wanted = self.terms.size - len(self.gang.placed) if self.quorum.is_alone else self.quorum.members
        return self.largest_first([*chosen, *others[: max(wanted - len(chosen), 0)]])

    @property
    def everyone(self) -> list[PodInfo]:
        return [pod for pods in self.by_shape for pod in pods]

    def largest_first(self, pods: Iterable[PodInfo]) -> list[PodInfo]:
        return sorted(pods, key=lambda pod: self.shape_of[pod.uid])

    def unclaimed(self, seated: Iterable[PodInfo]) -> dict[str, int]:
        """What `minResources` has beyond the placed members and these."""
        if not self.terms.resources:
            return {}
        taken = Counter(self.gang.placed_needs)
        for pod in seated:
            taken.update(dict(pod.profile.needs))
        return {name: left for name, amount in self.terms.resources.items() if (left := amount - taken[name]) > 0}
