"""States pending pods and offers as a problem for the packer."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from deadreckon.core.buying.choices import Choices
from deadreckon.core.buying.domains import DomainRules, Domains
from deadreckon.core.buying.neighbours import Company, NodeCap, companies, counters_of, repels
from deadreckon.core.buying.offer_table import grouped
from deadreckon.core.inventory.grid import Mask
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.inventory.profile import Profile
from deadreckon.core.kernel.state import State
from deadreckon.core.placement.rules.preferred_pods import PreferredPodAffinity
from deadreckon.core.placement.rules.spread import SoftSpread
from deadreckon.schemas.pools.packing import PackDemand, PackLimit, PackProblem
from deadreckon.schemas.pools.plans import PodGroupPlan, StatedProblem


@dataclass(slots=True)
class _Alike:
    """Pods that can take each other's place in a plan, as a StatefulSet's can though their labels differ."""

    profile: Profile
    usable: Mask
    company: Company
    rules: DomainRules
    is_plain: bool
    pods: list[PodInfo] = field(default_factory=list)


def state_problem(
    state: State, choices: Choices, lines: Mapping[Profile, Sequence[PodInfo]], uses_spare: bool
) -> StatedProblem:
    """The ledger must show the purchases as nodes, if any of these pods has a rule about others."""
    caps, groups = _grouped(state, choices, lines)
    resources = sorted({resource for group in groups for resource, _ in choices.table.needs_of(group.profile)})
    domains = Domains(state, choices.table, uses_spare)
    masks: dict[bytes, tuple[int, Mask]] = {}
    demands: list[PackDemand] = []
    group_of: list[int] = []
    for number, group in enumerate(groups):
        profile, amounts = group.profile, dict(choices.table.needs_of(group.profile))
        needs, counters = [amounts.get(resource, 0) for resource in resources], counters_of(caps, group.company)
        is_packed = group.usable.any() and not group.rules.needs_node_mate
        for offers, count in domains.share(profile, len(group.pods), group.usable, group.rules) if is_packed else ():
            offer_set = masks.setdefault(offers.tobytes(), (len(masks), offers))[0]
            demands.append(PackDemand(needs, count, offer_set, profile.priority, counters))
            group_of.append(number)
    _add_avoidance(caps, demands, [groups[number].company for number in group_of])
    table, sets = choices.table, [mask for _, mask in masks.values()]
    # Of offers that differ only in a zone that no demand cares about, one stands for all.
    kept = np.sort(np.unique(grouped(table.twin_group, sets), return_index=True)[1])
    kept = kept[np.logical_or.reduce(sets)[kept]] if sets else kept[:0]
    pods = sum(demand.count for demand in demands)
    uses = [table.uses(allowance)[kept] for allowance in choices.allowances]
    problem = PackProblem(
        table.prices[kept].tolist(),
        np.stack([table.free(resource)[kept] for resource in resources], 1).tolist() if demands else [],
        [np.flatnonzero(mask[kept]).tolist() for mask in sets],
        demands,
        [cap.most for cap in caps],
        [
            PackLimit(max(left, 0), each.tolist())
            for left, each in zip(choices.left, uses, strict=True)
            if max(left, 0) < pods * int(each.max(initial=0))
        ],
    )
    planned = [PodGroupPlan([pod.uid for pod in each.pods], each.is_plain, bool(each.rules.keys)) for each in groups]
    return StatedProblem(problem, [table.offers[index].key[:] for index in kept.tolist()], planned, group_of)


def _grouped(
    state: State, choices: Choices, lines: Mapping[Profile, Sequence[PodInfo]]
) -> tuple[list[NodeCap], list[_Alike]]:
    profiles, affordable = list(lines), choices.affordable()
    caps, company_of = companies(state.ledger.census, profiles)
    groups: dict[Hashable, _Alike] = {}
    for profile, company in zip(profiles, company_of, strict=True):
        usable, rules = choices.suitable(profile) & affordable, DomainRules.of(state, profile)
        if state.policy.provisioning.keep_preferences:
            usable = _preferred(choices, profile, usable, rules)
        is_plain = not (company.counted or has_rules_about_others(state, profile))
        needs = choices.table.needs_of(profile)
        key = needs, profile.priority, profile.scheduler, usable.tobytes(), company, rules, is_plain
        groups.setdefault(key, _Alike(profile, usable, company, rules, is_plain)).pods += lines[profile]
    # Those that others want to be near come first.
    return caps, sorted(groups.values(), key=lambda group: "affinity" in group.profile.shape)


def _preferred(choices: Choices, profile: Profile, usable: Mask, rules: DomainRules) -> Mask:
    """A preference never closes a domain, since the pod's other rules may need it."""
    best, keys = np.zeros_like(usable), rules.keys
    domains = np.zeros(len(usable), np.int64)
    for key in keys:
        ids, values = choices.table.label(key)
        domains = np.unique(domains * len(values) + ids, return_inverse=True)[1]
    for domain in np.unique(domains[usable]).tolist() if keys else (0,):
        best |= choices.table.preferred(profile, usable & (domains == domain))
    return best


def has_rules_about_others(state: State, profile: Profile) -> bool:
    """If not, whether it fits a node depends on nothing but that node and its free resources."""
    own = state.placer.rules.applied_to(profile).own_load
    is_ruled = any(not isinstance(rule, SoftSpread | PreferredPodAffinity) for rule, _ in own)
    return is_ruled or any(not term.weight for term in state.ledger.census.terms_about(profile))


def _add_avoidance(caps: Sequence[NodeCap], demands: list[PackDemand], company_of: Sequence[Company]) -> None:
    counted_by: dict[int, list[int]] = {}
    for index, company in enumerate(company_of):
        for cap in company.counted:
            counted_by.setdefault(cap, []).append(index)
    avoided: list[set[int]] = [set() for _ in demands]
    for one, company in enumerate(company_of):
        for other in {other for cap in company.stated for other in counted_by.get(cap, ())} - {one}:
            if repels(caps, company, company_of[other]):
                avoided[one].add(other)
                avoided[other].add(one)
    for demand, others in zip(demands, avoided, strict=True):
        demand.avoids = sorted(others)
