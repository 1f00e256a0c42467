import pytest

from deadreckon.schemas.base import SECOND, BadInput
from deadreckon.schemas.intake import admit
from tests.support.story import EPOCH, Story, ask, event, fleet, gone, listed, node, pod, serving, stamp

CHECKED = {"deadreckon.io/checks": "smoke"}


def beat(second, role="watcher", **data):
    return event(f"{role}.heartbeat", sent=stamp(second), **data)


def listed_by_a_beating_watcher(kind, *objects):
    started, *between, ended = listed(kind, *objects)
    return [
        event("list.started", **started["data"], heartbeats=True),
        *between,
        event("list.ended", **ended["data"], heartbeats=True),
    ]


def watched(*events, **policy):
    return Story(*listed("Node", node("n1", 4)), *listed("Pod"), *events, beat(0), live=True, **policy)


def silent(story):
    return [each["message"] for each in story.state["silent"]]


def test_the_model_asks_for_an_entry_when_it_goes_stale_and_says_since_when():
    story = watched().at(10, beat(10))
    assert story.model.next_deadline() == EPOCH + 40 * SECOND
    assert story.at(39.9).model.acting
    state = story.at(40).state
    assert (state["acting"], state["stale"], story.model.next_deadline()) == (False, True, None)
    assert state["notActingBecause"] == f"the model is stale, because the watcher has been silent since {stamp(10)}"
    assert story.at(500, beat(500)).model.acting


def test_nothing_is_decided_while_stale_and_every_time_out_has_the_rest_of_its_time_afterwards():
    held = pod("held", "1m", annotations=CHECKED)
    story = watched(node("n2", 1), pod("low", 3, on="n1"), held, permits={"timeoutSeconds": 100})
    before = len(story.commands)
    story.at(35, pod("urgent", 3, priority=9), pod("small", "1m")).at(2000)
    assert story.commands[before:] == []
    for second in range(3000, 3100, 10):
        story.at(second, beat(second))
    assert (story.times("pod.evict")[0], story.times("pod.bind", name="small")[0]) == (3000, 3000)
    assert story.times("pod.reject") == [3070]


def test_timers_stop_at_the_moment_of_going_stale_even_if_no_entry_comes_then():
    story = watched(pod("a"), commands={"repeatSeconds": 12}).at(1000, beat(1000)).at(1010)
    assert story.times("pod.bind") == [0, 12, 24, 1006]


def test_rooms_are_still_allocated_and_none_is_deleted_for_its_silence():
    story = watched(*serving("duel-a", "duel-b"), fleet("v1", 2), rooms={"silenceSeconds": 60})
    story.at(600, ask("match"), fleet("v2", 1))
    assert [each.room for each in story.sent("room.allocate")] == ["duel-a"]
    assert story.sent("room.delete") == story.sent("room.create") == []
    assert story.at(601, event("acting.paused"), ask("other")).sent("room.unavailable", code="NotActing")


def test_heartbeats_change_neither_the_revision_nor_a_decision():
    story = watched(pod("a", on="n1"))
    revision = story.model.revision
    for second in range(10, 200, 10):
        story.at(second, beat(second), beat(second, "actuator"), beat(second, "launcher", node="n1"))
    assert (story.model.revision, story.commands, story.state["silent"]) == (revision, [], [])


def test_a_watcher_with_a_problem_counts_as_silent_unless_another_is_healthy():
    stuck = {"problem": "the watch of pods is stuck"}
    story = watched()
    for second in (10, 20, 30, 40):
        story.at(second, beat(second), beat(second, **stuck))
    assert story.model.acting
    for second in (50, 60, 70):
        story.at(second, beat(second, **stuck))
    assert silent(story) == [f"the watcher has not worked since {stamp(40)}: the watch of pods is stuck"]
    assert silent(story.at(100)) == [f"the watcher has been silent since {stamp(40)}"]


def test_heartbeats_that_waited_in_kafka_do_not_make_the_model_fresh():
    story = watched().at(600, beat(10), beat(20), pod("a"), behind=True)
    assert (story.placed, silent(story)) == ({}, [f"the watcher has been silent since {stamp(20)}"])
    assert story.at(601, beat(595), behind=True).placed == {"a": "n1"}


