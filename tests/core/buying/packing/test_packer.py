import pytest

from deadreckon.core.buying.packing.packer import PackedNode, packed
from deadreckon.schemas.pools.packing import PackDemand, PackLimit, PackProblem
from tests.core.buying.packing.problems import check, placed, random_problem


@pytest.mark.parametrize("limits", [False, True])
@pytest.mark.parametrize("unit", [1, 2**45])
def test_first_answers_are_lawful_and_whole(limits, unit):
    for seed in range(40):
        problem = random_problem(seed, limits=limits, unit=unit)
        check(problem, packed(problem, 0))


def test_a_limit_is_spent_on_as_many_pods_as_it_holds():
    problem = PackProblem([10, 19, 25], [[4], [8], [12]], [[0, 1, 2]], [PackDemand([4], 3, 0)])
    problem.limits = [PackLimit(8, [4, 8, 12])]
    assert packed(problem, 0) == [PackedNode(1, {0: 2})]


def test_a_limit_of_nodes_is_spent_on_large_ones():
    problem = PackProblem([1, 100], [[1], [8]], [[0, 1]], [PackDemand([1], 20, 0)], limits=[PackLimit(2, [1, 1])])
    assert packed(problem, 0) == [PackedNode(1, {0: 8})] * 2


def test_higher_priorities_get_a_limit_first():
    demands = [PackDemand([1], 8, 0), PackDemand([3], 2, 0, priority=5)]
    problem = PackProblem([10], [[4]], [[0]], demands, limits=[PackLimit(8, [4])])
    assert placed(packed(problem, 0)) == {1: 2, 0: 2}
