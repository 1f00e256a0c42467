import copy
import json
from dataclasses import replace

import pytest
import yaml

from deadreckon import api
from deadreckon.console.cli.whatif_text import describe
from deadreckon.history.whatif.additions.manifests import read_additions
from deadreckon.history.whatif.comparison import compare, record
from deadreckon.schemas import names
from deadreckon.schemas.base import BadInput
from deadreckon.schemas.fleet_objects import fleet_event
from deadreckon.schemas.policy import Policy
from tests.history.test_whatif import event, history
from tests.support.programs import deadreckon

GPU_TAINT = {"key": "gpu", "effect": "NoSchedule"}


def thing(kind, name, metadata=None, **rest):
    return {"kind": kind, "metadata": {"name": name, **(metadata or {})}, **rest}


def node(name, cpu=4, taints=(), **labels):
    metadata = {"labels": {"kubernetes.io/hostname": name, **labels}}
    return thing("Node", name, metadata, spec={"taints": list(taints)}, status={"allocatable": {"cpu": cpu, "pods": 9}})


def spec(cpu=1, image="app:1", **more):
    return {"containers": [{"name": "app", "image": image, "resources": {"limits": {"cpu": cpu}}}], **more}


def running(name, on, owner="ReplicaSet/other-1a", labels=None, **more):
    kind, owner_name = owner.split("/")
    metadata = {"labels": labels or {}, "ownerReferences": [{"kind": kind, "name": owner_name, "controller": True}]}
    status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]} if on else {}
    return thing("Pod", name, metadata, spec=spec(nodeName=on, **more), status=status)


def workload(kind, name, pod=None, labels=None, **fields):
    return thing(kind, name, spec={"template": {"metadata": {"labels": labels}, "spec": pod or spec()}, **fields})


def fleet(replicas, version="v1", pod=None, **fields):
    return workload("Fleet", "arena", pod, replicas=replicas, version=version, **fields)


@pytest.fixture
def ask(tmp_path):
    def ask(source, *manifests, like=None, namespace=None, policy=None):
        (file := tmp_path / "add.yaml").write_text(yaml.safe_dump_all(json.loads(json.dumps(manifests))))
        events = (each if "time" in each else event(0, each) for each in source)
        additions = read_additions([file] if manifests else [], like or {}, namespace)
        return compare(record(history(*events)), policy and Policy.model_validate(policy), (), additions=additions)

    return ask


def outcomes(report, *keys):
    return {each["name"]: tuple(each[key] for key in keys) for each in report["added"]["workloads"]}


def test_the_answer_says_how_many_fit_where_and_why_the_rest_do_not(ask):
    source = node("a"), node("b", 2), running("p", "a")
    report = ask(source, workload("Deployment", "shop", spec(2), replicas=3), thing("Service", "shop"))
    why = [{"pods": 1, "message": "0/2 nodes are available: 2 Insufficient cpu."}]
    assert outcomes(report, "fit", "nodes", "whyPending") == {"shop": (2, {"a": 1, "b": 1}, why)}
    assert (report["added"]["fits"], report["after"]["pendingAtEnd"], report["different"]) == (False, 1, True)
    lines = list(describe(report))
    assert lines[:7] == [
        "workload                         fit  on",
        "Deployment default/shop  new  2 of 3  a, b",
        "",
        "Deployment default/shop:",
        "  1 would stay pending: 0/2 nodes are available: 2 Insufficient cpu.",
        "",
        "Skipped: 1 Service.",
    ]
    assert lines[-1] == "The added workloads do not fit: 1 of 3 pods would stay pending."


def test_each_kind_asks_for_as_many_pods_as_its_controller_would(ask):
    job = workload("Job", "run", parallelism=5, completions=2)
    report = ask(
        [
            node("a", 64),
            node("b", 64),
            node("gpu", taints=[GPU_TAINT]),
            node("off") | {"spec": {"unschedulable": True}},
        ],
        job,
        thing("CronJob", "nightly", spec={"jobTemplate": {"spec": job["spec"] | {"completions": None}}}),
        {"kind": "List", "items": [workload("ReplicaSet", "one"), workload("StatefulSet", "none", replicas=0)]},
        thing("Pod", "bare", spec=spec(nodeName="b")),
        workload("DaemonSet", "logs"),
        thing("Pod", "probe", {"annotations": {"helm.sh/hook": "test"}}, spec=spec()),
        workload("Job", "theirs") | {"apiVersion": "batch.volcano.sh/v1alpha1"},
    )
    assert outcomes(report, "fit") == {
        "run": (2,),
        "nightly": (5,),
        "one": (1,),
        "none": (0,),
        "bare": (1,),
        "logs": (3,),
    }
    assert [outcomes(report, "nodes")[name] for name in ("bare", "logs")] == [
        ({"b": 1},),
        ({"a": 1, "b": 1, "off": 1},),
    ]
    assert report["added"]["skipped"] == {"Job of batch.volcano.sh/v1alpha1": 1, "Pod of the Helm hook test": 1}