def test_neither_does_an_old_first_heartbeat_nor_the_burst_that_follows_it():
    story = Story(*listed("Node", node("n1")), *listed("Pod"), live=True).at(600, beat(10)).at(601, beat(20), pod("a"))
    assert story.placed == {}


@pytest.mark.parametrize("error", [-3600, 3600])
def test_a_wrong_clock_at_the_watcher_neither_keeps_the_model_stale_nor_fresh(error):
    story = watched().at(100, beat(100 + error)).at(110, beat(110 + error))
    assert story.at(139).model.acting
    assert not story.at(140).model.acting


def test_a_cluster_without_heartbeats_is_stale_only_if_its_policy_requires_them():
    def story(**options):
        return Story(*listed("Node", node("n1")), *listed("Pod"), pod("a"), **options).at(1000)

    required = {"heartbeats": {"requireWatcher": True}}
    assert story(live=True).placed == story(**required).placed == story(live=True, logic=3, **required).placed != {}
    waiting = story(live=True, **required)
    assert (waiting.placed, silent(waiting)) == ({}, ["the watcher has sent no heartbeat, and the policy requires one"])
    assert waiting.at(1001, beat(1001)).placed == {"a": "n1"}


def test_a_watcher_that_is_rolled_back_is_not_expected_to_beat_until_it_is_rolled_forward():
    # The newer one outlives the older one's list by a moment.
    story = watched().at(5, *listed("Pod")).at(10, beat(10))
    assert story.at(5000).model.acting
    story.at(5001, *listed_by_a_beating_watcher("Pod"))
    assert story.at(5030).model.acting
    assert not story.at(5031).model.acting


def test_someone_elses_list_does_not_excuse_a_watcher_that_goes_on_beating():
    story = watched().at(5, *listed("Pod"))
    for second in range(10, 320, 10):
        story.at(second, beat(second))
    assert not story.at(340).model.acting


def test_lost_history_forgets_heartbeats_and_a_pause_does_not_hide_their_absence():
    story = watched(event("acting.paused"))
    assert story.model.next_deadline() == EPOCH + 30 * SECOND
    notes = story.at(30).model.state.silence_notes()
    assert notes == [f"The model is stale: the watcher has been silent since {stamp(0)}."]
    assert silent(story.at(31, event("history.lost", reason="a test"))) == []


def test_a_silent_actuator_or_launcher_is_shown_and_stops_nothing():
    story = Story(
        node("mac"), node("old"), beat(0, "actuator"), *(beat(0, "launcher", node=n) for n in ("mac", "old", "typo"))
    )
    story.at(30, pod("a"))
    assert story.placed
    assert [(each["role"], each["node"]) for each in story.state["silent"]] == [
        ("actuator", ""),
        ("launcher", "mac"),
        ("launcher", "old"),
    ]
    story.at(31, gone(node("old")), event("heartbeats.ended", role="actuator"))
    assert silent(story) == [f"the launcher of mac has been silent since {stamp(0)}"]
    assert silent(story.at(32, event("mode.changed", mode="shadow"))) == []


def test_a_reader_is_told_when_the_journal_itself_has_stopped():
    liveness = watched().model.state.liveness
    assert liveness.overdue(EPOCH + 30 * SECOND) == ""
    assert f"no entry since {stamp(0)}" in liveness.overdue(EPOCH + 40 * SECOND)
    assert liveness.staleness(EPOCH + 30 * SECOND)


@pytest.mark.parametrize(
    ("bad", "named"),
    [
        (event("watcher.heartbeat", sent="noon"), "data.sent"),
        (event("heartbeats.ended", role="launcher"), "`node` is required"),
        (event("heartbeats.ended", role="watcher", node="n1"), "for no other role"),
        (event("policy.changed", heartbeats={"silenceSeconds": 5}), "heartbeats.silenceSeconds"),
    ],
)
def test_bad_input_is_named(bad, named):
    with pytest.raises(BadInput, match=named):
        admit(bad)
