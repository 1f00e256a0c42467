import pytest

from deadreckon.console.cli.command_lines import describe
from deadreckon.core.explain.answer import Subject
from deadreckon.core.explain.inquiry import Unknown, search
from deadreckon.core.model import Model
from tests.core.concerns.provisioning.supplying import audited
from tests.core.explain.asking import said, why
from tests.support.pools import bought, daemon_set, joins, pool, pool_node
from tests.support.story import Story, event, node, pod, stamp


def ordered(*others, **fields):
    """An m for the pod web, at second 1."""
    story = Story(pool(**fields), node("tiny", 1), pod("web", 3), *others).at(2)
    [create] = bought(story)
    return story, create


def types(answer):
    return [each["type"] for each in sorted(answer["events"] + answer["commands"], key=lambda each: each["time"])]


def test_a_pending_pod_is_told_of_its_node_and_gets_no_other_advice():
    story, create = ordered()
    answer = why(story, "pod/web")
    assert answer["state"] == "pending"
    assert answer["headline"].endswith("A node is coming for it: m in a at 0.15 an hour.")
    launch = answer["buying"]["launch"]
    assert (launch["launch"], launch["since"], launch["deadline"]) == (create.launch, stamp(1), stamp(901))
    assert "Second came l at 0.31 an hour." in said(answer)
    assert answer["remedies"] == []
    assert "What would let it fit" not in said(answer)
    assert "node.create" in types(answer)


def test_a_pod_whose_node_has_registered_is_still_told_of_it():
    story, create = ordered()
    story.at(30, joins(create, "n1", status={"conditions": [{"type": "Ready", "status": "False"}]}))
    assert "Its Node n1 has registered" in said(why(story, "pod/web"))
    assert "but is not Ready" in said(why(story, "node/n1"))


def test_a_pod_in_a_batch_is_told_that_nothing_is_bought_yet():
    assert why(Story(pool(), pod("web", 3)), "pod/web")["buying"]["state"] == "planning"


@pytest.mark.parametrize(("cpu", "fields", "cause"), [(64, {}, "type"), (3, {"limits": {"cpu": 2}}, "limit")])
def test_a_pod_and_its_pool_say_why_nothing_can_be_bought(cpu, fields, cause):
    story = Story(pool(**fields), pod("web", cpu)).at(2)
    answer = why(story, "pod/web")
    assert answer["buying"]["state"] == "impossible"
    assert cause in answer["headline"].partition("No node can be bought for it")[2]
    [group] = why(story, "pool/main")["unbuyable"]
    assert (group["pod"], group["code"]) == ("default/web", answer["buying"]["reason"]["code"])


def test_a_dry_run_says_what_it_would_have_bought():
    story = Story(pool(dryRun=True), node("tiny", 1), pod("web", 3)).at(2)
    answer = why(story, "pod/web")
    assert answer["headline"].endswith("But for a dry run, we would buy m in a at 0.15 an hour.")
    assert answer["remedies"]
    assert "it would buy 1 node at 0.15 an hour" in why(story, "pool/main")["headline"]
    assert story.state["pools"]["main"]["price"] == 0


def test_the_history_says_what_a_node_was_bought_for():
    story, create = ordered()
    story.at(3, event("node.delayed", launch=create.launch, message="timed out"))
    assert "The provider's last error: timed out." in why(story, f"launch/{create.launch}")["headline"]
    story.at(4, event("node.created", launch=create.launch, machine="i-1"))
    assert "has created its machine" in why(story, f"launch/{create.launch}")["headline"]
    story.at(41, joins(create, "n1")).at(42, pod("web", 3, on="n1"), pod("later", "900m", on="n1"))
    assert why(story, "pod/web")["headline"].endswith("That node was bought for it: m in a at 0.15 an hour.")
    assert "buying" not in why(story, "pod/later")
    of_node = why(story, "node/n1")
    assert "It was ordered for default/web." in said(of_node)
    assert of_node["buying"]["offer"]["price"] == 0.15
    assert {"node.create", "node.created"} <= set(types(of_node))
    assert why(story, f"launch/{create.launch}")["headline"] == "It joined as n1, 40 s after it was ordered."


