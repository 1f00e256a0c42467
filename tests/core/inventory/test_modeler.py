import pytest

from deadreckon.core.kernel import state
from deadreckon.schemas.intake import admit
from tests.support.story import Story, answer, event, gone, listed, node, pod


@pytest.fixture
def story():
    """`first` is assumed on the only node; `second` has no room beside it."""
    return Story(node("n1", 5)).at(1, pod("first", 3)).at(2, pod("second", 3))


def test_an_assumed_pod_is_charged_and_its_bind_repeats_until_it_is_seen(story):
    story.at(70)
    assert story.times("pod.bind") == [1, 31, 61]
    assert story.why_pending("second") == "0/1 nodes are available: 1 Insufficient cpu."
    assert story.state["nodes"]["n1"]["assumed"]["cpu"] == 3000
    story.at(71, pod("first", 3, on="n1")).at(500)
    assert story.times("pod.bind") == [1, 31, 61]
    assert (story.cpu("n1"), story.state["nodes"]["n1"]["assumed"]["cpu"]) == (3000, 0)


@pytest.mark.parametrize(
    "evidence",
    [
        lambda: answer("rejected", "first", "n1"),
        lambda: gone(pod("first", 3)),
        lambda: pod("first", 3, on="far-away"),
        lambda: pod("first", 3, phase="Failed"),
    ],
)
def test_evidence_lifts_the_charge(story, evidence):
    assert story.at(5, evidence()).firsts("pod.bind")["second"] == 5


@pytest.mark.parametrize(
    "hearsay",
    [
        lambda: [answer("unknown", "first", "n1")],
        lambda: [answer("rejected", "first", "another-node")],
        lambda: [answer("rejected", "first", "n1", command="test/0/9")],
        lambda: [answer("succeeded", "first", "n1"), answer("rejected", "first", "n1")],
        lambda: [pod("first", 3, terminating=True)],
        lambda: [pod("first", 3, labels={"new": "label"})],
        lambda: [gone(node("n1")), node("n1", 5, uid="reborn")],
    ],
)
def test_nothing_else_does(story, hearsay):
    assert story.at(5, *hearsay()).at(900).placed == {"first": "n1"}


def test_a_rejection_counts_only_if_it_answers_the_latest_copy(story):
    earlier, latest = story.at(31).sent("pod.bind")
    assert "second" not in story.at(32, answer("rejected", "first", "n1", command=earlier.id)).placed
    assert "second" in story.at(33, answer("rejected", "first", "n1", command=latest.id)).placed


def test_backoff_doubles_up_to_its_limit():
    story = Story(node("n1"), pod("p"))
    for second in range(20, 140, 20):
        story.at(second, answer("rejected", "p", "n1"))
    assert story.at(140).times("pod.bind") == [0, 21, 42, 64, 88, 110, 130]


def test_old_news_changes_nothing():
    stale_pod, stale_node = pod("p", 1, on="n1"), node("n1", 2)
    story = Story(pod("p", 4, on="n1"), node("n1", 8)).at(1, stale_pod, stale_node, pod("q", 4))
    assert (story.cpu("n1"), story.placed) == (8000, {"q": "n1"})


def test_a_deletion_that_overtakes_the_pod_is_final():
    late = pod("p")
    assert Story(node("n1"), gone(late)).at(1, late, pod("p")).commands == []


def test_a_deleted_node_is_not_revived_by_a_late_observation():
    late = node("n1")
    assert Story(late, gone(late)).at(1, late, pod("p")).placed == {}


def test_the_namesake_with_the_higher_version_wins_in_either_order():
    old, new = pod("db", 2, uid="old", on="n1"), pod("db", 3, uid="new", on="n1")
    assert Story(node("n1"), old, new, old).cpu("n1") == Story(node("n1"), new, old).cpu("n1") == 3000


def test_a_manifest_gets_defaults_and_may_be_applied_again():
    container = {"name": "c", "resources": {"limits": {"cpu": "1500m"}}}
    manifest = event(
        "pod.observed", metadata={"name": "p"}, spec={"schedulerName": "deadreckon", "containers": [container]}
    )
    story = Story(node("n1"), manifest).at(1, {**manifest, "type": "pod.deleted"}).at(2, manifest)
    assert story.times("pod.bind", namespace="default") == [0, 2]
    assert story.cpu("n1") == 1500


def test_pods_count_before_their_node_is_known_and_while_terminating():
    story = Story(pod("x", 6, on="n1", terminating=True, schedulerName="other")).at(1, node("n1"), pod("p", 3))
    assert story.placed == {}


def test_the_queue_goes_by_priority_then_age_then_name():
    pods = [pod("b", created=-5), pod("a", created=-5), pod("old", created=-9), pod("urgent", priority=1)]
    assert list(Story(node("n1"), *pods).placed) == ["urgent", "old", "a", "b"]


def test_a_gated_pod_waits_for_its_last_gate():
    story = Story(node("n1"), pod("p", schedulingGates=[{"name": "example.com/quota"}])).at(9, pod("p"))
    assert story.firsts("pod.bind") == {"p": 9}


def test_the_message_is_sent_again_only_when_it_changes():
    story = Story(node("n1", 1), pod("p", 2), pod("q", 2)).at(1, node("n1", 1), pod("p", 2)).at(2, node("n2", 1))
    assert story.times("pod.unschedulable", name="p") == story.times("pod.unschedulable", name="q") == [0, 2]


def test_a_stuck_pod_that_gains_a_toleration_is_tried_again():
    story = Story(node("n1", taints=[{"key": "gpu", "effect": "NoSchedule"}]), pod("p"))
    assert story.at(4, pod("p", tolerations=[{"operator": "Exists"}])).firsts("pod.bind") == {"p": 4}


