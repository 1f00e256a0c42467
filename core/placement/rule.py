"""What a rule is: one constraint or score, judged for all nodes at once, that can explain itself.

A rule keeps no state. `constraint` reads a pod's profile once, and what it returns is handed to the other methods.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, Generic, Literal, NamedTuple, TypeVar

from deadreckon.core.inventory.charges import Thing
from deadreckon.core.inventory.grid import Grid, Mask, Numbers
from deadreckon.core.inventory.ledger import Ledger
from deadreckon.core.inventory.profile import Profile
from deadreckon.core.inventory.selectors import PodTerm, Query
from deadreckon.core.inventory.stock import Objects as Objects
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.placement.remedy import Remedy
from deadreckon.schemas.commands import PendingCode
from deadreckon.schemas.stored.versions import Logic

C = TypeVar("C", bound=Hashable)

# A spread constraint's nodeAffinityPolicy and nodeTaintsPolicy.
SpreadPolicy = Literal["affinity", "taints"]

# What a fully met preference is worth, before its rule's weight. The weights are kube-scheduler's.
PREFERENCE = 100


class Obstacle(NamedTuple):
    # Its template is for a count of nodes, as in kube-scheduler's messages. Its brief form is for `why`.
    reason: Reason
    nodes: Mask
    # A pod with one of these tags could lift it by coming or going. Any change to a node may too.
    tags: tuple[str, ...] = ()
    # Who is in the way: the pods of a query that share a topology key with the node, or the holders of a resource.
    neighbours: tuple[str, Query] | None = None
    resource: str = ""
    # Which part of the constraint it comes from, for the rule's own use.
    part: Any = None
    # Narrows `tags`: only a pod of this query could lift it. By default that of `neighbours`.
    awaited: Query | None = None

    def exact_tags(self) -> tuple[str, ...]:
        """Its tags may be a label that thousands of unrelated pods share."""
        query = self.awaited or (self.neighbours[1] if self.neighbours else None)
        return (query.as_tag(),) if query and query.selectors and self.tags and self.tags == query.tags else self.tags


class Refusal(NamedTuple):
    """No node is tried. `code` is what the pod's PodScheduled condition says."""

    code: PendingCode
    reason: Reason
    # What could lift it, besides a change to a kind that the rule watches. See `tag_for`.
    tags: tuple[str, ...] = ()


class Scene(NamedTuple):
    """One pod against the ledger as it is."""

    ledger: Ledger
    profile: Profile
    # The terms of charged pods that select this one.
    terms_about: Sequence[PodTerm]
    # The nodes that the node rules rejected, by what those count as.
    rejected_as: Mapping[SpreadPolicy, Mask]


class Rule(Generic[C]):
    """Subclass `NodeRule` or `LoadRule`."""

    code: ClassVar[str]
    # For `why`: what a neighbour in the way holds.
    neighbour_holds: ClassVar[str] = ""

    def is_in_force(self, logic: Logic) -> bool:
        """A rule that could change what a stored history decides asks for a gate here."""
        return True

    def constraint(self, profile: Profile) -> C | None:
        """None if the rule does not apply to such pods, which then pay nothing for it."""
        raise NotImplementedError

    def tags(self, profile: Profile) -> Iterable[str]:
        """For a `Query` to find the pod by once it is charged. Start them with a space, which no label does."""
        return ()

    def carries(self, profile: Profile) -> Iterable[PodTerm]:
        """Its terms that act on later pods too."""
        return ()

    def baseline(self, constraint: C, scene: Scene, slot: int) -> Any:
        """For a preference that a pod states: how well it is met, with the pod charged to the node of this slot."""
        return None

    def no_worse(self, constraint: C, scene: Scene, baseline: Any) -> Mask:
        """Where a drain may move the pod. Of the pods that move with it, only the earlier ones are charged."""
        return scene.ledger.grid.present

    def describe(self, constraint: C, obstacle: Obstacle, scene: Scene, nodes: Sequence[str]) -> Iterable[str]:
        """For `why`: the particulars, on these nodes that the obstacle rules out."""
        return ()

    def relax_pod(self, constraint: C, obstacle: Obstacle, scene: Scene, remedy: Remedy) -> bool:
        """Change the pod so that this no longer keeps it off the remedy's node. False if that cannot be advised."""
        return False

    def relax_cluster(self, constraint: C, obstacle: Obstacle, scene: Scene, remedy: Remedy) -> bool:
        """The same, by changing the node or removing pods."""
        return False


