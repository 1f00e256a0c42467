import json
import shlex
import sys

import psutil
import pytest

from deadreckon.cluster.actuator.calls import Unsettled
from deadreckon.cluster.actuator.hook import CommandHook
from deadreckon.schemas.base import BadInput
from tests.cluster.support import Meddler, about, actuator, reasons, until
from tests.support import manifests
from tests.support.kubelet import mark_running

pytestmark = pytest.mark.integration

PAST = "2020-01-01T00:00:00Z"
OURS = {"key": "deadreckon.io/disrupted", "value": "p1", "effect": "NoSchedule"}
THEIRS = {"key": "theirs", "effect": "NoSchedule"}


@pytest.fixture
def plan(kube):
    node = kube.create({**manifests.node("n"), "spec": {"providerID": "cloud://a b; $(c)"}})
    return {"node": "n", "uid": node["metadata"]["uid"], "plan": "p1"}


def taints(kube):
    return kube.get("Node", "n")["spec"].get("taints", [])


def drained(kube):
    return kube.get("Node", "n")["metadata"].get("annotations", {}).get("deadreckon.io/drained")


def terminating(kube, name):
    return "deletionTimestamp" in kube.get("Pod", name)["metadata"]


def running_pod(kube, name, **rest):
    mark_running(kube, pod := kube.create(manifests.pod(name, nodeName="n", **rest)))
    return {**about(pod), "node": "n"}


def python(code, *arguments):
    return shlex.join([sys.executable, "-c", code, *map(str, arguments)])


async def test_cordon_and_uncordon_keep_a_taint_that_is_added_at_the_same_moment(kube, api, plan):
    pending = [THEIRS]

    async def taint_first(send, method, path):
        if method == "PATCH" and pending:
            kube.patch("Node", "n", {"spec": {"taints": [pending.pop()]}})
        return await send()

    async with actuator(Meddler(api, taint_first)) as (feed, _):
        await feed.apply(await feed.do("node.cordon", **plan))
        await feed.do("node.uncordon", **{**plan, "plan": "an earlier one"})
        assert taints(kube) == [THEIRS, OURS]
        await feed.do("node.uncordon", **plan)
        assert taints(kube) == [THEIRS]
        await until(lambda: sorted(reasons(kube, "n")) == ["Cordoned", "Uncordoned"], "the Events")


async def test_expired_commands_and_those_for_another_uid_or_plan_change_nothing(kube, api, plan):
    pod = running_pod(kube, "p")
    async with actuator(api) as (feed, _):
        await feed.do("node.cordon", **plan, expires=PAST)
        await feed.do("node.cordon", **{**plan, "uid": "an earlier node"})
        await feed.do("pod.evict", **pod, plan="p1")
        assert not taints(kube)
        await feed.do("node.cordon", **plan)
        await feed.do("pod.evict", **pod, plan="p0")
        await feed.do("pod.evict", **pod, plan="p1", expires=PAST)
        await feed.do("pod.evict", **{**pod, "uid": "an-earlier-pod"}, plan="p1")
        await feed.do("pod.evict", **{**pod, "uid": "an-earlier-pod"}, force=True)
        assert not terminating(kube, "p")
        await feed.do("pod.evict", **pod, plan="p1")
        assert terminating(kube, "p")
        kube.delete("Pod", "p")
        await feed.do("node.remove", **plan, expires=PAST)
        await feed.do("node.remove", **{**plan, "plan": "p0"})
    assert drained(kube) is None


async def test_a_budget_stops_an_eviction_but_not_a_forced_preemption(kube, api, plan):
    pod = running_pod(kube, "p", labels={"app": "web"})
    kube.create(manifests.budget("web", minAvailable=1))
    async with actuator(api) as (feed, _):
        await feed.do("pod.evict", **pod, preemptor="default/big")
        await until(lambda: reasons(kube, "p") == ["EvictionBlocked"], "the Event")
        assert not terminating(kube, "p")
        await feed.do("pod.evict", **pod, preemptor="default/big", force=True)
        await until(lambda: "Preempted" in reasons(kube, "p"), "the Event")
    assert terminating(kube, "p")
    assert "PreemptionByScheduler" in [each.get("reason") for each in kube.get("Pod", "p")["status"]["conditions"]]


