"""Emptying and buying nodes for pods with resource claims."""

import pytest

from deadreckon.schemas.base import BadInput
from tests.core.explain.asking import why
from tests.support.devices import (
    DRIVER,
    DeviceStory,
    claim,
    device,
    device_class,
    gpus,
    request,
    running,
    template,
    templated,
    user,
    wanting,
)
from tests.support.pools import bought, joins, kind, pool, types_bought
from tests.support.story import Story, gone, node, pod

H100 = f'device.attributes["{DRIVER}"].model == "h100"'
MANAGED = {"deadreckon.io/consolidate": "true"}


def two_nodes(*events, elsewhere=2):
    nodes = node("n1", labels=MANAGED), gpus("n1", 2), node("n2"), gpus("n2", elsewhere), pod("anchor", 4, on="n2")
    return DeviceStory(device_class(), *nodes, *events)


def replica(name, *devices):
    return running(name, "n1", *devices, owner="ReplicaSet/web")


def test_a_pod_moves_and_a_device_is_kept_for_its_successor():
    story = two_nodes(template(), *replica("a", "gpu-0"), elsewhere=1)
    cordon = story.at(601).sent("node.cordon")[0]
    story.at(602, *wanting("stranger", nodeSelector={"kubernetes.io/hostname": "n2"}))
    assert (cordon.node, story.writes) == ("n1", [])
    assert why(story, "node/n2")["devices"][0]["standing"] == "kept for the successor of default/a-gpu"


def test_a_node_stays_unless_the_successors_of_all_its_pods_would_get_devices():
    story = two_nodes(template(), *replica("a", "gpu-0"), *replica("b", "gpu-1"), elsewhere=1).at(900)
    assert not story.sent("node.cordon")
    assert "fits on no other node" in str(why(story, "node/n1"))
    assert story.at(901, gpus("n2", 2, generation=2)).at(1500).sent("node.cordon")


@pytest.mark.parametrize(
    ("events", "words"),
    [
        (replica("a", "gpu-0"), 'would get no devices, because resourceClaimTemplate "gpu" is not known'),
        ([claim("c", has=["n1/gpu-0"], on="n1", users=["a"]), user("a", "c", on="n1")], "no other node reaches"),
    ],
)
def test_a_claim_blocks_a_drain_by_name(events, words):
    story = two_nodes(*events).at(900)
    assert not story.sent("node.cordon")
    assert words in str(why(story, "node/n1"))


def test_a_node_whose_device_serves_something_other_than_a_pod_stays():
    used = claim("c", has=["n1/gpu-0"], on="n1")
    used["data"]["status"]["reservedFor"] = [{"apiGroup": "x.io", "resource": "vms", "name": "one", "uid": "1"}]
    assert "allocated to default/c, for vms/one" in str(why(two_nodes(used).at(900), "node/n1"))


def gpu_pool(**fields):
    def of(kind_, count, model):
        return {"driver": DRIVER, "count": count, "types": [kind_], "attributes": {"model": {"string": model}}}

    types = [kind("cpu", 16, 0.1), kind("t4", 16, 0.5), kind("one", 16, 3), kind("four", 16, 10)]
    devices = [of("t4", 1, "t4"), of("one", 1, "h100"), of("four", 4, "h100")]
    return pool(types=types, **{"devices": devices, **fields})


def trainers(count):
    return [each for n in range(count) for each in wanting(f"p{n}", request(1, H100), owner="ReplicaSet/train")]


def slices_of(create, count):
    return gpus(create.launch, [device(f"gpu-{n}", model="h100") for n in range(count)])


def test_a_pool_scales_from_zero_and_its_nodes_are_awaited_until_their_slices_come():
    story = DeviceStory(device_class(), gpu_pool(), *trainers(5)).at(5)
    assert types_bought(story) == ["four", "one"]
    four, one = sorted(bought(story), key=lambda each: each.data["type"])
    story.at(10, joins(four, cpu=16), joins(one, cpu=16)).at(200)
    assert (len(bought(story)), story.writes) == (2, [])
    assert f"has no complete ResourceSlices of {DRIVER}" in str(why(story, f"launch/{four.launch}"))
    # The devices are kept for the pods that they were bought for.
    story.at(201, slices_of(one, 1)).land()
    assert len(story.placed) == 1
    story.at(202, slices_of(four, 4)).land().at(400)
    assert (len(story.placed), len(bought(story))) == (5, 2)
    assert len({each for n in range(5) for each in story.devices(f"p{n}-gpu")}) == 5


def test_a_later_pod_uses_a_device_that_is_on_its_way_or_one_that_comes_free():
    busy = node("old"), gpus("old", [device("d", model="h100")]), *running("x", "old", "d")
    story = DeviceStory(device_class(), gpu_pool(), *busy, *wanting("big", request(3, H100))).at(5)
    story.at(6, *trainers(1)).at(20)
    assert types_bought(story) == ["four"]
    assert story.at(21, gone(templated("x")), story.released("x-gpu")).land().placed == {"p0": "old"}


def test_a_node_without_the_declared_devices_is_not_bought_again_and_again():
    story = DeviceStory(device_class(), gpu_pool(), *trainers(1)).at(5)
    create = bought(story)[0]
    story.at(10, joins(create, cpu=16), gpus(create.launch, [device("gpu-0", model="t4")])).at(120)
    assert len(bought(story)) == 1
    assert "lacks the devices" in story.sent("object.warn", code="PodsDidNotLand")[0].message


@pytest.mark.parametrize(
    ("events", "words"),
    [
        ([pool(), *trainers(1)], "declares no `devices` that would serve"),
        ([gpu_pool(), *wanting("p0", request(5))], "declares no `devices` that would serve"),
        ([gpu_pool(), *wanting("p0", request(1, f'device.attributes["{DRIVER}"].uuid == "x"'))], "Key not found"),
        ([gpu_pool(), claim("c"), user("p0", "c")], 'resourceClaim "c" is not from a template'),
        ([gpu_pool(), claim("c", has=["n/d"], on="n", users=["other"]), user("p0", "c")], "cannot reach the devices"),
        ([gpu_pool(), template(), templated("p0", made=False)], "yet to be made"),
    ],
)
def test_nothing_is_bought_in_vain_and_why_says_so(events, words):
    story = DeviceStory(device_class(), *events).at(30)
    assert not bought(story)
    assert words in str(why(story, "pod/p0"))


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"types": ["tpu"]}, "'tpu' is not a type of the pool"),
        ({"attributes": {"model": {"text": "x"}}}, "needs exactly one of int, bool, string and version"),
        ({"attributes": {"model": {"string": "x" * 65}}}, "more than the limit of 64 characters"),
        ({"count": 0}, "count"),
    ],
)
def test_wrong_devices_of_a_pool_are_refused(fields, words):
    with pytest.raises(BadInput, match=words):
        Story(gpu_pool(devices=[{"driver": DRIVER, "count": 1, **fields}]))
