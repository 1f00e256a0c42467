"""Files as other tools write them give the same model as kubectl's output, and say what was left out."""

import base64
import io
import json
import os
import tarfile

import pytest
import yaml

from deadreckon.core.summary import summarize
from deadreckon.history import folders
from deadreckon.history.files import read_events
from deadreckon.history.replay import final_model, read_history
from deadreckon.history.savings import savings
from deadreckon.schemas.base import BadInput
from tests.history.samples import START, lines, node, observed, pod, saved, stamp
from tests.support import manifests
from tests.support.gangs import group
from tests.support.pools import daemon_set
from tests.support.programs import deadreckon
from tests.support.volumes import attachment, storage_class


def running(name, on="n1", **metadata):
    found = pod(name, **metadata)
    return found | {"spec": found["spec"] | {"nodeName": on}, "status": {"phase": "Running"}}


def untyped(found):
    return {key: value for key, value in found.items() if key not in ("kind", "apiVersion")}


def listed(kind, *items):
    return {"apiVersion": "v1", "kind": f"{kind}List", "items": list(map(untyped, items))}


def read(*paths, **options):
    history = read_history(paths, **options)
    return final_model(history), "\n".join(history.notes)


def pods_of(model):
    return sorted(model.state.pods.by_name)


def as_folder(top, files):
    for name, content in files.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str) else (yaml.safe_dump if ".yaml" in name else json.dumps)(content)
        (top / name).write_text(text)
    return top


def as_archive(top, files):
    with tarfile.open(path := top.with_suffix(".tar.gz"), "w:gz") as archive:
        archive.add(as_folder(top, files), "./bundle")
    return path


packed = pytest.mark.parametrize("pack", [as_folder, as_archive])
BUDGET = {"metadata": {"name": "web"}, "spec": {"minAvailable": 1, "selector": {}}}
STORED = {"name": "arena", "uid": "1"}
INGRESS = {"apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": {"name": "door"}}


@packed
def test_a_folder_is_read_in_the_order_of_its_paths_and_the_rest_is_named(tmp_path, pack):
    files = {
        "b/nodes.yaml": node("n1", "8"),
        "a/deep/nodes.json": node("n1", "2"),
        "a/pods.jsonl": lines(running("a"), INGRESS, INGRESS),
        ".git/pod.json": running("hidden"),
        "README.md": "# Our cluster",
        "chart/Chart.yaml": {"name": "shop", "type": "application"},
    }
    model, notes = read(pack(tmp_path / "top", files))
    assert (pods_of(model), model.state.nodes["n1"]["allocatable"]["cpu"]) == (["default/a"], 8000)
    assert all(each in notes for each in (".git", "README.md", "chart/Chart.yaml", "Ingress (2)"))


@packed
@pytest.mark.parametrize(
    ("content", "said"), [(lines(pod("a"), pod("b", "lots")), "line 2: spec"), (lines(pod("a"))[:-9], "line 1: ")]
)
def test_a_bad_file_in_a_folder_is_refused_by_its_own_name(tmp_path, pack, content, said):
    with pytest.raises(BadInput, match=f"/x/pods.json, {said}"):
        read(pack(tmp_path / "top", {"nodes.json": node("n1"), "x/pods.json": content}))


@packed
def test_a_folder_with_nothing_to_read_or_too_much_is_refused(tmp_path, pack, monkeypatch):
    path = pack(tmp_path / "top", {f"{number}.txt": "" for number in range(5)})
    with pytest.raises(BadInput, match="holds no file of events"):
        read(path)
    monkeypatch.setattr(folders, "MAX_ENTRIES", 4)
    with pytest.raises(BadInput, match="more than 4 files"):
        read(path)


def test_a_pipe_or_a_circular_link_in_a_folder_is_named_and_not_followed(tmp_path):
    as_folder(tmp_path, {"nodes.json": node("n1")})
    os.mkfifo(tmp_path / "pipe.json")
    (tmp_path / "circle").symlink_to(tmp_path)
    assert "1 of 3 files were read. Not read: circle, pipe.json." in read(tmp_path)[1]


def test_a_damaged_or_huge_archive_is_refused(tmp_path, monkeypatch):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w", format=tarfile.GNU_FORMAT) as archive:
        for name in ("nodes.json", "pods.json"):
            archive.add(saved(tmp_path, lines(node("n1")), name), name)
    for length in (600, 1024, 1100):
        with pytest.raises(BadInput, match=r"cut\.tar: the tar archive is damaged or cut short"):
            read(saved(tmp_path, content.getvalue()[:length], "cut.tar"))
    with pytest.raises(BadInput, match="unpack this one"):
        read(saved(tmp_path, b"PK\x03\x04\x14\x00", "bundle.zip"))
    monkeypatch.setattr(folders, "MAX_ARCHIVE_BYTES", 1000)
    with pytest.raises(BadInput, match="unpacks to more than 1,000 bytes"):
        read(saved(tmp_path, content.getvalue(), "whole.tar"))