class NodeRule(Rule[C]):
    """Depends on the nodes alone, so pods with equal constraints share its verdicts until a node changes."""

    # A change to an object of these kinds wakes the pods that it applies to. `resolve` reads them.
    watches: ClassVar[tuple[str, ...]] = ()
    # Topology spread leaves out the nodes that it rejects, where the pod's constraint honours this policy.
    counts_as: ClassVar[SpreadPolicy | None] = None

    @property
    def wake_tag(self) -> str:
        """Rows store it, so the code of a rule that watches never changes."""
        return f" {self.code}"

    def wake_tags(self, profile: Profile, objects: Objects) -> Iterable[str]:
        """Narrower than `watches`: the `tag_for` of each object that `resolve` reads for this pod."""
        return ()

    def bears_on(self, constraint: C, grid: Grid) -> bool:
        """For a score that most clusters give to no node: while false, pods that differ only in it share their work."""
        return True

    def resolve(self, constraint: C, profile: Profile, objects: Objects) -> C | Refusal:
        """Completes the constraint from other objects, before each placement."""
        return constraint

    def reject(self, constraint: C, grid: Grid) -> Obstacle | None:
        return None

    def score(self, constraint: C, grid: Grid, allowed: Mask) -> Numbers | None:
        """Per slot, from zero to a few times PREFERENCE."""
        return None

    def equip_new_node(self, constraint: C, remedy: Remedy) -> Iterable[str]:
        """The remedy's node is a copy of one that exists. Make it suit the pod, and say how it then differs."""
        return ()


class LoadRule(Rule[C]):
    """Depends on what is charged where, so it is asked at every placement."""

    # Also applies while a charged pod's term selects the pod. Its `constraint` is then empty, and never None.
    answers_terms: ClassVar[bool] = False
    # A pod on one node can change its verdict on another.
    spans_nodes: ClassVar[bool] = False
    # The ranking enforces it as it goes, so `reject` is called only to explain.
    is_ranked: ClassVar[bool] = False
    # A node is counted under every one of its obstacles, not only under the first.
    reports_all: ClassVar[bool] = False

    def refusal(self, constraint: C, ledger: Ledger) -> Refusal | None:
        """As a node rule's `resolve`, for a cause that only the ledger shows. The pod may be charged."""
        return None

    def reject(self, constraint: C, scene: Scene) -> Iterable[Obstacle]:
        return ()

    def score(self, constraint: C, scene: Scene, fitting: Mask) -> Numbers | None:
        """Per slot, from zero to a few times PREFERENCE."""
        return None

    def take(self, constraint: C, scene: Scene, node: str) -> Iterable[Thing]:
        """The named things that the pod is given on a node that it fits. Its charge then holds them."""
        return ()

    def woken_by(self, thing: Thing, objects: Objects) -> Iterable[str]:
        """The tags that are woken when this is let go, besides its own."""
        return ()

    def beyond_eviction(self, constraint: C, scene: Scene) -> Iterable[Mask]:
        """Nodes that it would reject without their own pods too. Preemption tries only so many, and skips these."""
        return ()

    def reject_offers(self, constraint: C, scene: Scene, offers: Grid) -> Iterable[Obstacle]:
        """By the slots of `offers`: the nodes not to buy for the pod, since it would reject them even when empty."""
        return ()

    def crowding(self, constraint: C, ledger: Ledger) -> Numbers | None:
        """Per slot, a count. With `spread`, the lowest wins among equal scores, ahead of free resources."""
        return None