@pytest.mark.parametrize(
    ("fields", "outcome"),
    [
        ({"replicas": 2}, ("unchanged", 2, 0)),
        ({}, ("unchanged", 2, 0)),
        ({"replicas": 4}, ("scaled", 3, 1)),
        ({"replicas": 1}, ("scaled", 1, 0)),
        ({"replicas": 3, "pod": spec(image="app:2")}, ("replaced", 3, 0)),
        ({"replicas": 2, "pod": spec(2)}, ("replaced", 1, 1)),
    ],
)
def test_a_workload_that_runs_already_is_scaled_or_replaced(ask, fields, outcome):
    admitted = [{"key": "node.kubernetes.io/not-ready", "operator": "Exists", "effect": "NoExecute"}]
    labels = {"app": "web", "pod-template-hash": "5d"}
    pods = [running(f"web-5d-{n}", "a", "ReplicaSet/web-5d", labels, tolerations=admitted) for n in range(2)]
    namesake = running("web-api-7f-0", "a", "ReplicaSet/web-api-7f", {"pod-template-hash": "7f"})
    report = ask([node("a"), *pods, namesake], workload("Deployment", "web", labels={"app": "web"}, **fields))
    assert outcomes(report, "change", "fit", "pending") == {"web": outcome}
    assert report["different"] == (outcome[0] != "unchanged")


