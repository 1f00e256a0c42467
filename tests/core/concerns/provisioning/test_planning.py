"""What is bought for pending pods, and that they land as planned."""

from collections import Counter

import pytest

from deadreckon.core.concerns.provisioning import demand
from tests.core.concerns.provisioning.supplying import HOST, all_join, apart, failed, near, replicas, spread, why_not
from tests.support.pools import ZONE, bought, daemon_set, joins, kind, pool, pool_node, types_bought
from tests.support.story import Story, event, gone, listed, node, observed, pod


def zones_of(story, app):
    zone = {each.launch: each.zone for each in bought(story)}
    return Counter(zone.get(home, home) for name, home in story.placed.items() if name.startswith(f"{app}-"))


def test_two_small_nodes_are_bought_where_one_large_costs_more():
    story = Story(pool(), *replicas("web", 8, 2)).at(5)
    assert types_bought(story) == ["m"] * 4


def test_a_batch_closes_after_a_quiet_second_and_after_ten_at_most():
    assert Story(pool(), pod("a")).at(0.5, pod("b")).at(5).times("node.create") == [1.5]
    story = Story(pool(types=[kind("big", 64, 1)]))
    for n in range(30):
        story.at(1 + n / 2, pod(f"p{n}"))
    assert story.at(20).times("node.create") == [11]


def test_daemon_sets_count_only_on_the_types_that_they_select():
    types = [kind("gpu", 4, 0.1, labels={"accelerator": "yes"}), kind("plain", 4, 0.2), kind("large", 8, 0.9)]
    driver = daemon_set("driver", 1, nodeSelector={"accelerator": "yes"})
    assert types_bought(Story(pool(types=types), driver, pod("a", 4)).at(5)) == ["plain"]
    assert types_bought(Story(pool(types=types), driver, pod("a", 3)).at(5)) == ["gpu"]
    assert types_bought(Story(pool(types=types), driver, gone(driver), pod("a", 4)).at(5)) == ["gpu"]


def test_a_daemon_that_is_yet_to_come_keeps_its_space_from_other_pods():
    story = Story(pool(), daemon_set("agent", 1), pod("a", 3)).at(5)
    [first] = bought(story)
    story.at(10, joins(first, "n1"), pod("late", 1))
    assert story.placed == {"a": "n1"}
    assert story.at(11, pod("agent-1", 1, on="n1", owner="DaemonSet/agent")).cpu("n1") == 4000


def test_a_pod_whose_host_port_a_daemon_holds_everywhere_gets_nothing():
    port = [{"containerPort": 80, "hostPort": 80}]
    story = Story(pool(), daemon_set("ingress", "100m", ports=port), pod("a", ports=port)).at(5)
    assert (bought(story), why_not(story, "a").code) == ([], "DaemonInTheWay")


@pytest.mark.parametrize(
    "spec",
    [apart("db"), {"ports": [{"containerPort": 80, "hostPort": 80}]}, spread("db", HOST)],
    ids=["anti-affinity", "host port", "spread over hosts"],
)
def test_pods_that_must_be_apart_get_a_node_each_and_others_fill_them(spec):
    story = all_join(Story(pool(), *replicas("db", 3, **spec), *replicas("web", 3)).at(5))
    assert types_bought(story) == ["s"] * 3
    assert len({story.placed[f"db-{n}"] for n in range(3)}) == 3
    assert len(story.placed) == 6


def test_a_pod_is_kept_from_those_that_avoid_it_though_it_has_no_rule():
    story = all_join(Story(pool(), *replicas("quiet", 2, **apart("noisy")), *replicas("noisy", 2)).at(5))
    assert types_bought(story) == ["s", "s"]
    assert story.placed["quiet-0"] == story.placed["quiet-1"] != story.placed["noisy-0"] == story.placed["noisy-1"]


def test_members_of_a_stateful_set_are_apart_though_their_labels_differ():
    members = [pod(f"db-{n}", labels={"app": "db", "index": str(n)}, **apart("db")) for n in range(4)]
    assert len(set(all_join(Story(pool(), *members).at(5)).placed.values())) == 4


