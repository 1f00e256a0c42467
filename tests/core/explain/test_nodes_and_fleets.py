from deadreckon.history.savings import savings
from tests.core.explain.asking import fingerprint, said, why
from tests.support.story import Story, ask, budget, event, fleet, gone, node, pod, serving

LABELLED = {"deadreckon.io/consolidate": "true"}


def saved(story):
    before = fingerprint(story.model)
    answer = savings("test", story.model.rows()).to_json()
    assert fingerprint(story.model) == before
    return answer


def test_a_node_lists_everything_that_blocks_its_consolidation():
    kept = pod("kept", on="n", annotations={"karpenter.sh/do-not-disrupt": "true"})
    found = why(Story(node("n"), node("other"), pod("bare", on="n", owner=None), kept), "node/n")
    assert found["state"] == "blocked"
    assert found["consolidation"]["blockers"] == [
        "default/bare has no controller",
        "default/kept is marked karpenter.sh/do-not-disrupt",
    ]
    assert found["consolidation"]["waits"] == ["it lacks the label deadreckon.io/consolidate=true"]


def test_a_pod_that_cannot_move_says_what_rules_out_the_other_nodes():
    story = Story(node("n"), node("other"), pod("p", on="n", nodeSelector={"kubernetes.io/hostname": "n"}))
    found = why(story, "node/n")
    assert found["headline"] == "It cannot be consolidated: default/p fits on no other node."
    assert "it wants kubernetes.io/hostname=n" in said(found)


def test_a_node_is_followed_from_its_quiet_period_through_its_drain():
    candidate = node("n", labels=LABELLED)
    story = Story(candidate, node("other"), pod("p", on="n"))
    found = why(story, "node/n")
    assert found["headline"] == "Its 1 pod would fit elsewhere, but its pods changed less than 60 s ago."
    found = why(story.at(61), "node/n")
    assert (found["state"], found["consolidation"]["moves"]) == ("draining", {"default/p": "other"})
    assert [each["type"] for each in found["commands"]] == ["node.cordon"]
    assert why(story, "node/other")["pods"] == [{"pod": "default/p", "standing": "reserved", "holds": []}]
    assert why(story.at(62, gone(candidate)), "node/n")["state"] == "gone"


def test_a_fleet_and_its_rooms_say_what_a_rollout_waits_for():
    story = Story(node("n1"), *serving("duel-a"), *serving("duel-b", status="occupied"), fleet("v1", 2))
    story.at(1, ask("match-1")).at(2, fleet("v2", 2))
    found = why(story, "fleet/duel")
    assert found["state"] == "RollingOut"
    assert "2 of them must finish a match first" in found["headline"]
    room = why(story, "room/duel-a")
    assert room["headline"].startswith("It is allocated to request match-1")
    assert "It is old: the fleet is at v2. It is replaced after its match." in said(room)
    assert "room.allocate" in [each["type"] for each in room["commands"]]
    new = story.sent("room.create")[0].room
    assert why(story, f"room/{new}")["headline"] == "It is starting: its pod is not yet seen."


def test_autoscaling_shows_its_reckoning():
    story = Story(
        node("n1"), *serving("duel-a", status="occupied"), fleet("v1", 0, autoscaling={"buffer": 2, "max": 9})
    )
    assert "With 1 occupied, buffer 2, min 0 and max 9, it needs 3." in said(why(story, "fleet/duel"))


def test_savings_run_to_the_end_on_unlabelled_nodes_and_the_moves_fit():
    nodes = [node(f"n{i}", has={"nvidia.com/gpu": 1}) for i in range(6)]
    pods = [pod(f"p{i}", 3, on=f"n{i}") for i in range(6)]
    agents = [pod(f"agent{i}", 1, on=f"n{i}", owner="DaemonSet/agent") for i in range(6)]
    found = saved(Story(*nodes, *pods, *agents))
    assert found["saved"] == {"nodes": 3, "cpu": 24_000, "memory": 96 * 2**30, "nvidia.com/gpu": 3}
    assert found["unlabelled"] == sorted(found["emptied"])
    homes = [found["moves"].get(f"default/p{i}", f"n{i}") for i in range(6)]
    assert sorted(homes) == sorted([*found["kept"]] * 2)