def test_freed_room_costs_a_long_line_one_failed_attempt():
    story = Story(node("n1", 2), pod("x", 2, on="n1"), *(pod(f"w{i:02}", 2, owner="Job/big") for i in range(50)))
    tried = []
    story.model.parts.scheduler.tracer = lambda pod, *_: tried.append(pod.uid)
    story.at(1, gone(pod("x")))
    assert tried == ["w00", "w01"]


def test_a_live_model_waits_for_both_lists_unless_that_is_waived():
    story = Story(node("n1"), pod("p"), live=True).at(1, *listed("Node", node("n1")))
    assert story.at(2, *listed("Pod", pod("p"))).firsts("pod.bind") == {"p": 2}
    assert Story(node("n1"), pod("p"), live=True, placement={"requireLists": False}).placed == {"p": "n1"}


def test_a_list_deletes_what_it_lacked_unless_that_is_newer():
    missed, kept = pod("missed", 1, on="n1"), pod("kept", 2, on="n1")
    start, *_, end = listed("Pod")
    story = Story(node("n1"), missed, kept, pod("newer", 4, on="n1")).at(1, start).at(2, kept).at(3, end)
    assert story.cpu("n1") == 6000
    assert list(
        story.at(4, node("n2"), *listed("Node", node("n3"))).at(5, *listed("Node", node("n3"))).state["nodes"]
    ) == ["n3"]


def test_an_end_without_a_version_has_that_of_its_start():
    missed = pod("missed", 1, on="n1")
    start, end = listed("Pod")
    del end["data"]["resourceVersion"]
    assert Story(node("n1"), missed, pod("newer", 4, on="n1")).at(1, start).at(2, end).cpu("n1") == 4000


def test_an_end_without_its_start_proves_nothing():
    story = Story(node("n1"), pod("x", on="n1"))
    assert story.at(1, listed("Pod")[-1]).cpu("n1") == 1000


def test_an_abandoned_first_list_is_closed_by_the_next():
    story = Story(node("n1"), listed("Pod")[0], pod("p")).at(5, *listed("Pod", pod("p")))
    assert story.firsts("pod.bind") == {"p": 5}


def test_a_redelivered_event_is_dropped_by_its_source():
    def sourced(raw, offset):
        return {"fact": {**admit(raw).fact, "source": ("control", 0, offset, 0)}}

    pause = sourced(event("acting.paused"), 7)
    story = Story(node("n1"), pause, sourced(event("acting.resumed"), 8)).at(1, pause, pod("p"))
    assert story.placed == {"p": "n1"}
    assert story.model.sources == {("control", 0): (8, 0)}


def test_tombstones_are_bounded_and_a_forgotten_pod_still_stays_deleted(monkeypatch):
    monkeypatch.setattr(state, "MOST_TOMBSTONES", 128)
    story = Story(*listed("Node", node("n1")), *listed("Pod"))
    ghost = pod("ghost", on="n1")
    story.at(1, ghost, gone(ghost), *(gone(pod(f"p{i}")) for i in range(600))).at(2, ghost)
    assert "ghost" not in story.model.state.tombstones
    assert sum(key.startswith("tombstones/") for _, key in story.rows) == 2
    assert story.cpu("n1") == 0


def test_the_revision_ignores_heartbeats_and_rises_after_five_quiet_minutes():
    story = Story(node("n1"), pod("x", on="n1"))
    revision = story.model.revision
    assert story.at(299, node("n1"), pod("x", on="n1")).model.revision == revision
    assert story.at(300).model.revision == revision + 1
    assert (
        story.at(301, pod("x", on="n1", annotations={"karpenter.sh/do-not-disrupt": "true"})).model.revision
        > revision + 1
    )


def test_a_live_step_is_bounded_and_asks_for_another():
    story = Story(*(node(f"n{i}", 999) for i in range(3)), live=True, placement={"requireLists": False})
    story.at(1, *(pod(f"p{i}") for i in range(300)))
    assert (len(story.placed), story.model.next_deadline()) == (256, story.model.time)
    assert len(story.at(1).placed) == 300


def test_a_late_repeat_of_a_lists_markers_deletes_nothing():
    start, resident, end = listed("Pod", pod("x", on="n1"))
    resident["data"]["metadata"]["resourceVersion"] = "1"
    assert Story(node("n1"), start, resident, end).at(1, start, end).cpu("n1") == 1000


def test_a_late_repeat_during_a_tagged_list_does_not_keep_a_deleted_pod():
    ghost, alive = pod("ghost", 3, on="n1"), pod("alive", 1, on="n1")
    story = Story(node("n1", 5), ghost, alive)
    started, ended = (event(each["type"], **each["data"], tagged=True) for each in listed("Pod"))
    story.at(1, started, event("pod.observed", **alive["data"], list=started["data"]["list"]), ghost)
    story.at(2, pod("newer than the list", "500m", on="n1"), ended)
    assert story.cpu("n1") == 1500


def test_a_superseded_namesake_stays_gone_after_its_successor():
    old, new = pod("db", uid="old", on="n1"), pod("db", uid="new", on="n1")
    assert Story(node("n1"), new, old, gone(new), old).cpu("n1") == 0


def test_the_gauge_of_pods_leaves_out_finished_ones():
    pods = pod("runs", on="n1"), pod("waits", 99), pod("done", on="n1", phase="Succeeded"), pod("died", phase="Failed")
    assert Story(node("n1"), *pods).state["counts"]["pods"] == 2