@pytest.mark.parametrize("order", [1, -1])
def test_spread_pods_end_even_over_zones_whose_nodes_join_one_at_a_time(order):
    story = Story(pool(zones="abc"), *replicas("web", 9, **spread("web"))).at(5)
    for second, create in enumerate(bought(story)[::order], 10):
        story.at(second, joins(create))
    assert zones_of(story.at(100), "web") == {"a": 3, "b": 3, "c": 3}
    assert len(bought(story)) == 3


def test_only_the_zone_that_holds_a_spread_back_gets_a_node():
    nodes = [node(name, cpu, labels={ZONE: name}) for name, cpu in (("a", 8), ("b", 8), ("c", 0))]
    story = Story(pool(zones="abc"), *nodes, *replicas("web", 12, **spread("web"))).at(5).at(100)
    assert [(each.data["type"], each.zone) for each in bought(story)] == [("m", "c")]
    assert zones_of(all_join(story, 101), "web") == {"a": 4, "b": 4, "c": 4}


def test_nothing_is_bought_for_a_spread_that_waits_on_a_zone_that_no_pool_has():
    story = Story(pool(zones="a"), node("z", 0, labels={ZONE: "z"}), *replicas("web", 8, **spread("web"))).at(5)
    assert types_bought(story.at(200)) == ["s"]
    assert why_not(story, "web-7").code == "RulesUnmet"


def test_pods_that_avoid_each_others_zone_get_as_many_as_there_are_zones():
    story = all_join(Story(pool(zones="ab"), *replicas("db", 3, **apart("db", ZONE))).at(5)).at(200)
    assert sorted(each.zone for each in bought(story)) == ["a", "b"]
    assert len(story.placed) == 2


def test_a_pod_is_bought_a_node_in_the_zone_of_those_it_must_be_near():
    cache = pod("cache", 2, on="n1", labels={"app": "cache"})
    story = Story(pool(zones="abc"), node("n1", 2, labels={ZONE: "c"}), cache, pod("a", **near("cache", ZONE))).at(5)
    assert [each.zone for each in bought(story)] == ["c"]


@pytest.mark.parametrize("key", [HOST, ZONE])
def test_pending_pods_that_must_be_together_are_planned_together(key):
    story = Story(pool(zones="abc"), *replicas("side", 3, 2, **near("main", key)), *replicas("main", 1, 2)).at(5)
    assert len({each.zone for each in bought(story)}) == 1
    assert len(all_join(story).placed) == 4
    assert key == ZONE or types_bought(story) == ["l"]


@pytest.mark.parametrize("outcome", ["joins", "fails"])
def test_a_pod_that_others_were_planned_near_waits_for_its_launch_while_that_lasts(outcome):
    story = Story(pool(), pod("main", labels={"app": "main"}), pod("side", 3, **near("main", ZONE))).at(5)
    [create] = bought(story)
    assert story.at(10, node("elsewhere", 4, labels={ZONE: "z"})).placed == {}
    story.at(11, joins(create) if outcome == "joins" else failed(create, "NoCapacity"))
    assert story.placed == dict.fromkeys(["main", "side"], create.launch if outcome == "joins" else "elsewhere")


def test_nodes_that_could_be_anywhere_are_shared_over_the_zones():
    story = Story(pool(zones="abc"), pool_node("old", "s"), pod("there", 2, on="old"), *replicas("web", 5, 4)).at(5)
    assert Counter(each.zone for each in bought(story)) == {"a": 1, "b": 2, "c": 2}