def test_a_statefulset_keeps_to_its_bound_volumes_and_names_the_claims_that_are_not_checked(ask):
    term = {"matchExpressions": [{"key": "zone", "operator": "In", "values": ["z2"]}]}
    volume = thing("PersistentVolume", "disk", spec={"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}})
    claim = thing("PersistentVolumeClaim", "data-db-0", {"namespace": "shop"}, spec={"volumeName": "disk"})
    database = workload("StatefulSet", "db", replicas=2, volumeClaimTemplates=[{"metadata": {"name": "data"}}])
    report = ask([node("a", 64), node("b", zone="z2"), volume, claim], database, namespace="shop")
    assert {each["name"]: each["after"]["nodes"] for each in report["pods"]} == {"db-0": ["b"], "db-1": ["a"]}
    assert outcomes(report, "notes")["db"] == (
        ["Volumes are not checked for data-db-1: the source has no such bound claim, and no StorageClass."],
    )


def test_a_priority_class_preempts_and_an_added_budget_steers_the_choice(ask):
    source = node("a"), node("b"), running("x", "a", labels={"app": "x"}, cpu=4), running("y", "b", cpu=4)
    urgent = workload("Job", "urgent", spec(3, priorityClassName="high")), thing("PriorityClass", "high", value=9)
    report = ask(source, *urgent)
    assert outcomes(report, "fit", "preempts") == {"urgent": (1, ["default/x"])}
    assert [each["change"] for each in report["pods"]] == ["pending", "added"]
    assert list(describe(report))[-1] == "The added workloads fit, by preempting 1 pod."
    for rule, victim in (({"minAvailable": "50%"}, "y"), ({"maxUnavailable": 1}, "x")):
        budget = thing("PodDisruptionBudget", "x", spec={"selector": {"matchLabels": {"app": "x"}}, **rule})
        assert outcomes(ask(source, *urgent, budget), "preempts") == {"urgent": ([f"default/{victim}"],)}


def test_an_added_namespaces_labels_count_for_affinity(ask):
    term = {
        "topologyKey": "kubernetes.io/hostname",
        "labelSelector": {},
        "namespaceSelector": {"matchLabels": {"x": "1"}},
    }
    shy = workload(
        "Job", "shy", spec(affinity={"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}})
    )
    source = node("a"), running("p", "a")
    assert ask(source, shy)["added"]["fits"]
    assert not ask(source, shy, thing("Namespace", "default", {"labels": {"x": "1"}}))["added"]["fits"]


def test_copies_of_a_node_are_healthy_run_its_daemons_and_take_any_schedulers_pending_pods(ask):
    sick = node("a", taints=[{"key": "node.kubernetes.io/disk-pressure", "effect": "NoSchedule"}], pool="web")
    daemons = running("logs-1", "a", "DaemonSet/logs"), running("driver-1", "g", "DaemonSet/driver")
    report = ask([sick, node("g", 1, pool="gpu"), *daemons, running("waits", "", cpu=3)], like={"a": 2})
    assert report["added"]["nodes"] == [
        {"name": "a-copy-1", "like": "a", "daemons": ["default/logs-a-copy-1"], "pods": 1},
        {"name": "a-copy-2", "like": "a", "daemons": ["default/logs-a-copy-2"], "pods": 0},
    ]
    assert (report["before"]["pendingAtEnd"], report["after"]["pendingAtEnd"]) == (1, 0)


def test_a_written_node_gets_the_daemons_of_the_most_similar_one_and_added_ones_too(ask):
    source = node("a", pool="web"), node("g", pool="gpu"), running("driver-1", "g", "DaemonSet/driver")
    larger = thing("Node", "big", {"annotations": {"deadreckon.io/like": "a", "deadreckon.io/count": "2"}})
    report = ask(
        source,
        node("new", pool="gpu"),
        node("apart", taints=[GPU_TAINT], pool="gpu"),
        larger | {"status": {"allocatable": {"cpu": 64}}},
        workload("DaemonSet", "agent", spec(nodeSelector={"pool": "web"})),
        workload("Deployment", "many", spec(5), replicas=20),
    )
    daemons = {each["name"]: each["daemons"] for each in report["added"]["nodes"]}
    assert daemons == {"new": ["default/driver-new"], "apart": [], "big-1": [], "big-2": []}
    # Each copy has the nine pods of the node that it is like.
    assert outcomes(report, "nodes") == {
        "agent": ({"a": 1, "big-1": 1, "big-2": 1},),
        "many": ({"big-1": 8, "big-2": 8},),
    }


def test_in_a_history_nodes_are_there_from_the_start_and_workloads_come_at_the_end(ask):
    early = running("early", "", cpu=3, schedulerName="deadreckon")
    source = event(0, node("a", 2)), event(10, early), event(3600, early, "deleted")
    report = ask(source, node("b"), workload("Job", "late", spec(4)))
    assert (report["before"]["neverPlaced"], report["after"]["neverPlaced"], report["after"]["nodeHours"]) == (1, 0, 2)
    assert outcomes(report, "nodes") == {"late": ({"b": 1},)}
    paused = ask([node("a"), event(1, {}, "acting.paused")], workload("Job", "late"))
    assert "we are not acting: paused" in outcomes(paused, "whyPending")["late"][0][0]["message"]


@pytest.mark.parametrize(
    ("other", "fits"),
    [
        (workload("Rollout", "big", spec(100)), False),
        (thing("Rollout", "big", spec={"workloadRef": {"name": "web"}}), False),
        (thing("Fleet", "big", apiVersion="agones.dev/v1", spec={"template": workload("", "")}), False),
        (thing("Kafka", "big", spec={"pools": [{"replicas": 3}]}), False),
        (thing("Database", "big", spec={"resources": {"requests": {"cpu": 9}}}), False),
        (workload("Rollout", "big") | {"metadata": {"annotations": {"helm.sh/hook": "test"}}}, True),
        (thing("Service", "web", spec={"ports": [{"port": 80}]}), True),
        (thing("ConfigMap", "web", data={"image": "app:1"}), True),
        (thing("Role", "web", rules=[{"resources": ["pods"]}]), True),
        (thing("PersistentVolumeClaim", "web", spec={"resources": {"requests": {"storage": "1Gi"}}}), True),
        (thing("HorizontalPodAutoscaler", "web", spec={"maxReplicas": 9}, status={"replicas": 1}), True),
    ],
)
def test_it_fits_only_if_no_skipped_object_would_make_pods(ask, other, fits):
    report = ask([node("a"), running("p", "a")], workload("Deployment", "tiny"), other)
    assert (report["added"]["fits"], outcomes(report, "fit")) == (fits, {"tiny": (1,)})
    last = list(describe(report))[-1]
    assert last == "The added workloads fit." if fits else last.endswith("'big', a kind that is not read")


def test_a_source_without_pods_gives_no_yes_unless_a_list_shows_that_there_are_none(ask):
    report = ask([node("a")], workload("Job", "x"))
    assert not report["added"]["fits"]
    assert report["added"]["warnings"][0].startswith("The source has no pods")
    assert list(describe(report))[-3:] == [
        "It is not known whether the added workloads fit. The pods that were counted do.",
        "Not counted:",
        "  the pods that already run: the source has none, so every node looks empty",
    ]
    listed = [event(0, {"kind": "Pod", "list": "1", "resourceVersion": "1"}, f"list.{x}") for x in ("started", "ended")]
    assert ask([node("a"), *listed], workload("Job", "x"))["added"]["fits"]


def test_other_schedulers_pending_pods_go_first_whether_or_not_a_node_is_added(ask):
    source = node("a"), node("small", 1), running("waits", "", cpu=3), running("huge", "", cpu=9)
    alone, beside = (ask(source, workload("Job", "x", spec(2)), like=like) for like in (None, {"small": 1}))
    assert alone["before"] == beside["before"]
    for report in (alone, beside):
        assert outcomes(report, "fit") == {"x": (0,)}
        assert next(describe(report)) == "Placed first: 1 of 2 pending pods of other schedulers: default/waits on a."
    assert ask(source)["before"]["pendingAtEnd"] == 2


@pytest.mark.parametrize(
    ("before", "added", "outcome"),
    [
        (None, fleet(5), ("new", 0, 4, 1)),
        (None, fleet(None, autoscaling={"buffer": 2}), ("new", 0, 2, 0)),
        (fleet(2), fleet(2), ("unchanged", 2, 2, 0)),
        (fleet(2, None), fleet(3, None), ("scaled", 2, 3, 0)),
        (fleet(4), fleet(1), ("scaled", 4, 1, 0)),
        (fleet(3), fleet(3, "v2"), ("replaced", 3, 3, 0)),
        # There is no space for the surge, so the rollout stalls.
        (fleet(4), fleet(4, "v2"), ("replaced", 4, 0, 4)),
    ],
)
def test_a_fleet_is_rolled_out_by_the_core(ask, before, added, outcome):
    stored = {"name": "arena", "uid": "u", "generation": 7}
    declared = (
        [event(0, fleet_event(before | {"metadata": stored}, deleted=False)["data"], "fleet.declared")]
        if before
        else []
    )
    report = ask([node("a"), running("p", "a", cpu=0), *declared], added | {"metadata": stored})
    assert outcomes(report, "change", "runningBefore", "fit", "pending") == {"arena": outcome}
    assert report["added"]["fits"] == (not outcome[3])
    assert {each["addition"] for each in report["pods"]} == ({"Fleet default/arena"} if added != before else set())
    assert "template" not in str(outcomes(report, "notes"))


def test_a_fleets_new_template_under_its_old_version_is_pointed_out(ask):
    declared = event(0, fleet_event(fleet(1), deleted=False)["data"], "fleet.declared")
    note = "Its version is the same, so its running rooms keep their old template."
    assert outcomes(ask([node("a"), declared], fleet(1, pod=spec(9))), "notes") == {"arena": ([note],)}


def test_a_fleets_occupied_rooms_stay_and_its_priority_class_counts(ask):
    room = running("arena-1", "a", "Fleet/arena", {names.FLEET: "arena", names.FLEET_VERSION: "v1"})
    playing = event(1, {"fleet": "arena", "room": "arena-1", "status": "occupied"}, "room.reported")
    urgent = fleet(2, "v2", spec(priorityClassName="high")), thing("PriorityClass", "high", value=9)
    report = ask([node("a"), room, running("p", "a", cpu=3), playing], *urgent)
    note = "1 old room would stay until the end of a match."
    assert outcomes(report, "fit", "pending", "preempts", "notes") == {"arena": (2, 0, ["default/p"], [note])}


def test_a_fleet_beyond_one_live_batch_is_counted_whole():
    large = node("a") | {"status": {"allocatable": {"cpu": 300, "pods": 300}}}
    source = history(event(0, {"placement": {"requireLists": False}}, "policy.changed"), event(0, large))
    live = replace(source, entries=lambda: (replace(each, live=True) for each in source.entries()))
    report = compare(record(live), None, (), additions=read_additions([fleet(257)], {}))
    assert outcomes(report, "fit", "pending") == {"arena": (257, 0)}


def test_python_takes_manifests_as_dicts_in_either_spelling_and_leaves_them_alone(tmp_path):
    (source := tmp_path / "cluster.json").write_text(json.dumps([node("a"), node("b", 1, disk_type="ssd")]))
    (file := tmp_path / "job.json").write_text(json.dumps(workload("Job", "filed")))
    picky = workload("Deployment", "picky", spec(node_selector={"disk_type": "ssd"})) | {"api_version": "apps/v1"}
    given = [picky, file, thing("PodDisruptionBudget", "x", spec={})]
    untouched, loaded = copy.deepcopy(given), api.load(source)
    assert outcomes(loaded.whatif(add=given), "nodes") == {"picky": ({"b": 1},), "filed": ({"a": 1},)}
    assert given == untouched
    assert outcomes(loaded.whatif(add=picky), "fit") == {"picky": (1,)}
    for arguments, message in [
        ({"add": [file, thing("Job", "x", spec={})]}, r"add\[1\].*spec.template: is required"),
        ({"add": {"kind": {1}}}, r"add\[0\]: is not JSON"),
        ({"add": 3}, "add: should be a path or a manifest"),
        ({"add_like": ["a"]}, "add_like: should be a dict"),
        ({"add_like": {"a": -1}}, "add_like: the count"),
    ]:
        with pytest.raises(api.InvalidInput, match=message):
            loaded.whatif(**arguments)


def test_a_workload_that_names_a_profile_is_placed_by_it(ask):
    policy = {"placement": {"profiles": [{"schedulerName": "gpu", "strategy": "pack"}]}}
    packed = workload("Job", "packed", spec(schedulerName="gpu"), parallelism=2)
    assert outcomes(ask([node("a"), node("b")], packed, policy=policy), "nodes") == {"packed": ({"a": 2},)}
    assert outcomes(ask([node("a"), node("b")], packed), "nodes") == {"packed": ({"a": 1, "b": 1},)}


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        (
            workload("Deployment", "x", replicas=10**9),
            r"add.yaml.*spec.replicas: should be less than or equal to 10000",
        ),
        (workload("Deployment", "x", spec("lots"), replicas=0), r"spec.template.spec.containers\[0\].resources.limits"),
        (thing("Deployment", "x", spec={}), "spec.template: is required"),
        (workload("Deployment", "x", {"nodeName": "a"}), "Deployment default/x has no containers"),
        (workload("Deploymnet", "x"), "did you mean Deployment"),
        (workload("Job", "x", spec(priorityClassName="high")), "names the PriorityClass 'high'"),
        (workload("StatefulSet", "p"), "needs the name 'p-0', which another pod has"),
        (node("a"), "there is a node 'a' already"),
        (thing("Node", "x"), "needs status.allocatable"),
        (thing("Node", "x", {"annotations": {"deadreckon.io/like": "aa"}}), "no node 'aa'; did you mean 'a'"),
        (thing("PodDisruptionBudget", "x", spec={"minAvailable": "most"}), "spec.minAvailable: should be a count"),
        (fleet(None), "replicas: is required without autoscaling"),
        (fleet(10_001), "more than 10,000 rooms"),
        (fleet(1, pod=spec(nodeName="a")), "nodeName: bypasses placement"),
        (thing("Service", "x"), "no workload or node to add, only Service"),
        ({"metadata": {"name": "x"}}, "kind: is required"),
        ("text", "a manifest is an object"),
    ],
)
def test_a_bad_manifest_is_refused_by_name(ask, manifest, message):
    with pytest.raises(BadInput, match=message):
        ask([node("a"), running("p-0", "a")], manifest)


def test_the_command_and_the_python_function_agree(tmp_path):
    (source := tmp_path / "cluster.json").write_text(json.dumps([node("a")]))
    (chart := tmp_path / "chart.json").write_text(json.dumps(workload("Deployment", "shop", spec(3), replicas=4)))
    done = deadreckon(
        "whatif", source, "--add", "-", "--add-like", "a=2", "-n", "shop", "--json", stdin=chart.read_text()
    )
    report = api.load(source).whatif(add=chart, add_like={"a": 2}, namespace="shop")
    assert (done.returncode, json.loads(done.stdout)) == (1, report)
    assert outcomes(report, "namespace", "fit", "pending") == {"shop": ("shop", 3, 1)}
