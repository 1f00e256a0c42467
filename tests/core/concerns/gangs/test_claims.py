"""Members with volumes and devices."""

from itertools import chain

import pytest

from tests.core.explain.asking import said, why
from tests.support import devices, volumes
from tests.support.devices import DeviceStory, device_class, gpus
from tests.support.gangs import LABEL, RACK, REQUIRED, group, racks, standing
from tests.support.story import Story, gone, node, pod

IN_GANG = {"labels": {LABEL: "g"}, "owner": "Job/g"}


def wanting(count, **fields):
    return [each for n in range(count) for each in devices.wanting(f"g-{n}", **IN_GANG, **fields)]


def test_no_two_members_get_one_volume_and_all_are_bound_when_the_last_claim_is():
    claims = [volumes.claim(name, "local") for name in "ab"]
    pods = [volumes.user(f"g-{name}", name, **IN_GANG) for name in "ab"]
    story = Story(node("n1"), volumes.local_class(), volumes.volume("v1", on="n1"), group("g", 2), *claims, *pods)
    assert story.sent("volume.bind") == []
    story.at(1, volumes.volume("v2", on="n1"))
    assert (volumes.chosen(story), standing(story, "g")) == ({"a": "v1", "b": "v2"}, "starting")
    for second, (name, volume) in enumerate(volumes.chosen(story).items(), 2):
        story.at(second, volumes.volume(volume, on="n1", claimed=name), volumes.claim(name, "local", volume=volume))
    assert story.firsts("pod.bind") == {"g-a": 3, "g-b": 3}


def test_a_volume_that_never_comes_frees_every_place_and_the_gang_is_tried_again():
    pods = [volumes.user("g-0", "a", **IN_GANG), volumes.user("g-1", **IN_GANG)]
    story = Story(node("n1"), volumes.storage_class("fast"), volumes.claim("a"), group("g", 2), *pods).at(600.5)
    assert (story.cpu("n1"), story.placed) == (0, {})
    assert len(story.at(700, *volumes.bound("a")).placed) == 2


def test_no_device_is_reserved_until_there_is_one_for_every_member():
    story = DeviceStory(node("n1"), device_class(), gpus("n1", 2), group("g", 3), *wanting(3)).land()
    assert story.writes == []
    story.at(1, node("n2"), gpus("n2", 1)).land()
    assert len(story.placed) == len({each for n in range(3) for each in story.devices(f"g-{n}-gpu")}) == 3


def test_a_large_gang_starts_when_the_last_of_its_claims_has_been_made():
    events = wanting(30, cpu="100m")
    claims, pods = events[::2], events[1::2]
    story = DeviceStory(node("n1"), device_class(), gpus("n1", 30), group("g", 30), *pods)
    story.at(1, *claims[:10]).at(2, *claims[10:20]).at(3, *claims[20:]).at(4).land()
    assert len(story.placed) == 30


def test_it_preempts_for_devices_and_waits_until_their_claims_are_released():
    low = [devices.running(f"low{n}", f"n{n}", "gpu-0") for n in range(2)]
    cluster = [each for n in range(2) for each in (node(f"n{n}"), gpus(f"n{n}"), *low[n])]
    story = DeviceStory(device_class(), *cluster, group("g", 2), *wanting(2, priority=10))
    assert story.evicted == ["low0", "low1"]
    story.at(1, *(gone(pod) for _, pod in low)).at(2, story.deleted("low0-gpu")).land()
    assert story.writes == []
    story.at(3, story.deleted("low1-gpu")).land()
    assert (story.firsts("pod.bind"), story.sent("object.warn")) == ({"g-0": 3, "g-1": 3}, [])


