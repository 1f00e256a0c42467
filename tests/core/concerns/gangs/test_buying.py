import pytest

from tests.support.gangs import LABEL, REQUIRED, gang, group, member, standing
from tests.support.pools import ZONE, bought, joins, kind, pool
from tests.support.story import Story, event, gone, node, pod

SMALL = [kind("s", 2, 0.08)]


def test_it_buys_all_that_it_lacks_at_once_and_keeps_its_places_until_the_last_node_joins():
    story = Story(pool(types=SMALL), node("n1", 2), *gang("g", 3, 2)).at(1)
    first, second = bought(story)
    assert (standing(story, "g"), "Nodes are being bought" in story.why_pending("g-0")) == ("buying", True)
    story.at(30, joins(first)).at(400, pod("rival", nodeSelector={"kubernetes.io/hostname": "n1"})).at(
        500, joins(second)
    )
    assert (story.firsts("pod.bind"), len(bought(story))) == (dict.fromkeys(["g-0", "g-1", "g-2"], 500), 2)


def test_it_buys_nothing_if_the_limits_allow_only_a_part_or_members_are_missing():
    story = Story(pool(types=SMALL, limits={"cpu": 4}), *gang("g", 3, 2), *gang("few", 3)[:2]).at(100)
    assert bought(story) == []
    assert len(bought(story.at(101, pool(types=SMALL, limits={"cpu": 6})))) == 3


def test_it_buys_in_one_zone_and_counts_what_is_free_there():
    events = [pool(types=SMALL, zones="abc"), node("n1", 2, labels={ZONE: "b"})]
    story = Story(*events, *gang("g", 3, 2, annotations={REQUIRED: ZONE})).at(1)
    assert [each.zone for each in bought(story)] == ["b", "b"]
    assert len(story.at(30, *map(joins, bought(story))).placed) == 3


def test_nothing_is_bought_for_a_rack_that_no_pool_knows():
    assert bought(Story(pool(), *gang("g", 2, annotations={REQUIRED: "rack"})).at(100)) == []


def test_min_resources_are_bought_and_those_nodes_are_not_abandoned():
    story = Story(pool(types=SMALL), group("g", 1, minResources={"cpu": 6}), member("g", 0, 2)).at(200)
    assert (len(bought(story)), story.sent("node.abandon")) == (3, [])
    story.at(201, *map(joins, bought(story))).at(202, member("g", 1, 2), member("g", 2, 2)).at(300)
    assert (len(story.placed), len(bought(story))) == (3, 3)


def test_a_failed_launch_is_replaced():
    story = Story(pool(types=[*SMALL, kind("m", 4, 0.5)]), *gang("g", 2, 2)).at(1)
    kept, failed = bought(story)
    story.at(10, event("node.failed", launch=failed.launch, code="NoCapacity")).at(12)
    assert len(story.at(40, joins(kept), joins(bought(story)[2])).placed) == 2


def test_a_launch_that_cannot_be_replaced_gives_the_others_up_and_buying_backs_off():
    story = Story(pool(types=SMALL), *gang("g", 2, 2)).at(1)
    ended = set()
    for second in range(10, 4000, 50):
        failing = [*bought(story)[::2], *story.sent("node.abandon")]
        codes = {each.launch: "Abandoned" if each.type == "node.abandon" else "NoCapacity" for each in failing}
        story.at(
            second, *(event("node.failed", launch=each, code=codes[each]) for each in sorted(codes.keys() - ended))
        )
        ended |= codes.keys()
    assert bought(story)[1].launch in story.firsts("node.abandon", "launch")
    assert len(bought(story)) <= 20


def test_its_launches_are_abandoned_when_a_member_is_deleted():
    story = Story(pool(types=SMALL), *(events := gang("g", 2, 2))).at(1).at(5, gone(events[1])).at(100)
    assert len(story.firsts("node.abandon", "launch")) == 2


def test_a_dry_run_proposes_once_and_a_running_gangs_member_is_bought_for_alone():
    story = Story(pool(types=SMALL, dryRun=True), *gang("g", 2, 2)).at(500)
    assert (len(story.sent("node.propose")), bought(story), standing(story, "g")) == (2, [], "blocked")
    story = Story(pool(types=SMALL), node("n1", 2), *gang("g", 1, 2, on="n1"), member("g", 1, 2)).at(100)
    [launch] = bought(story)
    assert story.at(101, joins(launch)).placed == {"g-1": launch.launch}


@pytest.mark.parametrize("ready", ["True", "False"])
def test_a_launch_is_replaced_once_another_has_a_node_though_the_members_have_rules_about_each_other(ready):
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {LABEL: "g"}}}
    apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    story = Story(pool(types=[*SMALL, kind("m", 4, 0.5)]), *gang("g", 2, 2, affinity=apart)).at(1)
    first, failed = bought(story)
    story.at(5, joins(first, status={"conditions": [{"type": "Ready", "status": ready}]}))
    story.at(10, event("node.failed", launch=failed.launch, code="NoCapacity")).at(12)
    assert (len(story.at(40, joins(first), joins(bought(story)[2])).placed), len(bought(story))) == (2, 3)
