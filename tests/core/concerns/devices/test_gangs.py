"""Pod groups whose members have resource claims."""

from tests.support.devices import DeviceStory, device_class, gpus, running, templated, wanting
from tests.support.gangs import LABEL, group, warned
from tests.support.story import gone, node


def cluster(*events):
    return DeviceStory(device_class(), node("n1"), gpus("n1", 2), node("n2"), gpus("n2", 1), *events)


def job(size, **fields):
    members = (wanting(f"m{n}", labels={LABEL: "job"}, owner="Job/job", **fields) for n in range(size))
    return [group("job", size), *(each for member in members for each in member)]


def test_members_get_their_devices_together_or_not_at_all():
    story = cluster(*running("a", "n2", "gpu-0"), *job(3)).at(5)
    assert story.writes == []
    story.at(6, gone(templated("a"))).at(7, story.released("a-gpu")).at(10).land()
    assert sorted(each for n in range(3) for each in story.devices(f"m{n}-gpu")) == ["n1/gpu-0", "n1/gpu-1", "n2/gpu-0"]
    assert len({each.id.rpartition("-")[0] for each in story.sent("pod.bind")}) == 1
    assert len(story.placed) == 3


def test_a_gang_preempts_for_devices_and_waits_for_their_deallocation():
    holders = *running("a", "n1", "gpu-0"), *running("b", "n1", "gpu-1", priority=1), *running("c", "n2", "gpu-0")
    story = cluster(*holders, *job(2, priority=9)).at(3)
    assert story.evicted == ["a", "c"]
    story.at(5, gone(templated("a")), gone(templated("c"))).at(20).at(21, story.released("a-gpu")).at(25)
    story.at(26, story.released("c-gpu")).at(30).land()
    assert (story.evicted, sorted(story.placed.values()), warned(story)) == (["a", "c"], ["n1", "n2"], [])
