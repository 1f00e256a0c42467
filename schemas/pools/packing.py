"""What the packer is asked. It is stored while a plan is under way, and all of it is whole numbers."""

from dataclasses import dataclass, field


@dataclass(slots=True)
class PackDemand:
    """Pods that are alike for packing."""

    # By resource, in the order of the capacities.
    needs: list[int]
    count: int
    # An index into `offer_sets`: the offers that these pods may use.
    offer_set: int
    # Where limits leave some pods out, the lower priorities go first.
    priority: int = 0
    # Indexes into `counters`. Each pod adds one to each of these, on its node.
    counters: list[int] = field(default_factory=list)
    # Indexes of other demands with which it never shares a node. Both list each other.
    avoids: list[int] = field(default_factory=list)


@dataclass(slots=True)
class PackLimit:
    """Over all nodes bought, the sum of their offers' `uses` is at most `left`."""

    left: int
    # By offer.
    uses: list[int]


@dataclass(slots=True)
class PackProblem:
    # By offer. Among equals, the earlier offer is taken.
    prices: list[int]
    # By offer and resource, with DaemonSets taken off.
    capacities: list[list[int]]
    offer_sets: list[list[int]]
    demands: list[PackDemand]
    # The most that each counter may reach on one node.
    counters: list[int] = field(default_factory=list)
    limits: list[PackLimit] = field(default_factory=list)
