"""Which devices a pod gets, and what is written."""

import pytest

from tests.core.explain.asking import said, steps, why
from tests.support.devices import (
    DRIVER,
    FINALIZER,
    DeviceStory,
    claim,
    device,
    device_class,
    exactly,
    first_available,
    gpus,
    request,
    running,
    template,
    templated,
    user,
    wanting,
)
from tests.support.story import Story, gone, listed, node, pod

MODEL = f'device.attributes["{DRIVER}"].model'
RACK = {"nodeSelectorTerms": [{"matchExpressions": [{"key": "rack", "operator": "In", "values": ["r1"]}]}]}


def cluster(*events, devices=2, **options):
    return DeviceStory(device_class(), node("n1"), gpus("n1", devices), *events, **options)


def code_of(story, name):
    return story.sent("pod.unschedulable", name=name)[-1].code


def test_the_finalizer_then_the_status_then_the_bind():
    story = cluster(node("bare", 64), *wanting("p", request(2)))
    assert [(each.type, each.finalizers) for each in story.writes] == [("resourceclaim.protect", [FINALIZER])]
    write = story.land(1).writes[-1]
    assert not story.placed
    assert write.reservedFor == [{"resource": "pods", "name": "p", "uid": "p"}]
    assert write.allocation == {
        "devices": {
            "results": [{"request": "gpu", "driver": DRIVER, "pool": "n1", "device": f"gpu-{n}"} for n in (0, 1)]
        },
        "nodeSelector": {
            "nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n1"]}]}]
        },
    }
    assert story.land().placed == {"p": "n1"}


def test_a_burst_gets_each_device_once_and_the_rest_wait_for_a_deallocation():
    story = cluster(*wanting("a"), *wanting("b"), *wanting("c")).land()
    assert (story.devices("a-gpu"), story.devices("b-gpu")) == (["n1/gpu-0"], ["n1/gpu-1"])
    assert story.why_pending("c") == "0/1 nodes are available: 1 node(s) had too few free devices."
    assert "c" not in story.at(1, gone(templated("a"))).land().placed
    assert story.at(2, story.released("a-gpu")).land().devices("c-gpu") == ["n1/gpu-0"]


def test_a_pod_waits_for_the_claim_of_its_template_and_must_own_it():
    story = cluster(templated("p", made=False))
    assert 'resourceClaimTemplate "gpu" is not known' in story.why_pending("p")
    assert 'yet to be made from resourceClaimTemplate "gpu"' in story.at(1, template()).why_pending("p")
    assert 'resourceClaim "p-gpu" is not known' in story.at(2, templated("p")).why_pending("p")
    assert "not made for this pod" in story.at(3, claim("p-gpu", owner="other")).why_pending("p")
    assert code_of(story, "p") == "WaitingForDevices"
    assert story.at(4, claim("p-gpu", owner="p")).land().placed == {"p": "n1"}


def test_a_claim_that_is_not_needed_or_asks_for_nothing():
    unneeded, empty = templated("p", made=False), claim("nothing")
    unneeded["data"]["status"]["resourceClaimStatuses"] = [{"name": "gpu"}]
    empty["data"]["spec"] = {}
    story = cluster(unneeded, empty, user("q", "nothing")).land()
    assert story.placed == {"p": "n1", "q": "n1"}
    assert story.writes[-1].allocation == {"devices": {"results": []}}


def test_selectors_of_the_class_and_of_the_request_both_apply():
    devices = [device("a", model="t4", memory="16Gi"), device("b", model="h100", memory="40Gi")]
    devices.append(device("c", model="h100", memory="80Gi"))
    large = f'device.capacity["{DRIVER}"].memory.isGreaterThan(quantity("50G"))'
    story = cluster(device_class("h100", f'{MODEL} == "h100"'), devices=devices)
    story.at(1, *wanting("p", request(1, large, of="h100")), *wanting("q", request(of="h100"))).land()
    assert (story.devices("p-gpu"), story.devices("q-gpu")) == (["n1/c"], ["n1/b"])