def test_a_bound_volume_decides_the_zone():
    term = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["b"]}]}
    volume = observed("pv", "disk", spec={"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}})
    claim = observed("pvc", "data", spec={"volumeName": "disk"}, status={"phase": "Bound"})
    story = Story(pool(zones="abc"), pod("db", volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]))
    assert bought(story.at(30)) == []
    assert [each.zone for each in bought(story.at(31, volume, claim).at(45))] == ["b"]


@pytest.mark.parametrize(("keeps", "expected"), [(True, "arm"), (False, "x86")])
def test_what_a_pod_prefers_is_bought_unless_the_policy_says_otherwise(keeps, expected):
    types = [kind("x86", 4, 0.1), kind("arm", 4, 0.2, labels={"kubernetes.io/arch": "arm64"})]
    term = {"matchExpressions": [{"key": "kubernetes.io/arch", "operator": "In", "values": ["arm64"]}]}
    prefers = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "preference": term}]}}
    story = Story(pool(types=types), pod("a", affinity=prefers), provisioning={"keepPreferences": keeps})
    assert types_bought(story.at(5)) == [expected]


def test_a_soft_spread_gets_its_zones():
    story = Story(pool(zones="ab"), *replicas("web", 4, **spread("web", when="ScheduleAnyway"))).at(5)
    assert zones_of(all_join(story), "web") == {"a": 2, "b": 2}


def test_the_cheapest_pool_whose_taints_are_tolerated_wins():
    spot = pool("spot", [kind("s", 2, 0.01)], taints=[{"key": "spot", "effect": "NoSchedule"}])
    assert [each.pool for each in bought(Story(pool(), spot, pod("a")).at(5))] == ["main"]
    tolerant = pod("a", tolerations=[{"key": "spot", "operator": "Exists"}])
    assert [each.pool for each in bought(Story(pool(), spot, tolerant).at(5))] == ["spot"]


def test_a_dry_pool_never_keeps_a_pod_from_one_that_buys():
    story = Story(pool(), pool("trial", [kind("huge", 64, 0.01)], dryRun=True), pod("a"), pod("giant", 40)).at(5)
    assert types_bought(story) == ["s"]
    assert [each.pods for each in story.sent("node.propose")] == [["default/giant"]]


def test_a_mac_is_planned_for_two_vms():
    macs = pool(types=[kind("mac", 12, 1)], labels={"kubernetes.io/os": "darwin"})
    assert types_bought(Story(macs, *replicas("build", 5)).at(5)) == ["mac"] * 3


def test_under_a_limit_the_higher_priority_is_served_and_the_rest_are_told_once():
    story = Story(pool(limits={"cpu": "4"}), *replicas("low", 2, 4), pod("high", 4, priority=9)).at(5).at(200)
    assert all_join(story, 201).placed.keys() == {"high"}
    [warning] = story.sent("object.warn", code="NothingToBuy")
    assert warning.name == "low-0"
    assert "cpu" in warning.message


@pytest.mark.parametrize(
    ("spec", "code", "words"),
    [
        ({"cpu": 17}, "TooLarge", "has 16"),
        ({"nodeSelector": {"disk": "ssd"}}, "NoTypeSuits", "node affinity/selector (4 offers)"),
        ({"schedulingGates": [{"name": "quota"}]}, "Gated", "gate"),
        ({"annotations": {"deadreckon.io/checks": "migrate"}}, "ChecksPending", "checks"),
        ({"schedulerName": "other"}, "OtherScheduler", "buysFor"),
    ],
)
def test_it_says_why_nothing_is_bought(spec, code, words):
    story = Story(pool(), pod("a", **spec)).at(30)
    assert bought(story) == []
    assert (why_not(story, "a").code, words in str(why_not(story, "a"))) == (code, True)


def test_a_node_is_bought_soon_after_the_checks_pass():
    labels = {"app.kubernetes.io/name": "shop", "app.kubernetes.io/version": "1"}
    story = Story(pool(), pod("a", labels=labels, annotations={"deadreckon.io/checks": "migrate"})).at(30)
    passed = event(
        "check.reported", namespace="default", workload="shop", version="1", check="migrate", status="succeeded"
    )
    assert story.at(31, passed).at(40).times("node.create") == [32]