@packed
@pytest.mark.parametrize("wrap", [listed, lambda _, *items: list(map(untyped, items))], ids=["lists", "bare arrays"])
def test_a_support_bundle_is_read_without_its_logs_and_reports(tmp_path, pack, wrap):
    files = {
        "version.yaml": {"apiVersion": "troubleshoot.sh/v1beta2", "kind": "SupportBundle"},
        "cluster-resources/nodes.json": wrap("Node", node("n1")),
        "cluster-resources/pods/default.json": wrap("Pod", running("a")),
        "cluster-resources/pods/shop.json": wrap("Pod", running("b", namespace="shop")),
        "cluster-resources/pods/empty.json": "null",
        "cluster-resources/pods/logs/shop/b/main.log": "panic: {",
        "cluster-resources/pods-errors.json": {"secret": "forbidden"},
        "cluster-resources/nodes-errors.json": "",
        "cluster-resources/pod-disruption-budgets/default.json": wrap("PodDisruptionBudget", BUDGET),
        "cluster-resources/resources.json": [{"groupVersion": "v1", "resources": [{"kind": "Pod"}]}],
        "my-collector/pod.json": running("copied-by-a-collector"),
        "node-metrics/n1.json": "{not JSON",
    }
    model, notes = read(pack(tmp_path / "top", files))
    assert (pods_of(model), list(model.state.nodes)) == (["default/a", "shop/b"], ["n1"])
    assert list(model.state.objects["PodDisruptionBudget"]) == ["default/web"]
    assert "a support bundle, 5 of 12 files were read" in notes
    assert "may lack some pods" in notes
    assert "may lack some nodes" not in notes


@pytest.mark.parametrize("wrap", [listed, lambda _, *items: list(map(untyped, items))], ids=["lists", "bare arrays"])
def test_a_bundles_storage_classes_and_pod_groups_are_read(tmp_path, wrap):
    def typed(kind, seen, **more):
        return {"kind": kind, **seen["data"], **more}

    agent = typed("DaemonSet", daemon_set("agent", 1), status={"desiredNumberScheduled": 1})
    objects = {
        "StorageClass": ("storage-classes", "storage.k8s.io/storageclasses", storage_class("fast")),
        "VolumeAttachment": ("volumeattachments", "storage.k8s.io/volumeattachments", attachment("pv", "n1")),
    }
    bundle = {f"cluster-resources/{at}.json": wrap(kind, seen["data"]) for kind, (at, _, seen) in objects.items()} | {
        "cluster-resources/nodes.json": wrap("Node", node("n1")),
        "cluster-resources/daemonsets/default.json": wrap("DaemonSet", agent),
        "cluster-resources/custom-resources/podgroups.scheduling.x-k8s.io/a.json": [typed("PodGroup", group("g", 2))],
    }
    gather = {f"cluster-scoped-resources/{at}/a.yaml": typed(kind, seen) for kind, (_, at, seen) in objects.items()} | {
        "cluster-scoped-resources/core/nodes/n1.yaml": node("n1"),
        "namespaces/default/apps/daemonsets.yaml": listed("DaemonSet", agent),
        "namespaces/default/scheduling.x-k8s.io/podgroups/g.yaml": typed("PodGroup", group("g", 2)),
    }
    for name, files in (("bundle", bundle), ("gather", gather)):
        found = read(as_folder(tmp_path / name, files))[0].state.objects
        assert [len(found[kind]) for kind in (*objects, "DaemonSet", "PodGroup")] == [1, 1, 1, 1]


