"""How a node came to be gone, or why it has not."""

from tests.core.concerns.consolidation.played import Played
from tests.core.explain.asking import why
from tests.support.pools import bought, joins, pool, pool_node
from tests.support.story import Story, event, gone, listed, node, pod, stamp

LABELLED = {"deadreckon.io/consolidate": "true"}


def tainted(story, make, **fields):
    plan = story.sent("node.cordon")[-1].plan
    return make(taints=[{"key": "deadreckon.io/disrupted", "value": plan, "effect": "NoSchedule"}], **fields)


def labelled(**fields):
    return node("n", labels=LABELLED, **fields)


def test_a_replaced_node_tells_its_drain_its_evictions_and_its_successor():
    played = Played(pool(), nodes={"old": ("xl", 3)}).run(300)
    [create], story = played.bought, played.story
    answer = why(story, "node/old")
    cordoned, removed = (stamp(story.times(kind)[0]) for kind in ("node.cordon", "node.remove"))
    assert answer["headline"] == (
        f"It is gone. We began to drain it at {cordoned}: it is replaced by {create.launch}. "
        f"We evicted 1 pod. We removed it at {removed}."
    )
    end = answer["end"]
    assert (end["by"], [each["pod"] for each in end["evictions"]]) == ("us", ["default/old-0"])
    assert [(each["node"], each["type"]) for each in end["replacedBy"]] == [(create.launch, "m")]


def test_a_node_that_somebody_else_deleted_says_so_and_names_the_pods_left():
    story = Story(first := node("n"), pod("p", on="n")).at(9, gone(first))
    answer = why(story, "node/n")
    assert (answer["state"], answer["end"]["by"], answer["end"]["time"]) == ("gone", "other", stamp(9))
    assert answer["sections"][0]["rows"] == [[{"kind": "pod", "name": "default/p"}]]


def test_a_node_that_a_list_lacks_went_before_that_list():
    story = Story(node("n")).at(5, *listed("Node", node("n"))).at(9, *listed("Node")).at(20, *listed("Node"))
    assert f"deleted it before {stamp(9)}, when a list no longer had it" in why(story, "node/n")["headline"]


def test_a_node_that_we_only_drained_was_deleted_by_another():
    story = Story(labelled(), node("other")).at(61)
    story.at(62, tainted(story, labelled)).at(80)
    assert story.sent("node.remove")
    story.at(81, drained := tainted(story, labelled, annotations={"deadreckon.io/drained": "true"}))
    answer = why(story.at(99, gone(drained)), "node/n")
    assert answer["headline"].endswith(f"We left it empty and cordoned, and somebody else deleted it at {stamp(99)}.")
    story.at(100, second := node("n", uid="second")).at(101, gone(second))
    assert why(story, "node/n")["end"]["drain"] is None


def test_a_drain_that_was_called_off_is_not_blamed():
    story = Story(labelled(), node("other")).at(61)
    story.at(62, tainted(story, lambda **fields: node("n", **fields)))
    assert story.sent("node.uncordon")
    assert "no drain or removal of ours" in why(story.at(70, gone(node("n"))), "node/n")["headline"]


def test_the_node_of_an_abandoned_launch_was_removed_by_us():
    story = Story(pool(), pod("web", 3)).at(2)
    [create] = bought(story)
    story.at(30, unready := joins(create, "n", status={"conditions": [{"type": "Ready", "status": "False"}]}))
    story.at(500).at(902).at(903, event("node.delayed", launch=create.launch, message="throttled"))
    assert why(story, "node/n")["deleteError"] == {"time": stamp(903), "message": "throttled"}
    assert "We gave up its launch" in why(story.at(940, gone(unready)), "node/n")["headline"]


def test_a_failed_delete_is_quoted_and_changes_no_decision():
    def story_with(*failure):
        story = Story(pool(), pool_node("n", "s"), event("node.delayed", launch="main-n", message="old")).at(61)
        story.at(62, tainted(story, lambda **fields: pool_node("n", "s", **fields))).at(80)
        assert "deleteError" not in why(story, "node/n")
        return story.at(81, *failure).at(200)

    story, silent = story_with(event("node.delayed", launch="main-n", message="throttled")), story_with()
    assert why(story, "node/n")["headline"].endswith(f"Deleting its machine failed at {stamp(81)}: throttled.")
    assert "its RemovalFailed Event" in why(silent, "node/n")["headline"]
    assert story.commands == silent.commands
