"""Reruns with volumes, devices and gangs."""

import json
from copy import deepcopy
from dataclasses import replace

import pytest

from deadreckon.console.write_words import what_it_writes
from deadreckon.core.explain.answer import Subject
from deadreckon.core.scheduling.preparations import Preparations
from deadreckon.history.history import history_of
from deadreckon.history.replay import read_history, starting_model
from deadreckon.history.savings import savings
from deadreckon.history.whatif.additions.manifests import read_additions
from deadreckon.history.whatif.comparison import compare, record
from deadreckon.history.whatif.rerun import Rerun
from deadreckon.history.whatif.supply import OtherPools
from deadreckon.history.why import explain
from deadreckon.schemas.base import BadInput
from deadreckon.schemas.intake import admit, as_of
from deadreckon.schemas.kinds.registry import KINDS
from deadreckon.simulation.cluster.claim_workload import NEEDS
from deadreckon.simulation.faults.run import Run
from deadreckon.simulation.faults.scenario import FIRST_SEED_WITH_NEEDS, Scenario
from tests.history.test_whatif import PACK, changes, whatif
from tests.history.test_whatif_additions import outcomes, spec, thing, workload
from tests.support import devices, gangs, volumes
from tests.support.story import event, gone, listed, node, pod, stamp
from tests.support.volumes import ZONE, bound, capacity, claim, local_class, storage_class, user, volume

THEIRS = {"schedulerName": "default-scheduler"}
GPUS = [node("a"), node("b"), devices.device_class(), devices.template(), devices.gpus("a"), devices.gpus("b")]
ZONES = [node("a", labels={ZONE: "east"}), node("b", labels={ZONE: "west"})]
WANTS_GPU = spec(resourceClaims=[{"name": "gpu", "resourceClaimTemplateName": "gpu"}])


def history(*moments):
    """Each is a second and its events. Versions rise in that order."""
    events = [{**deepcopy(each), "time": stamp(second)} for second, *rest in moments for each in rest]
    for number, each in enumerate(events):
        each["data"].get("metadata", each["data"] if "list" in each["data"] else {})["resourceVersion"] = (
            f"{number + 9}"
        )
    return history_of([[(each, admit(each)) for each in events]])


def homes(source, **options):
    rerun = Rerun(record(source), **options).run()
    return {each.pod["name"]: each.homes for each in rerun.pods.simulated_pods.values()}


def manifest(seen):
    kind = next(each for each in KINDS.values() if seen["type"] == f"{each.word}.observed")
    return json.loads(json.dumps({"kind": kind.name, **seen["data"]}))


def added(dump, *manifests, like=None):
    given = [manifest(each) if "type" in each else each for each in manifests]
    source = history((0, *dump, *listed("Pod")) if not any("pod." in each["type"] for each in dump) else (0, *dump))
    return compare(record(source), None, (), additions=read_additions(given, like or {}))


