import random
import zlib

import pytest

from deadreckon.core.buying.packing.packer import PackedNode, pack, packed
from deadreckon.schemas.pools.packing import PackDemand, PackLimit, PackProblem
from tests.core.buying.packing.problems import best_standing, check, placed, price, random_problem, standing

# numpy warns of a division by zero, and of an overflow in a scalar.
pytestmark = pytest.mark.filterwarnings("error")


def yields(problem, effort):
    return sum(1 for _ in pack(problem, effort))


@pytest.mark.parametrize("limits", [False, True])
@pytest.mark.parametrize("unit", [1, 2**45])
def test_plans_are_lawful_and_whole_and_effort_never_harms(limits, unit):
    for seed in range(20):
        problem = random_problem(seed + 100 * (unit > 1), limits=limits, unit=unit)
        first, improved = packed(problem, 0), packed(problem, 12 if seed < 4 else 1)
        check(problem, first)
        check(problem, improved)
        assert standing(problem, improved) <= standing(problem, first)


@pytest.mark.parametrize("limits", [False, True])
def test_tiny_problems_are_solved_exactly(limits):
    for seed in range(20):
        problem = random_problem(seed, offers=5, demands=3, count=3, limits=limits)
        assert standing(problem, packed(problem, 100)) == best_standing(problem)


@pytest.mark.parametrize("effort", [0, 100])
@pytest.mark.parametrize("zones", [2, 3, 6])
def test_each_zone_ends_with_the_cheapest_node_for_its_rest(zones, effort):
    sets = [[zone, zones + zone] for zone in range(zones)]
    demands = [PackDemand([1], 3, zone) for zone in range(zones)]
    problem = PackProblem([8] * zones + [15] * zones, [[2]] * zones + [[4]] * zones, sets, demands)
    assert price(problem, packed(problem, effort)) == 15 * zones


def test_hundreds_of_unlike_pods_are_packed_lawfully_and_tightly():
    rng = random.Random(1)
    demands = [PackDemand([rng.randint(1, 400), rng.randint(1, 400)], rng.randint(1, 2), 0) for _ in range(200)]
    problem = PackProblem([10, 100], [[1000, 1000], [10_000, 10_000]], [[0, 1]], demands)
    nodes = packed(problem, 0)
    check(problem, nodes)
    assert price(problem, nodes) < 1.05 * max(sum(d.needs[r] * d.count for d in demands) for r in (0, 1)) / 100


def test_it_comes_close_to_a_planted_plan_that_wastes_nothing():
    rng = random.Random(1)
    shapes = [[rng.randint(1, 20) * 100, rng.randint(1, 40) << 28] for _ in range(12)]
    counts, capacities = [0] * len(shapes), []
    for _ in range(8):
        held = rng.choices(range(len(shapes)), k=rng.randint(8, 20))
        capacities.append([sum(shapes[each][resource] for each in held) for resource in range(2)])
        for each in held:
            counts[each] += 3
    # Every offer has the same rates, so a plan costs more only by what it wastes.
    prices = [30 * cpu + (memory >> 18) for cpu, memory in capacities]
    demands = [PackDemand(shape, count, 0) for shape, count in zip(shapes, counts, strict=True)]
    problem = PackProblem(prices, capacities, [list(range(8))], demands)
    nodes = packed(problem, 40)
    check(problem, nodes)
    assert 1 <= price(problem, nodes) / (3 * sum(prices)) < 1.015


def test_the_same_problem_has_the_same_plan_and_pauses_everywhere():
    """Stored history replays only while this holds. A change of these numbers needs a new logic."""
    problems = [random_problem(seed, offers=40, demands=14, count=30, limits=seed == 2) for seed in (1, 2)]
    found = [(yields(problem, 15), zlib.crc32(repr(packed(problem, 15)).encode())) for problem in problems]
    assert found == [(16, 2005298291), (17, 2955482151)]


def test_a_large_first_answer_is_sliced_and_effort_bounds_the_rest():
    problem = random_problem(3, offers=3000, demands=100, count=150)
    first = yields(problem, 0)
    assert first >= 10
    assert 2 <= yields(problem, 3) - first <= 5