async def test_without_a_hook_an_empty_node_is_marked_drained_and_stays_cordoned(kube, api, plan):
    running_pod(kube, "p")
    daemon = manifests.pod("daemon", nodeName="n")
    owner = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "d", "uid": "d", "controller": True}
    daemon["metadata"]["ownerReferences"] = [owner]
    kube.create(daemon)
    async with actuator(api) as (feed, _):
        await feed.apply(feed.make("node.cordon", **plan), feed.make("node.remove", **plan))
        assert drained(kube) is None
        kube.delete("Pod", "p")
        await feed.apply(feed.make("node.remove", **plan), feed.make("node.uncordon", **plan))
    assert (drained(kube), taints(kube)) == ("true", [OURS])


async def test_the_hook_gets_its_values_as_arguments_and_none_of_our_secrets(kube, api, plan, tmp_path, monkeypatch):
    monkeypatch.setenv("DEADRECKON_TOKEN", "secret")
    code = "import json, os, sys; json.dump([sys.argv[2:], os.getenv('DEADRECKON_TOKEN')], open(sys.argv[1], 'x'))"
    hook = CommandHook(python(code, tmp_path / "seen", "{node}", "--id={provider_id}"))
    async with actuator(api, remove_hook=hook) as (feed, _):
        await feed.do("node.cordon", **plan)
        await feed.apply(await feed.do("node.remove", **plan))
    assert json.loads((tmp_path / "seen").read_text()) == [["n", "--id=cloud://a b; $(c)"], None]
    assert kube.get("Node", "n") is None


async def test_a_removal_that_was_cut_short_is_never_undone_and_is_finished_however_late(kube, api, plan):
    async with actuator(api, remove_hook=CommandHook(python("raise SystemExit(3)"))) as (feed, _):
        feed.publish(feed.make("node.cordon", **plan), feed.make("node.remove", **plan))
        await until(lambda: drained(kube) == "removing", "the annotation")
    async with actuator(api, remove_hook=CommandHook(python("pass"))) as (feed, _):
        await feed.do("node.uncordon", **plan)
        assert taints(kube) == [OURS]
        await feed.do("node.remove", **plan, expires=PAST)
    assert kube.get("Node", "n") is None


async def test_a_hook_that_overruns_is_killed():
    before = psutil.Process().children()
    with pytest.raises(Unsettled, match="did not finish"):
        await CommandHook(python("import time; time.sleep(600)"), seconds=0.2)({"metadata": {"name": "n"}})
    assert psutil.Process().children() == before


@pytest.mark.parametrize("command", ["./no-such-program {node}", "'unclosed", " "])
def test_a_hook_that_cannot_run_is_refused_at_the_start(command):
    with pytest.raises(BadInput, match="--remove-hook"):
        CommandHook(command)


async def test_a_released_hosts_pods_fail_as_disrupted_and_only_a_begun_deletion_is_finished(kube, api, plan):
    kept, leaving = running_pod(kube, "kept"), running_pod(kube, "leaving")
    container = {
        "name": kube.get("Pod", "kept")["spec"]["containers"][0]["name"],
        "ready": True,
        "state": {"running": {}},
    }
    kube.patch("Pod", "kept", {"status": {"containerStatuses": [container]}}, subresource="status")
    async with actuator(api) as (feed, _):
        await feed.do("pod.evict", **leaving)
        await until(lambda: terminating(kube, "leaving"), "the deletion's start")
        await feed.do("pod.abandon", **{**kept, "uid": "an earlier pod of that name"})
        assert kube.get("Pod", "kept")["status"]["phase"] == "Running"
        await feed.apply(*(feed.make("pod.abandon", **each) for each in (kept, leaving, kept, leaving)))
    [pod] = kube.items("Pod")
    conditions = {each["type"]: each["status"] for each in pod["status"]["conditions"]}
    assert (pod["metadata"]["name"], pod["status"]["phase"]) == ("kept", "Failed")
    assert conditions.items() >= {"DisruptionTarget": "True", "Ready": "False"}.items()
    [container] = pod["status"]["containerStatuses"]
    assert (container["ready"], container["state"]["terminated"]["exitCode"]) == (False, 137)