def test_it_holds_the_devices_that_are_freed():
    old = [devices.running(f"old{n}", "n1", f"gpu-{n}") for n in range(2)]
    story = DeviceStory(device_class(), node("n1", 64), gpus("n1", 2), *old[0], *old[1], group("g", 2), *wanting(2))
    story.at(70, gone(old[0][1]), story.deleted("old0-gpu"), *devices.wanting("small"), devices.user("plain")).land()
    story.at(80, gone(old[1][1]), story.deleted("old1-gpu")).land()
    assert story.firsts("pod.bind") == {"plain": 70, "g-0": 80, "g-1": 80}


def test_nobody_is_bound_if_another_scheduler_fills_a_members_node_while_its_volume_is_made():
    pods = [volumes.user("g-0", "a", **IN_GANG), volumes.user("g-1", **IN_GANG)]
    story = Story(node("n1", 2), volumes.storage_class("fast"), volumes.claim("a"), group("g", 2), *pods)
    story.at(1, rival := pod("rival", on="n1", schedulerName="default-scheduler")).at(2, *volumes.bound("a"))
    assert (story.placed, len(story.sent("pod.unschedulable", reason="SpaceTaken"))) == ({}, 1)
    assert len(story.at(30, gone(rival)).placed) == 2


def test_a_missing_member_that_waits_for_its_volume_is_not_bound_once_the_rest_have_gone():
    running = volumes.user("g-1", on="n1", **IN_GANG)
    story = Story(node("n1"), volumes.storage_class("fast"), volumes.claim("a"), group("g", 2), running)
    story.at(1, volumes.user("g-0", "a", **IN_GANG)).at(2, gone(running)).at(3, *volumes.bound("a")).at(20)
    assert story.placed == {}
    assert story.at(30, volumes.user("g-2", **IN_GANG)).firsts("pod.bind") == {"g-0": 30, "g-2": 30}


@pytest.mark.parametrize("annotations", [None, {REQUIRED: RACK}])
@pytest.mark.parametrize("own_cpu", [1, "1m"])
def test_a_stream_of_small_pods_does_not_starve_it_though_claims_outlast_their_pods(annotations, own_cpu):
    names = ["b1", "a0", "b0", "a1"]
    old = [devices.running(f"old{n}", names[n % 4], f"gpu-{n // 4}", cpu=own_cpu) for n in range(16)]
    large = [each for n in range(2) for each in devices.wanting(f"g-{n}", devices.request(4), **IN_GANG)]
    cluster = [device_class(), *racks(16, a=2, b=2), *(gpus(name, 4) for name in names), *chain(*old)]
    story = DeviceStory(*cluster, group("g", 2, annotations=annotations), *large)
    for n, (_, ending) in enumerate(old):
        story.at(70 + 3 * n, gone(ending)).at(71 + 3 * n, story.deleted(f"old{n}-gpu"))
        story.at(72 + 3 * n, *devices.wanting(f"small{n}", cpu="1m")).land()
    assert {"g-0", "g-1"} <= story.placed.keys()


def test_a_rack_that_has_space_but_no_volume_is_not_only_called_full():
    made = volumes.bound("a", on="a0")
    claims = volumes.claim("b", "local"), volumes.volume("far", on="b0"), volumes.local_class()
    pods = [volumes.user(f"g-{name}", name, **IN_GANG) for name in "ab"]
    story = Story(*racks(4, a=2, b=1), *made, *claims, group("g", 2, annotations={REQUIRED: RACK}), *pods)
    assert "There, 2 node(s) didn't find available persistent volumes" in story.why_pending("g-b")


def test_why_counts_preparing_members_and_does_not_say_that_a_broken_gang_runs():
    running = [volumes.user(f"g-{n}", on="n1", **IN_GANG) for n in range(2)]
    story = Story(node("n1"), volumes.storage_class("fast"), volumes.claim("a"), group("g", 2), *running)
    assert why(story, "podgroup/g")["headline"] == "Pod group default/g runs."
    found = why(story.at(1, gone(running[0]), volumes.user("g-2", "a", **IN_GANG)), "podgroup/g")
    assert "has started, and lacks members that it needs." in found["headline"]
    assert "1 placed, 0 waiting, 1 preparing" in said(found)