def test_a_must_gather_is_read_without_the_static_pods_in_it(tmp_path):
    shop = running("b", namespace="shop")
    files = {
        "image/cluster-scoped-resources/core/nodes/n1.yaml": node("n1"),
        "image/namespaces/shop/shop.yaml": {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop"}},
        "image/namespaces/shop/core/pods.yaml": listed("Pod", shop),
        "image/namespaces/shop/pods/b/b.yaml": shop,
        "image/static-pods/etcd.yaml": running("manifest"),
    }
    model, notes = read(as_folder(tmp_path, files))
    assert (pods_of(model), list(model.state.objects["Namespace"])) == (["shop/b"], ["shop"])
    assert "a must-gather, 4 of 5 files" in notes


def test_a_repository_with_a_folder_named_like_a_bundles_is_read_whole(tmp_path):
    files = {"cluster-resources/big.yaml": node("n1"), "apps/a.yaml": running("a")}
    model, notes = read(as_folder(tmp_path, files))
    assert (pods_of(model), list(model.state.nodes), notes) == (["default/a"], ["n1"], "")


@pytest.mark.parametrize("write", [json.dumps, lambda each: json.dumps(each, indent=4), yaml.safe_dump])
def test_whatever_a_container_logged_into_a_dump_is_passed_over(tmp_path, write, monkeypatch):
    monkeypatch.setattr("deadreckon.history.json_documents._CHUNK", 7)
    mark = "logs for container main of pod default/a ===="
    logged = f"{lines(running('logged'))}==== END logs for container x of pod y/z ====\n---\n\x1b[0m no newline"
    gap = "---\n" if write is yaml.safe_dump else ""
    start = (
        f"{write(listed('Node', node('n1')))}\n{gap}{write(listed('Pod', running('a')))}\n==== START {mark}\n{logged}"
    )

    def dump(last):
        return saved(tmp_path, start.encode() + b"\xff" + f"==== END {mark}\n{gap}{write(last)}\n".encode())

    assert pods_of(read(dump(running("b")))[0]) == ["default/a", "default/b"]
    with pytest.raises(BadInput, match=f"line {start.count(chr(10)) + 2 + bool(gap)}: spec"):
        read(dump(pod("b", "lots")))
    with pytest.raises(BadInput, match=f"line {start[: start.index('==== START')].count(chr(10)) + 1}: .* cut short"):
        read(saved(tmp_path, start))


@pytest.mark.integration
def test_kubectls_own_dumps_give_the_model_of_kubectl_get(kube, tmp_path):
    kube.create(manifests.node("n1"))
    for name in ("a", "b"):
        kube.create(running(name) | {"spec": {"nodeName": "n1", "containers": [{"name": "main", "image": "x"}]}})
    dump = ("cluster-info", "dump", "--all-namespaces")
    texts = [kube.kubectl(*dump), kube.kubectl(*dump, "-o", "yaml")]
    assert all("==== START logs for container main of pod default/a ====" in text for text in texts)
    kube.kubectl(*dump, "--output-directory", tmp_path / "folder")
    expected = summarize(read(saved(tmp_path, kube.kubectl("get", "nodes,pods", "-A", "-o", "json")))[0])
    assert expected["counts"]["pods"] == 2
    for path in (*(saved(tmp_path, text, f"dump{number}") for number, text in enumerate(texts)), tmp_path / "folder"):
        model, notes = read(path)
        assert summarize(model)["nodes"] == expected["nodes"]
        assert "Service (1)" in notes


def test_the_simulators_export_and_its_recording_are_read(tmp_path):
    export = {
        "pods": [untyped(running("a"))],
        "nodes": [untyped(node("n1"))],
        "pvs": None,
        "priorityClasses": [{"metadata": {"name": "high"}, "value": 9}],
        "schedulerConfig": {"profiles": []},
    }
    model, notes = read(saved(tmp_path, json.dumps(export)))
    assert (pods_of(model), list(model.state.nodes)) == (["default/a"], ["n1"])
    assert "KubeSchedulerConfiguration (1), PriorityClass (1)" in notes
    gone = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a", "namespace": "default"}}
    changes = [("Add", running("a", uid="1")), ("Update", running("b", uid="2")), ("Delete", gone)]
    recording = ({"time": stamp(n), "event": change, "resource": found} for n, (change, found) in enumerate(changes))
    model, _ = read(saved(tmp_path, lines(*recording)))
    assert (pods_of(model), model.time) == (["default/b"], START + 2_000_000)


def test_a_fleet_object_declares_its_fleet_as_the_watcher_would(tmp_path):
    container = {"name": "game", "image": "game:1", "env": [{"name": "KEY", "value": "hunter2"}]}
    spec = {"replicas": 2, "template": {"spec": {"containers": [container]}}}
    ours = {"apiVersion": "deadreckon.io/v1alpha1", "kind": "Fleet", "metadata": {"name": "arena"}, "spec": spec}
    path = saved(tmp_path, lines(node("n1"), ours, ours | {"apiVersion": "agones.dev/v1"}))
    model, notes = read(path)
    assert summarize(model)["fleets"]["default/arena"]["desired"] == 2
    assert notes == "Skipped kinds that are not read: Fleet of agones.dev/v1 (1)."
    # The actuator finds a stored Fleet's env values in Kubernetes. A manifest's are nowhere else.
    (from_manifest, _), (from_server, _) = read_events(saved(tmp_path, lines(ours, ours | {"metadata": STORED})))
    assert from_manifest["data"]["template"] == spec["template"]
    assert (from_server["data"]["uid"], "hunter2" in repr(from_server)) == ("1", False)
    unsent = deadreckon("send", saved(tmp_path, lines(ours)), "--broker", "127.0.0.1:1")
    assert (unsent.stdout, "Fleet manifests are not sent" in unsent.stderr) == ("Sent 0 events.\n", True)

    invalid = ours | {"spec": spec | {"replicas": -1}}
    with pytest.raises(BadInput, match=r"line 2: spec\.replicas: should be greater"):
        read(saved(tmp_path, lines(node("n1"), invalid)))
    stored = invalid | {"metadata": STORED}
    changes = lines(stored, {"type": "DELETED", "object": stored})
    assert [event["type"] for event, _ in read_events(saved(tmp_path, changes))] == ["fleet.refused", "fleet.deleted"]


def test_objects_and_owners_that_share_a_uid_stay_apart_also_across_files(tmp_path):
    def replica(name):
        owner = {"kind": "ReplicaSet", "name": name[0], "uid": "REDACTED", "controller": True}
        return running(name, uid="REDACTED", ownerReferences=[owner])

    first = saved(tmp_path, lines(node("n1", uid="REDACTED"), *map(replica, ("a1", "b1", "c1"))), "first")
    second = saved(tmp_path, lines(*map(replica, ("a2", "b2", "b1")), {"type": "DELETED", "object": replica("c1")}))
    model, notes = read(first, second)
    owners = {name[-2:]: each.fact["owner"][2] for name, each in model.state.pods.by_name.items()}
    assert owners.keys() == {"a1", "a2", "b1", "b2"}
    assert owners["a1"] == owners["a2"] != owners["b1"] == owners["b2"]
    assert "share a UID" in notes


def test_redacted_versions_and_times_are_left_out_but_a_damaged_one_is_refused(tmp_path):
    redacted = {"resourceVersion": "REDACTED", "creationTimestamp": "<redacted>"}
    dump = listed("Pod", running("a", **redacted), running("b", **redacted)) | {"metadata": redacted}
    model, notes = read(saved(tmp_path, lines(node("n1", **redacted), dump)))
    assert pods_of(model) == ["default/a", "default/b"]
    assert "resourceVersion is a placeholder" in notes
    with pytest.raises(BadInput, match="'12a' is not a resourceVersion"):
        read(saved(tmp_path, lines(running("a", resourceVersion="12a"))))


def test_dumps_that_were_merged_are_noted_and_events_in_several_files_are_not(tmp_path):
    days = {"1.json": listed("Pod", running("a"), running("gone")), "2.json": listed("Pod", running("a"))}
    model, notes = read(as_folder(tmp_path / "days", days))
    assert pods_of(model) == ["default/a", "default/gone"]
    assert "occur in several files" in notes
    apart = {"1.json": observed(running("a")), "2.json": observed(running("a")), "3.json": [node("n1"), node("n1")]}
    assert "several files" not in read(as_folder(tmp_path / "apart", apart))[1]


def test_data_base64_is_read_from_a_file(tmp_path):
    encoded = {"type": "pod.observed", "data_base64": base64.b64encode(json.dumps(pod("a")).encode()).decode()}
    assert pods_of(read(saved(tmp_path, lines(encoded)))[0]) == ["default/a"]
    with pytest.raises(BadInput, match=r"line 2: data_base64: '\?' is not base64"):
        read(saved(tmp_path, lines(encoded, encoded | {"data_base64": "?"})))


def test_with_ignore_keys_events_that_name_no_cluster_belong_to_the_one_asked_for(tmp_path):
    path = saved(tmp_path, lines(running("a"), observed(running("b"), cluster="west")))
    assert pods_of(read(path, cluster="east", ignore_keys=True)[0]) == ["default/a"]


def test_a_source_without_pods_is_warned_of_also_in_the_savings(tmp_path):
    model, notes = read(saved(tmp_path, lines(node("n1"), node("n2"))))
    assert "has no pods" in notes
    assert "has no pods" in savings(model.cluster, model.rows()).facts["notes"][0]


def test_state_shows_other_schedulers_pending_pods_and_pods_on_unlisted_nodes(tmp_path):
    theirs = pod("theirs") | {"spec": {"containers": []}}
    done = theirs | {"metadata": {"name": "done"}, "status": {"phase": "Failed"}}
    cordoned = node("n1") | {"spec": {"unschedulable": True}}
    path = saved(tmp_path, lines(cordoned, running("a"), running("stray", "n9"), pod("ours", "9"), theirs, done))
    summary = summarize(read(path)[0])
    assert summary["pendingElsewhere"] == {"default/theirs": {"scheduler": "default-scheduler"}}
    assert summary["unlistedNodes"] == {"n9": {"pods": ["default/stray"]}}
    rows = [line.split() for line in deadreckon("state", path).stdout.splitlines()]
    assert ["default/theirs", "default-scheduler"] in rows
    assert ["default/stray", "n9"] in rows
    assert [row[-1] for row in rows if row[:1] == ["n1"]] == ["cordoned"]