def test_it_stops_at_once_when_nothing_can_be_gained():
    problem = PackProblem([10, 30], [[4], [8]], [[0, 1]], [PackDemand([1], 400, 0)])
    assert yields(problem, 100) == 0
    assert packed(problem, 100) == [PackedNode(0, {0: 4})] * 100


@pytest.mark.parametrize("prices", [[10, 20, 20], [0, 0, 0]])
def test_among_equal_prices_it_takes_fewer_nodes_and_the_earlier_offer(prices):
    problem = PackProblem(prices, [[4], [8], [8]], [[0, 1, 2]], [PackDemand([2], 12, 0)])
    assert packed(problem, 100) == [PackedNode(1, {0: 4})] * 3


def test_free_offers_are_used_up_first():
    problem = PackProblem([5, 0], [[8], [2]], [[0, 1]], [PackDemand([1], 14, 0)], limits=[PackLimit(3, [0, 1])])
    assert sorted(node.offer for node in packed(problem, 100)) == [0, 1, 1, 1]


def test_the_largest_amounts_and_prices_do_not_overflow():
    demands = [PackDemand([2**51, 0], 19_990, 0), PackDemand([1, 1], 10, 0)]
    problem = PackProblem([10**11, 1], [[2**52, 1], [1, 2**52]], [[0, 1]], demands)
    nodes = packed(problem, 8)
    assert placed(nodes) == {0: 19_990, 1: 10}
    assert price(problem, nodes) == 9_995 * 10**11 + 10


def test_a_fit_is_exact_to_the_byte():
    problem = PackProblem([1], [[2**40]], [[0]], [PackDemand([2**39], 1, 0), PackDemand([2**39 + 1], 1, 0)])
    assert len(packed(problem, 100)) == 2


@pytest.mark.parametrize(
    "problem",
    [
        PackProblem([], [], [[]], [PackDemand([1], 1, 0)]),
        PackProblem([1], [[1]], [[0]], []),
        PackProblem([1], [[1]], [[]], [PackDemand([1], 1, 0)]),
        PackProblem([1], [[1]], [[0]], [PackDemand([2], 1, 0), PackDemand([1], 0, 0)]),
        PackProblem([1], [[1]], [[0]], [PackDemand([1], 1, 0, counters=[0])], counters=[0]),
        PackProblem([1], [[1]], [[0]], [PackDemand([1], 1, 0)], limits=[PackLimit(-5, [1])]),
    ],
)
def test_nothing_is_bought_when_no_pod_can_be_placed(problem):
    assert packed(problem, 100) == []


@pytest.mark.parametrize("effort", [0, 100])
class TestLimits:
    def test_one_is_spent_on_as_many_pods_as_it_holds(self, effort):
        problem = PackProblem([10, 19, 25], [[4], [8], [12]], [[0, 1, 2]], [PackDemand([4], 3, 0)])
        problem.limits = [PackLimit(8, [4, 8, 12])]
        assert packed(problem, effort) == [PackedNode(1, {0: 2})]

    def test_one_of_nodes_is_spent_on_large_ones(self, effort):
        problem = PackProblem([1, 100], [[1], [8]], [[0, 1]], [PackDemand([1], 20, 0)], limits=[PackLimit(2, [1, 1])])
        assert packed(problem, effort) == [PackedNode(1, {0: 8})] * 2

    def test_higher_priorities_come_first(self, effort):
        demands = [PackDemand([1], 8, 0), PackDemand([3], 2, 0, priority=5)]
        problem = PackProblem([10], [[4]], [[0]], demands, limits=[PackLimit(8, [4])])
        assert placed(packed(problem, effort)) == {1: 2, 0: 2}

    def test_a_high_priority_leaves_enough_for_the_next(self, effort):
        demands = [PackDemand([4], 1, 0, priority=2), PackDemand([6], 2, 0, priority=1), PackDemand([4], 3, 0)]
        problem = PackProblem([1, 9], [[4], [16]], [[0, 1]], demands, limits=[PackLimit(16, [4, 16])])
        assert packed(problem, effort) == [PackedNode(1, {0: 1, 1: 2})]
