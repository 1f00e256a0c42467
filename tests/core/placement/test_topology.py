from deadreckon.core.inventory.selectors import ANY_POD, Query
from deadreckon.core.placement import topology
from tests.core.concerns.provisioning.supplying import failed
from tests.support.pools import ZONE, bought, kind, pool
from tests.support.story import Story, node, pod


def test_a_trial_that_relabels_a_node_leaves_the_domains_as_they_were():
    story = Story(*(node(name, labels={"rack": "a"}) for name in ("n1", "n2")), pod("web", on="n1"))
    ledger, pods = story.model.state.ledger, Query((ANY_POD,))
    # Enough values that the grid drops its column in the middle of one trial.
    for number in range(2 * ledger.grid.size + 1):
        assert ledger.grid.names_of(topology.occupied(ledger, "rack", pods)) == ["n1", "n2"]
        assert ledger.grid.names_of(topology.in_domain(ledger, "rack", pods) == 1) == ["n1", "n2"]
        with ledger.trial() as trial:
            trial.put_node(ledger.grid.facts["n2"] | {"labels": {"rack": f"other-{number}"}})


def test_failed_launches_are_planned_again_for_a_spread_over_a_key_that_only_they_had():
    spread = [{"maxSkew": 1, "topologyKey": ZONE, "labelSelector": {"matchLabels": {"app": "web"}}}]
    replica = {"owner": "ReplicaSet/web", "labels": {"app": "web"}, "topologySpreadConstraints": spread}
    types = [kind("m", 4, 0.15), kind("n", 4, 0.16)]
    story = Story(pool(types=types, zones=("a", "b")), node("system", 1), *(pod(n, 3, **replica) for n in "pq")).at(20)
    story.at(21, *map(failed, bought(story))).at(60)
    assert sorted(each.labels[ZONE] for each in bought(story)) == ["a", "a", "b", "b"]
