"""Which nodes are bought for pods with claims."""

from tests.core.explain.asking import why
from tests.support.pools import bought, joins, pool, pool_node
from tests.support.story import Story, pod
from tests.support.volumes import (
    ZONE,
    bound,
    capacity,
    chosen,
    claim,
    csi_driver,
    csi_node,
    local_class,
    selected,
    storage_class,
    user,
    volume,
)


def zones(story):
    return sorted(each.labels[ZONE] for each in bought(story))


def pooled(*events):
    return Story(pool(zones="abc"), *events).at(20)


def test_a_node_is_bought_in_a_zone_that_the_class_allows_and_the_claim_then_selects_it():
    story = pooled(storage_class("fast", zones=["c"]), claim("db"), user("db", "db"))
    assert (zones(story), selected(story)) == (["c"], {})
    story.at(30, joins(*bought(story), name="n1")).at(31, claim("db", selected="n1")).at(200, *bound("db", zone="c"))
    assert (story.placed, len(bought(story))) == ({"db": "n1"}, 1)


def test_a_node_is_bought_in_the_zone_of_a_bound_volume():
    assert zones(pooled(*bound("db", zone="b"), user("db", "db"))) == ["b"]


def test_a_zone_in_a_cloud_drivers_own_label_is_bought_for_and_the_pod_waits_for_that_label():
    label = {"key": "topology.gke.io/zone", "operator": "In", "values": ["c"]}
    disk = bound("db", nodeAffinity={"required": {"nodeSelectorTerms": [{"matchExpressions": [label]}]}})
    story = pooled(*disk, user("db", "db"))
    [create] = bought(story)
    assert (create.labels[ZONE], label["key"] in create.labels) == ("c", False)
    assert not story.at(30, joins(create, name="n1")).placed
    labelled = joins(create, name="n1")
    labelled["data"]["metadata"]["labels"][label["key"]] = "c"
    assert (story.at(40, labelled).at(200).placed, len(bought(story))) == ({"db": "n1"}, 1)


def test_nothing_is_bought_for_a_pod_that_only_a_local_volume_could_serve():
    full = pool_node("n1", "s"), pod("big", 2, on="n1"), volume("disk", on="n1")
    story = pooled(*full, local_class(), claim("db", "local"), user("db", "db")).at(1000)
    assert not bought(story)
    assert "no volume to bind" in why(story, "pod/db")["headline"]


def test_a_zonal_volume_that_comes_later_buys_one_node_however_many_pods_want_it():
    story = pooled(local_class(), claim("x", "local"), user("x", "x", cpu=2))
    story.at(21, volume("disk", zone="b")).at(40)
    assert zones(story) == ["b"]
    story.at(41, claim("y", "local"), user("y", "y", cpu=2)).at(80)
    assert zones(story) == ["b"]
    assert chosen(story.at(81, joins(*bought(story)))) == {"x": "disk"}


def test_pods_that_share_an_unbound_claim_are_bought_one_node():
    story = pooled(storage_class("fast"), claim("db"), user("one", "db", cpu=2), user("two", "db", cpu=2))
    assert [each.data["type"] for each in bought(story)] == ["m"]


def test_a_node_is_bought_only_where_the_driver_reports_capacity():
    reports = csi_driver(), capacity("1Gi", zone="a"), capacity("10Gi", zone="b"), capacity("1Ti", on="n9")
    pods = claim("x"), claim("y"), user("x", "x", cpu=16), user("y", "y", cpu=16)
    assert zones(pooled(storage_class("fast"), *reports, *pods)) == ["b"]


def test_nothing_is_bought_for_the_second_user_of_a_single_pod_claim():
    disk = bound("db", modes=["ReadWriteOncePod"])
    story = pooled(*disk, user("one", "db", cpu=16), user("two", "db", cpu=16))
    assert len(bought(story.at(30, joins(*bought(story))).at(200))) == 1


def test_nothing_is_bought_because_a_provisioner_fails():
    story = pooled(pool_node("n1", "s"), storage_class("fast"), claim("db"), user("db", "db"))
    story.at(21, claim("db", selected="n1"), claim("db")).at(45)
    assert "had just failed" in story.why_pending("db")
    assert not bought(story)


def full_node(limit):
    return pool_node("n1", "s"), csi_node("n1", limit), pod("big", 2, on="n1"), storage_class("fast")


def test_new_nodes_are_planned_and_filled_by_the_attach_limit_that_others_have_shown():
    pods = [each for name in "uvwxyz" for each in (claim(name), user(name, name, cpu="100m"))]
    story = pooled(*full_node(2), *pods)
    assert len(bought(story)) == 3
    story.at(30, *map(joins, bought(story))).at(200)
    assert sorted(selected(story).values()) == sorted(2 * [each.launch for each in bought(story)])
    assert len(bought(story)) == 3


def test_nothing_is_bought_for_more_volumes_than_any_node_has_taken():
    story = pooled(*full_node(1), claim("x"), claim("y"), user("db", "x", "y")).at(1000)
    assert not bought(story)
    assert "cannot attach more volumes" in why(story, "pod/db")["headline"]