def test_a_selector_that_fails_rules_out_the_node_and_shows_on_the_pod():
    either = first_available(new=exactly(1, f'{MODEL} == "h100"'), any=exactly())
    story = cluster(*wanting("p", either))
    assert 'a selector for the request "gpu/new" fails (Key not found in map : "model")' in story.why_pending("p")
    assert f"it fails on {DRIVER}/n1/gpu-0" in said(why(story, "pod/p"))
    assert story.at(1, node("n2"), gpus("n2", [device("x", model="h100")])).land().placed == {"p": "n2"}


def test_a_selector_that_is_too_costly_for_this_many_devices_is_refused():
    costly = "lists.range(500).all(a, lists.range(200).all(b, true || a > b))"
    story = cluster(*wanting("p", request(1, costly)), *(gpus(f"n{n}", 128) for n in range(2, 6)))
    assert "could take more than the limit of 200000000 steps for all devices" in story.why_pending("p")


def test_all_takes_every_match_and_needs_complete_pools():
    story = DeviceStory(device_class(), node("n1"), gpus("n1", 2, slices=2), *wanting("all", request("All")))
    assert "1 node(s) had an incomplete pool of devices" in story.why_pending("all")
    story.at(1, gpus("n1", [device("z")], name="second", slices=2)).land()
    assert story.devices("all-gpu") == ["n1/gpu-0", "n1/gpu-1", "n1/z"]
    assert not cluster(*running("a", "n1", "gpu-1"), *wanting("all", request("All"))).writes
    assert not cluster(*wanting("all", request("All", "false"))).writes


def test_only_the_highest_generation_counts_and_a_pool_with_a_name_twice_is_not_used():
    newer = gpus("n1", [device("new")], name="newer", generation=2)
    story = cluster(newer, *wanting("a"), *wanting("b")).land()
    assert (story.devices("a-gpu"), story.devices("b-gpu")) == (["n1/new"], [])
    assert story.at(1, gone(newer)).land().devices("b-gpu") == ["n1/gpu-0"]
    assert "an invalid pool" in cluster(gpus("n1", 1, name="twin"), *wanting("p")).why_pending("p")


def test_first_available_falls_back_and_takes_the_config_of_what_it_chose():
    def opaque(value):
        return {"driver": DRIVER, "parameters": {"value": value}}

    config = [{"requests": names, "opaque": opaque(names)} for names in ([], ["gpu"], ["gpu/big"], ["gpu/small"])]
    wish = claim("c", first_available(big=exactly(4), small=exactly(1, of="tuned")), config=config)
    story = cluster(device_class("tuned", config=[{"opaque": opaque(1)}]), wish, user("p", "c")).land()
    devices = story.writes[-1].allocation["devices"]
    assert [each["request"] for each in devices["results"]] == ["gpu/small"]
    assert devices["config"] == [
        {"source": "FromClass", "requests": ["gpu/small"], "opaque": opaque(1)},
        *({"source": "FromClaim", **config[number]} for number in (0, 1, 3)),
    ]


def test_match_attribute_backtracks_to_devices_that_agree():
    devices = [device("a", numa=0), device("b", numa=True), device("c", numa=1), device("d"), device("e", numa=1)]
    pair = claim("c", request(name="one"), request(name="two"), constraints=[{"matchAttribute": f"{DRIVER}/numa"}])
    assert cluster(pair, user("p", "c"), devices=devices).land().devices("c") == ["n1/c", "n1/e"]


def test_the_search_gives_up_at_its_limit_and_says_so():
    devices = [device(f"d{n}", index=n, kind=n) for n in range(24)]
    apart = [{"requests": ["last"], "matchAttribute": f"{DRIVER}/index"}]
    story = cluster(
        claim("c", request(12), request(2, name="last"), constraints=apart), user("p", "c"), devices=devices
    )
    assert "given up, since the search for devices would take more than the limit of 2000" in story.why_pending("p")
    # Devices that are alike are tried once, so this one is simply too much.
    story = cluster(claim("c", request(12), request(13, name="more")), user("p", "c"), devices=24)
    assert "lacked the devices" in story.why_pending("p")


