from deadreckon.agents.runtime.pool_metrics import pool_metrics
from tests.support.pools import bought, pool, pool_node
from tests.support.story import Story, event, node, pod


def samples(story):
    found = (sample for family in pool_metrics([story.model]) for sample in family.samples)
    return {(each.name.removeprefix("deadreckon_"), *list(each.labels.values())[1:]): each.value for each in found}


def test_a_pool_has_its_own_series():
    story = Story(pool(limits={"nodes": 4}), pool_node("a", "s"), pod("web", 3), pod("huge", 64)).at(2)
    story.at(3, event("node.failed", launch=bought(story)[0].launch, code="NoCapacity")).at(20)
    found = {key: value for key, value in samples(story).items() if value}
    assert found == {
        ("pool_nodes", "main"): 1,
        ("pool_launches_in_flight", "main"): 1,
        ("pool_hourly_price", "main"): 0.39,
        ("pool_offers_left_alone", "main"): 1,
        ("pool_oldest_launch_seconds", "main"): 20 - bought(story)[1].second,
        ("pool_limit_used", "main", "nodes"): 0.5,
        ("pool_launches_total", "main", "soldOut"): 1,
        ("unbuyable_pods",): 1,
    }


def test_a_cluster_without_pools_has_none():
    assert samples(Story(node("a"), pod("huge", 64))) == {}
