"""Random packing problems, and a checker that shares nothing with the packer."""

import functools
import itertools
import operator
import random
from collections import Counter

from deadreckon.schemas.pools.packing import PackDemand, PackLimit, PackProblem


def random_problem(seed, *, offers=12, demands=6, count=12, limits=False, unit=1):
    rng = random.Random(seed)
    capacities = [
        [cpu := rng.choice([2, 4, 8, 16]), cpu * rng.choice([2, 4, 8]) * unit, rng.choice([3, 8, 30])]
        for _ in range(offers)
    ]
    prices = [(30 * cpu + 4 * memory // unit) * rng.randint(900, 1300) for cpu, memory, _ in capacities]
    sets = [list(range(offers)), *(sorted(rng.sample(range(offers), rng.randint(0, offers))) for _ in range(2))]
    problem = PackProblem(prices, capacities, sets, [], counters=[1, 2, 3])
    for index in range(demands):
        needs = [rng.choice([0, 1, 1, 2, 3, 5]), rng.choice([0, 1, 2, 7, 12, 20]) * unit, 1]
        counters = [counter for counter in range(3) if rng.random() < 0.15]
        avoids = [other for other in range(index) if rng.random() < 0.1]
        for other in avoids:
            problem.demands[other].avoids.append(index)
        offer_set = rng.choice([0, 0, 1, 2])
        problem.demands.append(PackDemand(needs, rng.randint(1, count), offer_set, rng.randint(0, 2), counters, avoids))
    if limits:
        pods = sum(demand.count for demand in problem.demands)
        problem.limits = [
            PackLimit(rng.randint(0, 3 * pods), [capacity[0] for capacity in capacities]),
            PackLimit(rng.randint(0, pods // 2), [int(offer in sets[1]) for offer in range(offers)]),
        ]
    return problem


def holds(problem, offer, pods):
    demands = [(problem.demands[index], count) for index, count in pods.items()]
    return (
        all(offer in problem.offer_sets[demand.offer_set] for demand, _ in demands)
        and not any(other in pods for demand, _ in demands for other in demand.avoids)
        and all(
            sum(demand.needs[resource] * count for demand, count in demands) <= capacity
            for resource, capacity in enumerate(problem.capacities[offer])
        )
        and all(
            sum(count for demand, count in demands if counter in demand.counters) <= most
            for counter, most in enumerate(problem.counters)
        )
    )


def price(problem, nodes):
    return sum(problem.prices[node.offer] for node in nodes)


def placed(nodes):
    return sum((Counter(node.pods) for node in nodes), Counter())


def check(problem, nodes):
    """Every node is lawful, no limit is overrun, and no further node could be bought for a pod that is left out."""
    for node in nodes:
        assert min(node.pods.values()) > 0
        assert holds(problem, node.offer, node.pods)
    left = [limit.left - sum(limit.uses[node.offer] for node in nodes) for limit in problem.limits]
    assert all(amount >= 0 for amount in left)
    affordable = [
        offer
        for offer in range(len(problem.prices))
        if all(limit.uses[offer] <= amount for limit, amount in zip(problem.limits, left, strict=True))
    ]
    counts = placed(nodes)
    for index, demand in enumerate(problem.demands):
        assert counts[index] <= demand.count
        if counts[index] < demand.count:
            assert not any(holds(problem, offer, {index: 1}) for offer in affordable)


def standing(problem, nodes):
    """Lower is better: the pods left out, from the highest priority down; then the price."""
    counts = placed(nodes)
    return _left_out(problem, [demand.count - counts[i] for i, demand in enumerate(problem.demands)]), price(
        problem, nodes
    )


def _left_out(problem, counts):
    by_priority = Counter()
    for demand, count in zip(problem.demands, counts, strict=True):
        by_priority[demand.priority] += count
    return [by_priority[priority] for priority in sorted(by_priority, reverse=True)]


def best_standing(problem):
    """By trying every node for every set of pods."""
    patterns = list(itertools.product(*(range(demand.count + 1) for demand in problem.demands)))
    nodes = [
        (offer, pattern)
        for offer in range(len(problem.prices))
        for pattern in patterns[1:]
        if holds(problem, offer, {index: count for index, count in enumerate(pattern) if count})
    ]

    @functools.cache
    def best(wanted, left):
        options = [(_left_out(problem, wanted), 0)]
        for offer, pattern in nodes:
            rest = tuple(map(operator.sub, wanted, pattern))
            then = tuple(amount - limit.uses[offer] for amount, limit in zip(left, problem.limits, strict=True))
            if min(rest + then) >= 0:
                left_out, cost = best(rest, then)
                options.append((left_out, cost + problem.prices[offer]))
        return min(options)

    return best(patterns[-1], tuple(limit.left for limit in problem.limits))