def test_admin_access_neither_needs_a_free_device_nor_takes_one():
    story = cluster(*running("a", "n1", "gpu-0"), *wanting("monitor", request("All", adminAccess=True))).land()
    assert [each["adminAccess"] for each in story.writes[-1].allocation["devices"]["results"]] == [True, True]
    assert story.at(1, *wanting("b")).land().devices("b-gpu") == ["n1/gpu-1"]


def test_devices_on_the_network_are_given_once_over_all_the_nodes_that_reach_them():
    nodes = node("a", 2, labels={"rack": "r1"}), node("b", 2, labels={"rack": "r1"}), node("far", 64)
    story = DeviceStory(device_class(), *nodes, gpus(None, 1, pool="rack/one", nodeSelector=RACK))
    story.at(1, *wanting("p"), *wanting("q")).land()
    assert (story.placed, story.writes[-1].allocation["nodeSelector"]) == ({"p": "a"}, RACK)
    assert story.devices("p-gpu") == ["rack/one/gpu-0"]
    story.at(2, gpus(None, 1, pool="anywhere", allNodes=True)).land()
    assert story.placed["q"] == "far"
    assert "nodeSelector" not in story.writes[-1].allocation


def test_pods_that_share_a_claim_follow_the_first_and_one_write_reserves_for_all():
    story = cluster(node("n2"), gpus("n2"), claim("c"), *(user(f"p{n}", "c", cpu=3) for n in range(3))).land()
    assert story.placed == {"p0": "n1", "p1": "n1"}
    assert [each.type for each in story.writes] == ["resourceclaim.protect", "resourceclaim.reserve"]
    assert 'could not reach the devices of resourceClaim "c"' in story.why_pending("p2")
    write = story.at(1, user("late", "c")).writes[-1]
    assert ([each["uid"] for each in write.reservedFor], "allocation" in write.data) == (["p0", "p1", "late"], False)


def test_a_claim_has_256_consumers_at_most_counting_those_on_their_way():
    shared = claim("c", has=["n1/gpu-0"], on="n1", users=[f"u{n}" for n in range(255)])
    story = cluster(shared, user("a", "c"), user("b", "c")).land()
    assert list(story.placed) == ["a"]
    assert "more than the limit of 256 consumers" in story.why_pending("b")
    assert "b" in story.at(1, story.released("c", "u0")).land().placed


@pytest.mark.parametrize(
    ("wish", "words"),
    [
        (claim("c", request(tolerations=[{"operator": "Exists"}])), "does not implement tolerations of device taints"),
        (claim("c", request(capacity={"requests": {"memory": "1Gi"}})), "does not implement capacity requests"),
        (claim("c", constraints=[{"distinctAttribute": "a/b"}]), "does not implement distinctAttribute"),
        (claim("c", request(allocationMode="Some")), "does not implement allocationMode Some"),
        (claim("c", request(33)), "asks for more than the limit of 32 devices"),
        (claim("c", request(1, "1 +")), 'a selector of resourceClaim "c" does not compile: 1:4: Syntax error'),
        (claim("c", request(1, *["true"] * 33)), 'cannot read resourceClaim "c": more than the limit of 32 selectors'),
        (claim("c", request(of="tpu")), 'deviceClass "tpu" is not known'),
        (claim("c", metadata={"deletionTimestamp": "2030-01-01T00:00:00Z"}), 'resourceClaim "c" is being deleted'),
    ],
)
def test_a_claim_that_cannot_be_served_is_refused_by_name(wish, words):
    story = cluster(wish, user("p", "c"))
    assert words in story.why_pending("p")
    assert code_of(story, "p") != "Unschedulable"


