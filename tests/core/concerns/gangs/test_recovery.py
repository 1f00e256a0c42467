import pytest

from tests.support.gangs import gang, member, standing, warned
from tests.support.pools import bought, joins, pool
from tests.support.story import Story, answer, event, gone, node, pod


def half_bound(**fields):
    story = Story(node("n1", 2), *gang("g", 2, **fields))
    return story.at(1, member("g", 0, on="n1", **fields), answer("rejected", "g-1", "n1"))


def reject_until(story, start, end):
    for second in range(start, end, 20):
        story.at(second, answer("rejected", "g-1", "n1"))
    return story


def test_a_rejected_member_keeps_its_place_and_completes_the_gang():
    story = half_bound().at(1.5, pod("rival"))
    assert (standing(story, "g"), warned(story), story.state["counts"]["gangs_partial"]) == (
        "partial",
        ["GangIncomplete"],
        1,
    )
    story.at(3, member("g", 1, on="n1")).at(1000)
    assert (story.times("pod.bind", name="g-1"), standing(story, "g")) == ([0, 2], "running")
    assert (story.sent("pod.evict"), "rival" in story.placed) == ([], False)


def test_if_every_bind_is_rejected_they_start_together_again():
    story = Story(node("n1", 2), *gang("g", 2)).at(1, *(answer("rejected", f"g-{n}", "n1") for n in range(2))).at(5)
    assert (story.times("pod.bind"), warned(story)) == ([0, 0, 2, 2], [])


def test_it_is_released_twice_with_a_pause_and_then_left():
    story, bound = half_bound(), member("g", 0, on="n1")
    for number, second in ((2, 330), (3, 800)):
        reject_until(story, int(story.commands[-1].second) + 5, second)
        story.at(second, gone(bound), member("g", number)).at(second + 125)
        assert story.firsts("pod.bind")[f"g-{number}"] > second + 20
        story.at(second + 126, bound := member("g", number, on="n1"))
    reject_until(story, 930, 2000)
    assert sorted(story.firsts("pod.evict")) == ["g-0", "g-2"]
    assert [code for code in warned(story) if code in ("GangReleased", "GangStuck")] == ["GangReleased"] * 2 + [
        "GangStuck"
    ]
    assert not any(each.data.get("force") for each in story.sent("pod.evict"))


@pytest.mark.parametrize(
    ("fields", "cause"),
    [({"owner": None}, "has no controller"), ({"annotations": {"karpenter.sh/do-not-disrupt": "true"}}, "is marked")],
)
def test_a_member_that_would_be_lost_is_never_released(fields, cause):
    story = Story(node("n1", 2), *gang("g", 2)[::2], member("g", 0, **fields)).at(1, member("g", 0, on="n1", **fields))
    [warning] = reject_until(story, 2, 400).sent("object.warn", code="GangStuck")
    assert (story.sent("pod.evict"), cause in warning.message) == ([], True)


def test_a_gang_that_was_once_whole_is_never_released():
    story = Story(node("n1", 2), *gang("g", 2)).at(1, member("g", 0, on="n1"), lost := member("g", 1, on="n1"))
    assert story.at(2, gone(lost)).at(2000).sent("pod.evict") == []


def test_it_is_not_released_while_a_node_is_on_its_way_for_the_missing_member():
    story = half_bound().at(1.5, pod("intruder", on="n1"), pool()).at(500)
    assert (story.sent("pod.evict"), standing(story, "g")) == ([], "partial")
    [launch] = bought(story)
    assert story.at(501, joins(launch)).placed["g-1"] == launch.launch


def test_an_eviction_that_is_refused_is_not_repeated_for_ever():
    story = reject_until(half_bound(), 5, 1000)
    assert (len(story.sent("pod.evict")), warned(story).count("GangStuck")) == (10, 1)


@pytest.mark.parametrize(("fields", "code"), [({}, "GangReleased"), ({"owner": None}, "GangStuck")])
def test_a_deadline_that_passes_in_shadow_counts_once_the_cluster_is_live_again(fields, code):
    story = Story(node("n1", 2), *gang("g", 2, **fields))
    story.at(1, member("g", 0, on="n1", **fields), gone(member("g", 1)), event("mode.changed", mode="shadow"))
    story.at(1000, event("mode.changed", mode="live")).at(1001)
    assert [each for each in warned(story) if each != "GangIncomplete"] == [code]