def database(replicas, of="fast"):
    stated = {"storageClassName": of, "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "8Gi"}}}
    templates = [{"metadata": {"name": "data"}, "spec": stated}]
    return workload("StatefulSet", "db", replicas=replicas, volumeClaimTemplates=templates)


def provisioned(name, on, zone, second, **fields):
    return [
        (second, claim(name), user(name, name, **fields)),
        (second + 1, claim(name, selected=on)),
        (second + 5, *bound(name, zone=zone), user(name, name, on=on, **fields)),
    ]


def allocated(name, on, second, **fields):
    return [(second, *devices.wanting(name, **fields)), (second + 1, *devices.running(name, on, "gpu-0", **fields))]


def test_the_same_policy_repeats_the_past_and_another_is_not_held_to_the_volumes_that_were_really_made():
    source = history(
        (0, *ZONES, storage_class("fast")), *provisioned("p", "a", "east", 1), *provisioned("q", "b", "west", 9)
    )
    same = whatif(source, {})
    assert (same["different"], same["fidelity"]) == (False, {"placed": 2, "sameNode": 2})
    assert changes(whatif(source, PACK)) == {"q": ("moved", ["a"])}


def test_a_volume_that_a_rerun_made_keeps_its_pod_in_its_zone():
    nodes = [*ZONES, node("c", 2, labels={ZONE: "east"})]
    start = 0, *nodes, storage_class("fast"), claim("p"), user("p", "p")
    assert homes(history(start, (9, gone(ZONES[0])))) == {"p": ["a", "c"]}


def test_a_local_volume_that_was_really_chosen_is_free_and_goes_to_one_claim_only():
    disks = [local_class(), volume("on-a", on="a"), volume("on-b", on="b")]
    source = history(
        (0, node("a"), node("b"), *disks, claim("p", "local"), user("p", "p")),
        (1, volume("on-b", on="b", claimed="p"), claim("p", "local", volume="on-b"), user("p", "p", on="b")),
        (5, claim("q", "local"), user("q", "q", **THEIRS)),
        (6, volume("on-a", on="a", claimed="q"), claim("q", "local", volume="on-a"), user("q", "q", on="a", **THEIRS)),
        (9, claim("r", "local"), user("r", "r")),
    )
    assert homes(source) == {"p": ["a"], "q": ["b"], "r": []}


def test_capacity_falls_where_the_rerun_provisions_and_not_where_it_really_did():
    start = 0, *ZONES, storage_class("fast"), volumes.csi_driver(), capacity("10Gi", on="a"), capacity("10Gi", on="b")
    later = [(second, claim(name), user(name, name)) for second, name in ((500, "q"), (900, "r"))]
    source = history(start, *provisioned("p", "b", "west", 1), (9, capacity("2Gi", on="b")), *later)
    assert homes(source) == {"p": ["a"], "q": ["b"], "r": []}


def test_without_its_node_a_pod_gets_new_ephemeral_volumes_and_devices_but_keeps_its_other_volumes():
    scratch = [*bound("job-tmp", on="a", owner=("job", "job")), user("job", ephemeral=["tmp"], on="a")]
    kept = [*bound("data", on="a"), user("db", "data", on="a"), volumes.attachment("pv-data", "a")]
    source = history((0, *GPUS, storage_class("fast"), *scratch, *kept, *devices.running("train", "a", "gpu-0")))
    expected = {"job": ("moved", ["b"]), "db": ("pending", []), "train": ("moved", ["b"])}
    assert changes(whatif(source, without=["a"])) == expected


def test_devices_are_allocated_anew_and_a_claim_outlives_its_record_until_the_delayed_pod_has_run():
    ends = [(60, devices.templated(name, on=on, phase="Succeeded")) for name, on in ("pa", "qb")]
    source = history(
        (0, *GPUS),
        *allocated("p", "a", 1),
        *allocated("q", "b", 3),
        *ends,
        (61, gone(devices.claim("q-gpu")), *listed("ResourceClaim")),
        (200, event("clock.ticked")),
    )
    same = whatif(source, {})
    assert (same["different"], same["fidelity"]) == (False, {"placed": 2, "sameNode": 2})
    (delayed,) = whatif(source, without=["b"])["pods"]
    assert (delayed["name"], delayed["after"]["nodes"], delayed["after"]["waitSeconds"]) == ("q", ["a"], 56)


def test_another_schedulers_pod_has_its_real_device_unless_the_rerun_has_given_that_away():
    theirs_first = history(
        (0, *GPUS), *allocated("p", "a", 1, **THEIRS), (5, *devices.wanting("q"), *devices.wanting("r"))
    )
    assert homes(theirs_first) == {"p": ["a"], "q": ["b"], "r": []}
    ours_first = history((0, *GPUS), *allocated("q", "b", 1), *allocated("p", "a", 5, **THEIRS))
    assert homes(ours_first) == {"q": ["a"], "p": ["b"]}


def test_a_preemptor_gets_the_device_of_its_victim():
    running = [*devices.running("low", "a", "gpu-0"), *devices.running("high", "b", "gpu-0", priority=9)]
    report = added([*GPUS, *running], workload("Job", "train", {**WANTS_GPU, "priority": 5}))
    assert outcomes(report, "nodes", "preempts") == {"train": ({"a": 1}, ["default/low"])}


def test_a_delayed_gang_keeps_its_group_and_its_last_pod_counts_those_that_succeeded():
    def run(*numbers, **fields):
        return [gangs.member("g", number, 8, on="ab"[number % 2], **fields) for number in numbers]

    source = history(
        (0, node("a"), node("b"), *gangs.gang("g", 2, 8)),
        (1, *run(0, 1)),
        (10, *run(0, 1, phase="Succeeded")),
        (11, gangs.member("g", 2, 8)),
        (12, *run(2)),
    )
    assert homes(source) == {"g-0": ["a"], "g-1": ["b"], "g-2": ["a"]}
    late = history(
        (0, node("a"), node("b"), *gangs.gang("g", 2, 8)),
        (1, *run(0, 1)),
        (10, *run(0, 1, phase="Succeeded"), gone(gangs.group("g", 2))),
        (30, node("c")),
    )
    assert homes(late, without=["b"]) == {"g-0": ["a"], "g-1": ["c"]}


def test_a_bought_node_publishes_the_devices_that_its_pool_declares():
    types = [{"name": "big", "price": 1, "allocatable": {"cpu": 8, "memory": "8Gi", "pods": 9}}]
    declared = event("pool.declared", name="gpu", types=types, devices=[{"driver": devices.DRIVER, "count": 2}])
    source = history((0, *GPUS, *devices.running("p", "a", "gpu-0"), *devices.running("q", "b", "gpu-0")))
    report = compare(record(source), None, (), other_pools=OtherPools([admit(declared).fact["data"]]))
    assert changes(report) == dict.fromkeys("pq", ("moved", ["gpu-big-1"]))


def test_a_bought_node_has_the_undeclared_devices_of_a_recorded_one_of_its_type():
    types = [{"name": "big", "price": 1, "allocatable": {"cpu": 8, "memory": "8Gi", "pods": 9}}]
    old = node("a", labels={"node.kubernetes.io/instance-type": "big"})
    source = history((0, old, *GPUS[2:], pod("plain", on="a"), *devices.running("p", "a", "gpu-0")))
    pools = OtherPools([admit(event("pool.declared", name="any", types=types)).fact["data"]])
    assert changes(compare(record(source), None, (), other_pools=pools))["p"] == ("moved", ["any-big-1"])


def test_a_claim_that_an_older_logic_reads_again_is_shown_as_recorded():
    source = history(
        (0, *ZONES, storage_class("fast"), claim("p"), user("p", "p", **THEIRS)),
        (9, *bound("p"), user("p", "p", on="b")),
    )
    first, second = source.entries()
    older = replace(second, events=[as_of(5, each) for each in second.events], logic=5)
    assert homes(replace(source, entries=lambda: iter([first, older]))) == {"p": ["b"]}


def test_an_added_statefulset_gets_free_volumes_or_new_ones_within_the_capacity():
    disks = local_class(), volume("small", size="1Gi", on="a"), volume("large", on="b")
    assert outcomes(added(ZONES, database(2, "local"), *disks), "nodes", "pending", "notes") == {
        "db": ({"b": 1}, 1, [])
    }
    dump = [*ZONES, storage_class("fast"), volumes.csi_driver(), capacity("20Gi", on="a")]
    assert outcomes(added(dump, database(3)), "nodes", "pending") == {"db": ({"a": 2}, 1)}
    assert outcomes(added(dump, database(3), like={"a": 1}), "fit") == {"db": (3,)}
    ((fit, (note,)),) = outcomes(
        added([*ZONES, storage_class("fast", mode="Immediate")], database(3)), "fit", "notes"
    ).values()
    assert (fit, "binds at once" in note) == (3, True)
    (why,) = outcomes(added(dump, database(1, "fats")), "whyPending")["db"][0]
    assert 'StorageClass "fats" is not known' in why["message"]


def test_a_claim_without_a_class_gets_an_added_default_or_is_named_as_not_checked():
    template = {"volumeClaimTemplate": {"spec": {"resources": {"requests": {"storage": "1Gi"}}}}}
    job = workload("Job", "build", spec(volumes=[{"name": "tmp", "ephemeral": template}]))
    default = manifest(storage_class("fast", zones=["west"]))
    default["metadata"]["annotations"] = {"storageclass.kubernetes.io/is-default-class": "true"}
    assert outcomes(added(ZONES, job, default), "nodes", "notes") == {"build": ({"b": 1}, [])}
    (note,) = outcomes(added([*ZONES, storage_class("fast")], job), "notes")["build"][0]
    assert note.startswith("Volumes are not checked for build-new-1-tmp: no class is named")


def test_added_nodes_have_the_devices_of_their_original_or_of_their_own_slices():
    job = workload("Job", "train", WANTS_GPU, parallelism=9)
    assert outcomes(added(GPUS, job, like={"a": 2}), "fit") == {"train": (4,)}
    large = thing("Node", "large", {"annotations": {"deadreckon.io/like": "a", "deadreckon.io/count": "2"}})
    nodes = {"a": 1, "b": 1, "large-1": 3, "large-2": 3}
    assert outcomes(added(GPUS, job, large, devices.gpus("large", 3)), "nodes") == {"train": (nodes,)}
    (note,) = outcomes(added(ZONES, job, devices.template(), devices.device_class()), "notes")["train"][0]
    assert "no ResourceSlice" in note


def test_a_running_workload_with_claims_of_its_own_is_not_replaced_by_its_own_manifest():
    running = devices.running("train-1", "a", "gpu-0", owner="Job/train")
    job = workload("Job", "train", {**WANTS_GPU, "containers": running[1]["data"]["spec"]["containers"]}, parallelism=2)
    assert outcomes(added([*GPUS, *running], job), "change", "nodes") == {"train": ("scaled", {"a": 1, "b": 1})}


@pytest.mark.parametrize(("size", "nodes"), [(2, {"b0": 1, "b1": 1}), (3, {})])
def test_an_added_gang_fits_whole_in_one_rack_or_not_at_all(size, nodes):
    group = gangs.group("g", size, annotations={gangs.REQUIRED: gangs.RACK})
    job = workload("Job", "g", labels={gangs.LABEL: "g"}, parallelism=size)
    report = added([*gangs.racks(a=1, b=2), pod("other", 0, on="a0")], job, group)
    assert (outcomes(report, "nodes"), report["added"]["skipped"]) == ({"g": (nodes,)}, {})


@pytest.mark.parametrize(
    ("given", "problem"),
    [
        (devices.gpus("typo"), "the source has no node 'typo'"),
        (
            thing("ResourceClaim", "c", apiVersion="resource.k8s.io/v1alpha2"),
            "is not read; give it as resource.k8s.io/v1",
        ),
        (workload("Job", "j", spec(volumes=[{"name": "v", "ephemeral": {"volumeClaimTemplate": 3}}])), r"volumes\[v\]"),
        (database(1, of=["fast"]), r"volumeClaimTemplates\[data\].spec.storageClassName"),
    ],
)
def test_what_cannot_be_played_is_refused_by_name(given, problem):
    with pytest.raises(BadInput, match=problem):
        added(ZONES, given)


def test_a_dump_says_what_it_lacks_and_which_places_are_only_a_replays(tmp_path):
    def asked(objects, *question):
        (file := tmp_path / "dump.json").write_text(json.dumps({"kind": "List", "items": [*map(manifest, objects)]}))
        history = read_history([file], None)
        model = starting_model(history)
        for entry in history.entries():
            model.step(entry)
        answer = explain(history, Subject.parse(*question)) if question else savings(model.cluster, model.rows())
        return " ".join([*history.notes, *answer.facts["notes"]])

    pods = [*devices.wanting("p"), claim("data"), user("db", "data"), gangs.member("g", 0), *bound("other")]
    assert "no storageclasses, deviceclasses, resourceslices, resourceclaimtemplates, podgroups, so" in asked(
        ZONES + pods
    )
    whole = [*GPUS, storage_class("fast"), gangs.group("g", 1), *pods]
    assert asked(whole, "pod/p").startswith("Only this replay gave it a place.")
    assert "attach limits are not checked" in asked(whole)
    assert "the nodes of 2 pods still to get volumes or devices" in asked(whole)


def test_each_write_is_told_in_words():
    story = devices.DeviceStory(*GPUS, *devices.wanting("p"), local_class(), volume("disk", on="a")).land()
    story.at(1, storage_class("fast"), claim("old", "local"), claim("new"), user("db", "old", "new"))
    assert [told for each in story.commands if (told := what_it_writes(each.type, each.data))] == [
        "default/p-gpu gets its finalizer",
        "default/p-gpu gets a/gpu-0",
        "default/new gets a new volume for a",
        "default/old gets the volume disk",
    ]


def test_simulated_runs_with_all_three_are_rerun_to_the_end_and_differ_in_nothing():
    served = set()
    for seed in range(FIRST_SEED_WITH_NEEDS, FIRST_SEED_WITH_NEEDS + 2):
        (run := Run(replace(Scenario.of(seed), needs=NEEDS, faults=("watches", "repeats"), changes=30))).execute()
        recording = record(run.history())
        rerun = Rerun(recording).run()
        placed = (each for each in rerun.pods.simulated_pods.values() if each.ours and each.homes)
        served.update(field for each in placed for field in each.pod["shape"])
        assert rerun.model.concern(Preparations).read_gauges() == {"preparing": 0, "writes": 0}
        assert not compare(recording, recording.last_policy, ())["different"]
    assert served >= {"claims", "deviceClaims", "gang"}
