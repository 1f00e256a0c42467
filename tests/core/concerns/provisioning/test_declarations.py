"""Which declaration of a pool is in force, and the status that its object gets."""

from deadreckon.core.buying.market import Market
from deadreckon.schemas import limits
from tests.support.pools import bought, daemon_set, joins, kind, pool, pool_node
from tests.support.story import Story, event, gone, listed, next_version, pod


def stored(generation, uid="u", **fields):
    return pool(uid=uid, generation=generation, resourceVersion=next_version(), **fields)


def refusal(generation, uid="u", **fields):
    return event("pool.refused", name="main", uid=uid, generation=generation, message="spec.x: is bad", **fields)


def row(story, name="main"):
    return story.model.concern(Market).pools.rows.get(name)


def states(story):
    return [(each.state, each.generation) for each in story.sent("pool.status")]


def test_a_late_declaration_changes_nothing():
    first, second = (stored(2, limits={"nodes": n}, catalogueVersion=str(n)) for n in (5, 6))
    story = Story(second, first, stored(1), refusal(1), refusal(2, catalogueVersion="5"))
    assert (row(story).declared["limits"], row(story).refusal) == ({"nodes": 6}, "")


def test_a_deleted_pool_keeps_its_nodes_and_only_a_new_object_revives_it():
    old = stored(1)
    story = Story(old, pool_node("n1", "s")).at(1, event("pool.deleted", name="main", uid="u"), old)
    assert row(story).deleted
    story.at(2, stored(1, uid="v"), event("pool.deleted", name="main", uid="u"))
    assert (row(story).deleted, row(story).declared["uid"]) == (False, "v")
    assert not story.sent("node.remove")


def test_a_list_deletes_only_the_objects_that_it_lacks():
    names = ("kept", "invalid", "lacked")
    story = Story(*(stored(1, uid=name, name=name) for name in names), pool("sent"))
    story.at(1, *(pool_node(name, "s", pool=name) for name in (*names, "sent")))
    invalid = event("pool.refused", name="invalid", uid="invalid", generation=2, message="bad")
    story.at(2, *listed("NodePool", stored(1, uid="kept", name="kept"), invalid))
    assert [name for name in (*names, "sent") if row(story, name).deleted] == ["lacked"]


def test_a_list_of_pools_means_nothing_under_an_older_logic():
    story = Story(listed("NodePool")[0], logic=5)
    assert story.model.state.missing_lists() == []


def test_a_refused_edit_leaves_the_pool_as_it_was_until_it_is_mended():
    story = Story(stored(1)).at(10, refusal(2)).at(20, refusal(2), stored(1)).at(30, stored(3))
    assert states(story) == [("Ready", 1), ("Refused", 2), ("Ready", 3)]
    [warning] = story.sent("object.warn")
    assert (warning.kind, warning.name, warning.uid, warning.message) == ("NodePool", "main", "u", "spec.x: is bad")


def test_a_pool_that_was_never_accepted_is_shown_as_refused():
    assert states(Story(refusal(1)).at(1, stored(2))) == [("Refused", 1), ("Ready", 2)]


def test_a_pool_past_the_clusters_limits_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "OFFERS", limits.OFFERS._replace(most=5))
    story = Story(pool("first"), stored(1))
    assert row(story) is None
    assert "the cluster would have more than the limit of 5 types" in story.sent("pool.status")[0].message


def test_the_status_follows_nodes_and_limits_at_most_every_five_seconds():
    story = Story(stored(1, limits={"cpu": 7})).at(1, pool_node("n1", "s")).at(2, second := pool_node("n2", "m"))
    story.at(6, gone(second)).at(60)
    assert story.times("pool.status") == [0, 5, 10]
    _, full, freed = story.sent("pool.status")
    assert (full.state, full.message) == ("AtLimit", "pool main is limited to cpu 7")
    assert (full.nodes, full.price, full.used, full.limits) == (2, 0.23, {"cpu": "6", "memory": "24Gi"}, {"cpu": "7"})
    assert (freed.state, freed.nodes) == ("Ready", 1)


def last_status(story, *fields):
    return tuple(story.sent("pool.status")[-1].data[each] for each in fields)


def test_the_status_follows_a_launch_and_the_headroom_that_pods_take():
    headroom = {"count": 2, "requests": {"cpu": 1}}
    story = Story(stored(1, types=[kind("s", 2, 0.08)], headroom=headroom, limits={"nodes": 1})).at(10)
    assert last_status(story, "launching", "nodes", "price") == (1, 0, 0.08)
    story.at(11, joins(bought(story)[0])).at(20)
    assert last_status(story, "launching", "nodes", "price", "headroom") == (0, 1, 0.08, "2/2")
    assert last_status(story.at(21, pod("web")).at(30), "headroom", "state") == ("1/2", "AtLimit")


def test_the_status_names_what_is_sold_out_until_it_is_tried_again():
    story = Story(stored(1, types=[kind("s", 2, 0.08)]), web := pod("web")).at(10)
    story.at(11, event("node.failed", launch=bought(story)[0].launch, code="NoCapacity"), gone(web)).at(20)
    assert last_status(story, "state", "soldOut") == ("SoldOut", ["s/a/on-demand"])
    assert last_status(story.at(200), "state", "soldOut") == ("Ready", [])


def test_a_pool_whose_launches_keep_failing_is_backing_off():
    story = Story(stored(1), pod("web"))
    for second in (10, 20):
        story.at(second).at(second, event("node.failed", launch=bought(story)[-1].launch, code="BadImage"))
    state, message = last_status(story.at(25), "state", "message")
    assert (state, "BadImage" in message) == ("BackingOff", True)


def test_a_pool_without_an_object_gets_no_status():
    assert not Story(pool(), pool_node("n1", "s")).at(10).sent("pool.status")


def test_a_live_pool_is_warned_once_if_daemon_sets_were_never_listed():
    story = Story(*listed("Node"), *listed("Pod"), stored(1, types=[kind("s", 2, 1)]), live=True).at(6, stored(2))
    story.at(12, *listed("DaemonSet"))
    [warning] = story.sent("object.warn")
    assert warning.message.startswith("DaemonSets have never been listed")
    assert [len(each.warnings) for each in story.sent("pool.status")] == [1, 1, 0]


def test_a_daemon_sets_new_version_wakes_nothing_and_an_oversized_one_counts_everywhere():
    story = Story(daemon_set("agent", 1))
    revision = story.model.state.cluster.revision
    assert story.at(1, daemon_set("agent", 1)).model.state.cluster.revision == revision
    story.at(2, daemon_set("agent", 1, tolerations=[{"key": f"k{n}"} for n in range(129)]))
    assert "limit of 128 tolerations" in story.sent("object.warn")[0].message
    assert story.model.state.objects["DaemonSet"]["default/agent"].fact["shape"]["requests"] == {"cpu": 1000}