@pytest.mark.parametrize(
    "fields",
    [
        {"taints": [{"key": "k", "effect": "NoSchedule"}]},
        {"consumesCounters": [{"counterSet": "s"}]},
        {"bindingConditions": ["ready"]},
        {"allowMultipleAllocations": True},
    ],
)
def test_a_device_with_an_alpha_field_is_given_to_nobody(fields):
    story = cluster(*wanting("p"), devices=[device("d", fields=fields)])
    assert f"had devices with {next(iter(fields))}, which deadreckon does not implement" in story.why_pending("p")


def test_a_class_with_an_extended_resource_is_told_that_it_is_not_implemented():
    story = Story(device_class(extendedResourceName="example.com/gpu"))
    assert "extendedResourceName" in story.sent("object.warn", name="gpu")[0].message


def test_live_a_kind_that_has_not_been_listed_is_named_and_other_pods_go_on():
    story = DeviceStory(*listed("Node", node("n1")), *listed("Pod", pod("plain"), templated("p")), live=True)
    assert story.placed == {"plain": "n1"}
    assert "the kind ResourceClaim has not been listed" in story.why_pending("p")
    assert "the kind ResourceSlice" in story.at(1, *listed("ResourceClaim", claim("p-gpu", owner="p"))).why_pending("p")
    assert "the kind DeviceClass" in story.at(2, *listed("ResourceSlice", gpus("n1"))).why_pending("p")
    assert "p" in story.at(3, *listed("DeviceClass", device_class())).land().placed


def test_older_logics_and_pods_that_an_older_watcher_trimmed_are_refused_as_before():
    volumes = [{"name": "v", "iscsi": {}}]
    story = Story(node("n1"), user("p", "c", volumes=volumes), logic=5)
    assert story.why_pending("p").endswith("does not implement resourceClaims, volumes.iscsi.")
    assert "deviceClaims" not in story.entries[0].events[1]["data"]["shape"]
    assert "does not implement resourceClaims" in cluster(pod("p", resourceClaims=[{"name": "gpu"}])).why_pending("p")


def test_why_and_state_name_the_devices_and_who_has_them():
    story = cluster(node("bare"), *running("a", "n1", "gpu-0"), *wanting("p"), *wanting("q"))
    assert [(each["device"], each["standing"]) for each in why(story, "pod/p")["devices"]] == [
        (f"{DRIVER}/n1/gpu-1", "chosen")
    ]
    assert why(story.land(), "pod/p")["devices"][0]["standing"] == "allocated"
    pending = why(story, "pod/q")
    assert "bare has no devices" in said(pending)
    assert "of 2 that suit it 0 are free (taken for default/a-gpu, default/p-gpu)" in said(pending)
    assert "default/" in str(steps(pending))
    assert why(story, "node/n1")["devices"][0]["standing"] == "allocated to default/a-gpu"
    assert story.state["nodes"]["n1"]["devices"] == {DRIVER: {"total": 2, "free": 0}}
    assert "devices" not in story.state["nodes"]["bare"]


def test_why_says_which_devices_a_pod_would_be_given():
    story = cluster({"type": "acting.paused", "data": {}}, *wanting("p"))
    assert why(story, "pod/p")["devices"][0]["standing"] == "would be given on n1"


def test_a_freed_device_finds_its_pod_behind_many_that_cannot_use_it():
    hopeless = [each for n in range(20) for each in wanting(f"big{n}", request(2), created=n - 99)]
    story = cluster(*running("a", "n1", "gpu-0"), *running("b", "n1", "gpu-1"), *hopeless, *wanting("small"))
    assert story.at(1, story.released("a-gpu")).land().placed == {"small": "n1"}


def test_why_shows_a_selector_that_matches_nothing_on_a_node_that_has_devices():
    events = node("a-bare"), node("n1"), gpus("n1", [device("gpu-0", model="A100")]), device_class()
    story = DeviceStory(*events, *wanting("p", request(1, f'{MODEL} == "a100"')))
    assert "the selectors of the class and the request pass none of 1 device" in said(why(story, "pod/p"))