def test_savings_name_what_keeps_each_other_node():
    story = Story(
        *map(node, ("bare", "budgeted", "free")),
        node("cordoned", unschedulable=True),
        node("control", labels={"node-role.kubernetes.io/control-plane": ""}),
        pod("a", on="bare", owner=None),
        pod("b", on="budgeted", labels={"app": "db"}),
        pod("c", on="free"),
        budget("db", 0, app="db"),
    )
    found = saved(story)
    assert found["emptied"] == ["free"]
    assert found["kept"] == {
        "bare": "default/a has no controller",
        "budgeted": "default/b would exceed the PodDisruptionBudget default/db",
        "control": "it runs the control plane",
        "cordoned": "it is cordoned or not ready",
    }
    assert [note.split(",")[0] for note in found["notes"]] == ["The source has no PersistentVolumes"]


def test_savings_say_when_the_policy_would_never_let_a_node_go():
    policy = {"maxUnderusedNodes": 0, "windows": [{"reasons": ["underused"]}]}
    notes = saved(Story(node("n"), consolidation=policy))["notes"]
    assert [note.split()[8] for note in notes if "never let" in note] == ["empty", "underused"]


def test_advice_says_which_pods_in_the_way_are_marked_against_disruption():
    marked = pod("db", 8, on="n", annotations={"karpenter.sh/do-not-disrupt": "true"})
    found = why(Story(node("n"), marked, pod("p")), "pod/p")
    assert "remove or move default/db (marked against disruption: default/db)" in repr(found["remedies"])


def test_savings_count_assumed_pods_as_landed_and_a_drain_under_way_as_done():
    shadow = Story(event("mode.changed", mode="shadow"), node("a"), node("b"), pod("p"), pod("q"))
    assert set(shadow.placed.values()) == {"a", "b"}
    assert saved(shadow)["saved"]["nodes"] == 1
    draining = Story(node("n", labels=LABELLED), node("other"), pod("p", on="n")).at(61)
    assert draining.sent("node.cordon")
    assert saved(draining)["moves"] == {"default/p": "other"}


def test_why_and_savings_say_what_each_move_costs():
    story = Story(
        node("n"),
        node("n1"),
        pod("ballast", on="n1", owner=None),
        *(pod(f"web-{on}", on=on, owner="ReplicaSet/web") for on in ("n", "n1")),
        pod("alone", on="n", volumes=[{"name": "cache", "emptyDir": {}}]),
        pod("job", on="n", owner="Job/j", annotations={"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"}),
        fleet("v1", 1),
        *serving("duel-a", on="n"),
    )
    asked, estimated = why(story, "node/n"), saved(story)
    assert asked["consolidation"]["costs"] == estimated["costs"]
    assert {pod: [cost["code"] for cost in costs] for pod, costs in estimated["costs"].items()} == {
        "default/web-n": ["Restart"],
        "default/alone": ["Restart", "OnlyReplica", "ScratchLost"],
        "default/job": ["Restart", "WorkLost"],
        "default/duel-a": ["ReplacedFirst"],
    }
    assert "a restart; downtime: no other replica is ready; its emptyDir data" in said(asked)
    assert "For 3 pods: a restart." in said(estimated)


def test_a_block_that_never_lifts_leads_and_says_so():
    job = pod("a-job", on="n", owner="Job/j")
    passing = Story(node("n"), node("other"), job)
    assert "by itself" not in repr([why(passing, "node/n"), saved(passing)])
    lasting = passing.at(1, pod("bare", on="n", owner=None))
    assert why(lasting, "node/n")["headline"] == (
        "It cannot be consolidated: default/bare has no controller, and 1 more. That will not lift by itself."
    )
    assert "a pod has no controller (will not lift by itself)" in said(saved(lasting))
