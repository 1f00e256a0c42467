import random
from unittest.mock import patch

import pytest

from deadreckon.core.placement.placer import Placer
from tests.support.story import Story, node, pod


def evictions(seed):
    rng = random.Random(seed)

    def sized(name, priorities, **more):
        wants = {"memory": rng.choice(["1Gi", "6Gi", "12Gi"])}
        return pod(name, rng.choice([1, 2, 3]), wants=wants, priority=rng.choice(priorities), **more)

    nodes = [node(f"n{number}", rng.choice([6, 8]), unschedulable=number == 0) for number in range(5)]
    running = [sized(f"low-{n}", [0, 1, 7], on=f"n{n % 5}", terminating=rng.random() < 0.1) for n in range(25)]
    story = Story(*nodes, *running).at(1, *(sized(f"high-{number}", [5, 9]) for number in range(6)))
    return [(each.name, each.preemptor) for each in story.sent("pod.evict")]


@pytest.mark.parametrize("seed", range(8))
def test_sums_choose_the_victims_that_trials_would(seed):
    by_sums = evictions(seed)
    with patch.object(Placer, "needs_only_space", return_value=False):
        assert by_sums == evictions(seed) != []