def test_a_launch_that_failed_is_explained_from_the_history_and_its_pool_shows_the_type_as_left_alone():
    story, create = ordered(limits={"cpu": 32, "price": 1})
    story.at(3, event("node.failed", launch=create.launch, code="NoCapacity", message="none left")).at(6)
    answer = why(story, f"launch/{create.launch}")
    assert (answer["state"], answer["headline"]) == ("failed", "It failed, and has no machine: NoCapacity: none left.")
    assert "node.failed" in types(why(story, "pod/web"))
    of_pool = why(story, "pool/main")
    assert [each["type"] for each in of_pool["pool"]["leftAlone"]] == ["m"]
    assert [each["type"] for each in of_pool["launches"]] == ["l"]
    assert {each["text"] for each in of_pool["pool"]["limits"]} == {"cpu 8 of 32", "price 0.31 of 1.00"}
    assert types(of_pool) == ["pool.declared", "node.create", "node.failed", "node.create"]


def test_a_launch_that_never_joined_says_that_it_was_given_up():
    story, create = ordered()
    story.at(500).at(902)
    assert why(story, f"launch/{create.launch}")["state"] == "abandoning"
    story.at(903, event("node.failed", launch=create.launch, code="Abandoned"))
    assert why(story, f"launch/{create.launch}")["state"] == "abandoned"


def test_a_pool_gives_its_nodes_its_price_and_its_headroom():
    headroom = {"count": 2, "requests": {"cpu": 1}}
    story = Story(pool(headroom=headroom), pool_node("a", "s"), pool_node("b", "s"), pool_node("c", "l", zone="z"))
    answer = why(story, "pool/main")
    assert answer["headline"] == "It has 3 nodes, at 0.16 an hour. Note: no price for c."
    assert answer["headroom"]["lacking"] == 0


def test_pools_and_launches_have_no_namespace_and_can_be_searched_for():
    story, create = ordered()
    assert Subject.parse("nodepools/main") == ("pool", "", "main")
    assert search(story.model, "main", 5) == ["pool/main", f"launch/{create.launch}"]
    with pytest.raises(Unknown, match="did you mean pool/main"):
        why(story, "pool/mian")


def test_the_summary_lists_launches_and_counts_no_planned_pod_as_reserved():
    story, create = ordered(daemon_set("agent", "100m"))
    state = story.state
    assert (state["counts"]["pending"], state["counts"]["reserved"]) == (1, 0)
    assert state["launches"][create.launch]["pods"] == ["default/web"]
    assert (state["pools"]["main"]["launching"], state["pools"]["main"]["price"]) == (1, 0.15)


def test_a_replays_line_has_the_type_the_zone_and_the_price():
    story, create = ordered()
    model = Model("test")
    [line] = [describe(each) for entry in story.entries for each in model.step(entry) if each.type == "node.create"]
    assert f"{create.launch}: m in a at 0.15 an hour" in line


@pytest.mark.parametrize(
    ("mode", "says"), [("live", "No node is bought for it"), ("shadow", "Live, nothing would be bought for it")]
)
def test_another_schedulers_pod_is_told_that_no_pool_buys_for_it(mode, says):
    def headline(**fields):
        waiting = pod("web", 3, schedulerName="other")
        refused = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
        waiting["data"]["status"]["conditions"].append(refused)
        return why(Story(event("mode.changed", mode=mode), pool(**fields), waiting).at(2), "pod/web")["headline"]

    assert headline().endswith(f"{says}: no pool has other in its buysFor.")
    assert headline(buysFor=["other"]).endswith("m in a at 0.15 an hour.")


def test_a_leaked_machine_is_not_on_the_way():
    story = audited(Story(pool()), 1, listing=[{"launch": "main-stray", "type": "m", "zone": "a"}])
    assert why(story, "pool/main")["headline"] == (
        "It has 0 nodes, at 0.15 an hour. "
        "Note: its provider lists 1 machine with no ready Node and no order, perhaps leaked."
    )
    assert "It may have leaked" in why(story, "launch/main-stray")["headline"]


def test_a_pool_says_when_its_back_off_has_ended():
    story, create = ordered()
    story.at(3, event("node.failed", launch=create.launch, code="Denied")).at(6)
    story.at(7, event("node.failed", launch=bought(story)[-1].launch, code="Denied"))
    during = why(story, "pool/main")
    assert (during["state"], "has ended" in during["headline"]) == ("closed", False)
    after = why(story.at(200), "pool/main")
    assert (after["state"], "Its back-off has ended" in after["headline"]) == ("open", True)
