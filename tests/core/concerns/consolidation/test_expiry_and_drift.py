import pytest

from tests.core.concerns.consolidation.played import Played
from tests.core.explain.asking import why
from tests.support.pools import kind, pool

OLD_REVISION = {"deadreckon.io/pool-revision": "earlier"}


def full_node(declared, labels=None, annotations=None, **fields):
    played = Played(declared, nodes={}, **fields)
    events = played.add_node("old", "m", labels=labels), played.add_pod("a", 4, on="old", annotations=annotations)
    return played.run(0, *events)


@pytest.mark.parametrize(
    ("declared", "labels", "because"),
    [
        (pool(), OLD_REVISION, "it is of revision earlier of its pool"),
        (pool(zones=["b"]), None, "its pool no longer offers on-demand m in a"),
        (pool(types=[kind("l", 8, 0.31)]), None, "its pool no longer offers on-demand m in a"),
        (pool(expireAfterSeconds=400), None, "it expired at 2030-06-01T00:06:40"),
    ],
)
def test_a_node_that_is_due_is_replaced_with_no_saving(declared, labels, because):
    played = full_node(declared, labels).run(600)
    [create], [cordon] = played.bought, played.story.sent("node.cordon")
    assert cordon.reason.startswith(because)
    assert (list(played.nodes), played.story.placed) == ([create.launch], {"a.0": create.launch})


def test_a_node_without_a_revision_does_not_drift_by_it():
    assert full_node(pool(labels={"new": "label"})).run(600).bought == []


def test_drift_has_its_own_budget_and_goes_on_where_consolidation_is_off():
    assert full_node(pool(budgets=[{"nodes": 0, "reasons": ["drifted"]}]), OLD_REVISION).run(600).bought == []
    assert "old" not in full_node(pool(disruption={"consolidate": "never"}), OLD_REVISION).run(600).nodes


def test_a_blocked_node_is_kept_and_warned_of():
    played = full_node(pool(), OLD_REVISION, {"karpenter.sh/do-not-disrupt": "true"}).run(5000)
    [warning] = played.warnings("ReplacementOverdue")
    assert warning.message.endswith("It is kept because default/a is marked karpenter.sh/do-not-disrupt.")
    assert (played.bought, why(played.story, "node/old")["consolidation"]["due"]["cause"]) == ([], "drifted")


def test_drifted_nodes_are_counted_and_replaced_one_budget_at_a_time():
    played = Played(pool(zones=["b"]), nodes=dict.fromkeys("abc", ("m", 4))).run(15)
    assert (played.story.state["counts"]["outdated"], len(played.bought)) == (3, 1)
    played.run(600)
    assert (played.story.state["counts"]["outdated"], len(played.bought), len(played.story.sent("pod.evict"))) == (
        0,
        3,
        3,
    )


def test_a_provider_that_makes_drifted_nodes_causes_no_loop():
    played = full_node(pool(), OLD_REVISION, boot=None).run(30)
    [create] = played.bought
    create.labels.update(OLD_REVISION)
    joined = played.join(create)
    played.story.commands.clear()
    played._done = 0
    played.run(3000, joined)
    assert (list(played.nodes), played.bought) == ([create.launch], [])


def test_a_replacement_that_is_expired_when_it_is_ready_takes_no_pods():
    played = full_node(pool(expireAfterSeconds=10), boot=None).run(30)
    [create] = played.bought
    late = played.join(create)
    played.run(60).run(200, late)
    assert (list(played.nodes), played.story.sent("pod.evict"), len(played.bought)) == (["old"], [], 1)


def test_a_bought_node_is_retired_by_changing_its_revision():
    played = Played(pool(), nodes={})
    [first] = played.run(400, played.add_pod("a", 4)).bought
    first.data["labels"] |= {"deadreckon.io/pool-revision": "retired"}
    _, second = played.run(1000, played.nodes[first.launch]()).bought
    assert list(played.nodes) == [second.launch]
