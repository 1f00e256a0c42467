"""Work is counted, never timed: twice the pods may cost twice as much, and what is gone costs nothing."""

import pytest

from deadreckon.core.inventory.census import Census
from deadreckon.core.model import Model
from deadreckon.core.scheduling.scheduler import Scheduler
from deadreckon.schemas.intake import admit
from deadreckon.schemas.stored.entry import Entry
from tests.core.inventory.test_limits import HOST, REQUIRED, apart, exists, host_ports, numbered
from tests.support.story import EPOCH, Story, gone, node, pod

ZONE = "topology.kubernetes.io/zone"
DAY = 24 * 3600


@pytest.fixture
def calls_of(monkeypatch):
    def counted(owner, method, events, logic=4):
        calls, original = [], getattr(owner, method)
        with monkeypatch.context() as patch:
            patch.setattr(owner, method, lambda *args: calls.append(None) or original(*args))
            Model("test").step(Entry("test", 0, EPOCH, [admit(each).fact for each in events], logic=logic))
        return len(calls)

    return counted


def releases(count, by_namespace=False, key=HOST):
    events = [node(f"n{number}", 1000, has={"pods": 1000}, labels={ZONE: f"z{number % 2}"}) for number in range(4)]
    for number in range(3 * count):
        release = f"r{number // 3:03}"
        labels = {"component": "redis"} | ({} if by_namespace else {"instance": release})
        affinity = {"podAntiAffinity": {REQUIRED: [{"topologyKey": key, "labelSelector": {"matchLabels": labels}}]}}
        namespace = release if by_namespace else "default"
        events.append(pod(f"{release}-{number}", labels=labels, affinity=affinity, namespace=namespace))
    return events


@pytest.mark.parametrize("by_namespace", [False, True])
def test_a_pod_is_compared_only_with_its_own_release(calls_of, by_namespace):
    assert calls_of(Census, "selects", releases(100, by_namespace), logic=3) <= 10 * 300


@pytest.mark.parametrize("by_namespace", [False, True])
def test_a_waiting_pod_is_not_woken_by_other_releases(calls_of, by_namespace):
    assert calls_of(Scheduler, "place", releases(50, by_namespace, ZONE)) == 150


def test_a_waiting_pod_is_woken_by_its_own_release():
    events = releases(2, key=ZONE)
    story = Story(*events)
    assert len(story.placed) == 4
    assert story.at(1, gone(events[-2])).placed.keys() >= {"r001-5"}
    assert "r000-2" not in story.placed


def test_a_pods_many_terms_are_counted_as_one(calls_of):
    odd = pod("odd", on="n1", affinity=apart(*({"matchExpressions": [each]} for each in exists(300))))
    events = [node("n1"), node("n2"), odd, *(pod(f"p{number}", owner="") for number in range(5))]
    assert calls_of(Census, "count", events, logic=3) == 5
    assert set(Story(*events, logic=3).placed.values()) == {"n2"}


def test_many_ports_of_one_rival_are_counted_as_one(calls_of):
    events = [
        node("n1"),
        node("n2"),
        pod("a", on="n1", ports=host_ports(600)),
        pod("b", ports=host_ports(600), owner=""),
    ]
    assert calls_of(Census, "count", events, logic=3) == 1
    assert Story(*events, logic=3).placed == {"b": "n2"}


def test_resources_that_were_named_by_what_is_gone_cost_nothing(calls_of):
    odd = [pod("pending", wants=numbered(1000)), pod("bound", on="n1", wants=numbered(1000))]
    odd.append(node("odd", 0, has=numbered(1000)))
    story = Story(node("n1", 2, has={"gpu": 1}), pod("a", on="n1"), pod("waiting", 9), *odd, logic=3)
    state = story.at(1, *map(gone, odd)).model.state
    asked = []
    state.queue._needs.within(lambda resource: asked.append(resource) or 0)
    assert sorted(asked) == sorted(state.ledger.usage("n1").requested) == ["cpu", "pods", "vm slot"]
    assert len(state.ledger.free()) == 7
    assert story.at(2, pod("b", wants={"gpu": 1})).placed == {"b": "n1"}


def test_a_line_with_rare_resources_is_woken_when_they_are_freed():
    holder = pod("holder", on="n1", wants=numbered(40))
    story = Story(node("n1", has=numbered(40)), holder, pod("waiting", wants=numbered(40)))
    assert story.at(1).placed == {}
    assert story.at(2, gone(holder)).placed == {"waiting": "n1"}


@pytest.mark.parametrize("live", [False, True])
def test_timers_repeat_only_a_few_times_in_a_century(live):
    century = 36500 * DAY
    story = Story(node("n1"), pod("a"), live=live, placement={"requireLists": False}).at(century, pod("b"))
    assert story.times("pod.bind", name="a") == [*range(0, 270, 30), century]
    assert story.at(century + 30).times("pod.bind", name="b") == [century, century + 30]


def test_a_long_gap_still_has_each_deadline_at_its_time():
    waiting = pod("a", annotations={"deadreckon.io/checks": "scan"})
    story = Story(node("n1"), waiting, permits={"timeoutSeconds": 400 * DAY}).at(36500 * DAY)
    assert story.times("pod.reject") == [400 * DAY]


def test_a_shorter_gap_has_every_repeat_up_to_a_count(monkeypatch):
    assert len(Story(node("n1"), pod("a")).at(3000).sent("pod.bind")) == 101
    monkeypatch.setattr("deadreckon.core.kernel.gaps._FREE_FIRINGS", 50)
    assert len(Story(node("n1"), pod("a")).at(30 * DAY).sent("pod.bind")) <= 52