def test_a_planned_pod_takes_space_that_is_freed_first():
    old = pod("old", 4, on="n1")
    story = Story(pool(), node("n1", 4), old, pod("a", 4)).at(5).at(10, gone(old)).at(100)
    assert story.placed == {"a": "n1"}
    assert [each.launch for each in story.sent("node.abandon")][:1] == [bought(story)[0].launch]


def test_the_oldest_pods_take_whichever_node_joins_first():
    story = Story(pool(types=[kind("m", 4, 1)]), *(pod(f"p{n}", 4, owner="Job/j", created=n) for n in range(3))).at(5)
    story.at(10, joins(bought(story)[2], "first"))
    assert story.placed == {"p0": "first"}
    story.at(11, *map(joins, bought(story)[:2])).at(200)
    assert (len(story.placed), len(bought(story))) == (3, 3)


def test_a_node_with_an_unknown_daemon_takes_what_it_can_and_the_rest_get_another():
    story = Story(pool(), *replicas("web", 4)).at(5)
    story.at(10, joins(bought(story)[0], "n1"), pod("surprise", 1, on="n1", owner="DaemonSet/surprise")).at(15)
    assert (len(story.placed), types_bought(story)) == (3, ["m", "s"])


def test_headroom_is_bought_taken_by_any_pod_and_bought_again():
    story = all_join(Story(pool(headroom={"count": 2, "requests": {"cpu": "2"}})).at(5))
    assert types_bought(story.at(200)) == ["m"]
    assert story.at(201, pod("a", 2)).times("pod.bind") == [201]
    assert types_bought(story.at(300)) == ["m", "s"]


def test_headroom_is_bought_again_when_its_new_node_is_interrupted():
    declared = pool(zones=["a", "b"], headroom={"count": 1, "requests": {"cpu": "1"}})
    story = Story(declared, daemon_set("agent", "100m")).at(5)
    [first] = bought(story)
    story.at(6, joins(first)).at(10, event("node.interrupted", launch=first.launch)).at(20)
    assert (len(bought(story)), story.sent("object.warn", code="HeadroomUnusable")) == (2, [])


def test_a_node_that_gives_no_headroom_is_not_bought_in_a_loop():
    story, joined = Story(pool(headroom={"count": 1, "requests": {"cpu": "2"}}, disruption={"consolidate": "never"})), 0
    for second in range(5, 3600, 60):
        fresh = bought(story)[joined:]
        joined += len(fresh)
        story.at(second, *(joins(each, taints=[{"key": "odd", "effect": "NoSchedule"}]) for each in fresh))
    assert len(bought(story)) == 3
    assert story.sent("object.warn", code="HeadroomUnusable")


def run_live(story, until):
    """An entry at each deadline. The story's twin is restored before each, in the middle of the plan."""
    while (second := (story.model.next_deadline() - story.entries[0].time) / 1e6) <= until:
        story.at(second)


def test_a_live_plan_is_sliced_and_pods_are_bound_in_between(monkeypatch):
    monkeypatch.setattr("deadreckon.core.concerns.provisioning.batches.SLICE", 1)
    pods = [*replicas("web", 9, 3, **spread("web")), *replicas("job", 7, 2)]
    story = Story(pool(zones="abc"), *listed("Node", node("n1", 1)), *listed("Pod", *pods), live=True)
    story.at(1).at(1.001).at(1.002, pod("quick", 1))
    assert (story.placed, bought(story)) == ({"quick": "n1"}, [])
    run_live(story, 5)
    assert len(all_join(story).placed) == 17


@pytest.mark.parametrize("bound", ["MOST_LINES", "MOST_PODS"])
def test_a_batch_past_a_bound_is_planned_in_rounds_that_share_their_nodes(monkeypatch, bound):
    monkeypatch.setattr(demand, bound, 3)
    hopeless = [pod(f"giant-{n}", 99, priority=1) for n in range(4)]
    story = Story(pool(types=[kind("xl", 16, 1)]), *hopeless, *(pod(f"p{n}", 2) for n in range(16))).at(5)
    assert (types_bought(story), len(all_join(story).placed)) == (["xl", "xl"], 16)
