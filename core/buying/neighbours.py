"""A pod's rules about other pods, as counts on one node that the packer can keep."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from deadreckon.core.inventory.census import Census
from deadreckon.core.inventory.profile import Profile
from deadreckon.core.inventory.query_index import QueryIndex
from deadreckon.core.inventory.selectors import Query
from deadreckon.core.placement.rules.anti_affinity import AntiAffinity
from deadreckon.core.placement.rules.host_ports import HostPorts
from deadreckon.core.placement.rules.spread import HardSpread
from deadreckon.schemas import names


class NodeCap(NamedTuple):
    """A pod that states it shares a node with at most this many of these pods, itself included if it is one."""

    pods: Query
    most: int
    is_exclusive: bool


class Company(NamedTuple):
    """By their numbers: the caps that a pod states, and those that count it."""

    stated: frozenset[int]
    counted: frozenset[int]


def excluded_from_node(profile: Profile) -> list[Query]:
    terms, ports = AntiAffinity().constraint(profile) or (), HostPorts().constraint(profile) or ()
    return [*(term.query for term in terms if term.topology_key == names.HOSTNAME), *(rivals for _, rivals in ports)]


def _caps_of(profile: Profile) -> Iterator[NodeCap]:
    for query in excluded_from_node(profile):
        yield NodeCap(query, 1, is_exclusive=True)
    for balance in HardSpread().constraint(profile) or ():
        if balance.topology_key == names.HOSTNAME:
            # A new node starts empty, so the least of all nodes is taken to be zero.
            yield NodeCap(balance.query, balance.max_skew, is_exclusive=False)


def companies(census: Census, profiles: Sequence[Profile]) -> tuple[list[NodeCap], list[Company]]:
    """The caps by their numbers, and each profile's part in them."""
    numbers: dict[NodeCap, int] = {}
    stated = [frozenset(numbers.setdefault(cap, len(numbers)) for cap in _caps_of(each)) for each in profiles]
    caps, index = list(numbers), QueryIndex[int]()
    for number, cap in enumerate(caps):
        index.add(number, cap.pods)
    counted = (
        frozenset(number for number in index.candidates(each) if census.selects(caps[number].pods, each))
        for each in profiles
    )
    return caps, [Company(*parts) for parts in zip(stated, counted, strict=True)]


def counters_of(caps: Sequence[NodeCap], company: Company) -> list[int]:
    return sorted(cap for cap in company.counted if cap in company.stated or not caps[cap].is_exclusive)


def repels(caps: Sequence[NodeCap], one: Company, other: Company) -> bool:
    """Whether the first forbids the second on its node, beyond what a counter that they share already does."""
    excluded = (cap for cap in one.stated & other.counted if caps[cap].is_exclusive)
    return any(not (cap in one.counted and cap in other.stated) for cap in excluded)
