"""What the metrics count of a story."""

from deadreckon.agents.decider.activity import WAIT_BUCKETS, Activity, Totals
from deadreckon.core.model import Model
from deadreckon.schemas import names
from tests.core.concerns.consolidation.played import Played
from tests.support.pools import pool
from tests.support.story import Story, event, gone, node, pod


def counted(story):
    model, activity, totals = Model("test"), Activity(), Totals()
    for entry in story.entries:
        activity.note(entry, model.step(entry), model, totals)
    return totals


def some(counts):
    return {key: count for key, count in counts.items() if count}


def test_a_wait_counts_once_however_often_the_bind_is_sent_and_the_pod_seen():
    story = Story().at(10, pod("p", created=0), pod("theirs", schedulerName="other")).at(12, node("n")).at(100)
    assert len(story.sent("pod.bind")) > 1
    for second in (101, 102):
        story.at(second, pod("p", created=0, on="n"), pod("theirs", on="n"), pod("p", created=0))
    totals = counted(story)
    assert (totals.waited_seconds, some(dict(zip(WAIT_BUCKETS, totals.waits, strict=False)))) == (101, {120: 1})


def test_shadow_mode_has_no_waits():
    story = Story(event("mode.changed", mode="shadow"), node("n"), pod("p")).at(1, pod("p", on="n"))
    assert story.sent("pod.bind")
    assert counted(story) == Totals()


def test_a_preemption_counts_once_and_each_victim_when_it_leaves():
    story = Story(node("n"), pod("a", 4, on="n"), pod("b", 4, on="n")).at(1, pod("urgent", 8, priority=9)).at(40)
    assert len(story.sent("pod.evict")) > 2
    assert counted(story) == Totals()
    story.at(41, leaving := pod("a", 4, on="n", terminating=True)).at(42, gone(leaving), gone(pod("b", 4, on="n")))
    totals = counted(story)
    assert (totals.preemptions, some(totals.evictions)) == (1, {"preemption": 2})


def test_a_drains_evictions_have_its_cause():
    replaced = Played(pool(), nodes={"old": ("xl", 3)}).run(300)
    assert some(counted(replaced.story).evictions) == {"replacement": 1}
    interrupted = Played(pool(), nodes={"old": ("m", 3)}).run(5).run(30, event("node.interrupted", node="old"))
    assert some(counted(interrupted.story).evictions) == {"interruption": 1}


def test_a_failure_that_is_reported_again_counts_once():
    check = {"workload": "w", "version": "1", "check": "scan"}
    failures = [
        event("check.reported", **check, status="failed"),
        event("vm.failed", uid="p"),
        event("node.failed", launch="a", code="Denied"),
        event("node.failed", launch="b", code="NoCapacity"),
        event("node.failed", launch="c", code="Abandoned"),
    ]
    story = Story(*failures).at(1, *failures)
    assert counted(story).hook_failures == {"permit": 1, "launcher": 1, "provider": 1}
    story.at(2, event("check.reported", **check, status="pending"), *failures)
    story.at(3, event("node.delayed", launch="d", message="timed out"))
    assert counted(story).hook_failures == {"permit": 2, "launcher": 1, "provider": 2}


def test_checks_that_time_out_count_once_for_all_replicas():
    annotations = {names.CHECKS: "scan", names.WORKLOAD_KEYS[0]: "w", names.VERSION_KEYS[0]: "1"}
    story = Story(node("n"), pod("a", annotations=annotations), pod("b", annotations=annotations)).at(7200)
    assert len(story.sent("pod.reject", code="ChecksTimedOut")) == 2
    assert some(counted(story).hook_failures) == {"permit": 1}
