"""Checks that are named on a controller, against a real API server and its Deployment controller."""

import logging

import pytest

from deadreckon.cluster.client.api import CONTROLLERS
from deadreckon.cluster.client.https import connect
from deadreckon.cluster.rights import Feature
from deadreckon.cluster.rights_check import RightsCheck
from deadreckon.cluster.watcher.subscriptions import watcher_needs
from tests.cluster.support import Meddler, until
from tests.cluster.test_watcher import watching
from tests.support import manifests
from tests.support.limited_user import LimitedUser

pytestmark = pytest.mark.integration

CHECKS, TASKS = "deadreckon.io/checks", "keptn.sh/pre-deployment-tasks"


def deployment(name, on_template=None, **metadata):
    made = manifests.deployment(name, 3)
    made["metadata"] |= metadata
    made["spec"]["template"]["metadata"]["annotations"] = on_template or {}
    return made


def found(sink):
    return sorted((each["kind"], each["name"], each["checks"]) for each in sink.of("checks.misplaced"))


def recording(api, reads):
    async def record(send, method, path):
        reply = await send()
        if "/apis/apps/v1/namespaces/" in path:
            reads.append((path.rpartition("/")[2], reply.status))
        return reply

    return Meddler(api, record)


async def test_a_deployment_is_read_once_and_reported_for_the_checks_that_its_template_lacks(kube, api):
    reads = []
    async with watching(recording(api, reads)) as (_, sink):
        kube.create(deployment("both", {CHECKS: "smoke"}, annotations={CHECKS: "smoke"}))
        await until(lambda: reads, "the first is read")
        kube.create(deployment("annotated", {CHECKS: "load"}, annotations={CHECKS: "smoke,load"}))
        kube.create(deployment("labelled", labels={TASKS: "migrate"}))
        await until(lambda: len(found(sink)) == 2 and len(set(sink.names("pod.observed"))) == 9, "all are seen")
    assert found(sink) == [("Deployment", "annotated", ["smoke"]), ("Deployment", "labelled", ["migrate"])]
    assert sorted(reads) == [("annotated", 200), ("both", 200), ("labelled", 200)]


async def test_a_misspelt_key_is_reported_once_for_a_controller_and_without_its_value(kube, api):
    async with watching(api) as (_, sink):
        kube.create(deployment("web", {"deadreckon.io/check": "smoke"}))
        await until(lambda: len(set(sink.names("pod.observed"))) == 3, "its pods are seen")
        kube.create(manifests.pod("bare", labels={"keptn.sh/pre-deployment-task": "smoke"}))
        await until(lambda: any(each["name"] == "bare" for each in sink.of("checks.misspelt")), "both are reported")
    reports = sink.of("checks.misspelt")
    assert [(each["key"], each["meant"]) for each in reports] == [("deadreckon.io/check", CHECKS), (TASKS[:-1], TASKS)]
    assert "smoke" not in str(reports)


async def test_other_controllers_are_reported_too_but_not_for_tasks_that_keptn_has_copied_to_the_pod(kube, api):
    kinds = ("DaemonSet", "Job", "StatefulSet")
    try:
        for kind in kinds:
            spec = manifests.deployment("other", 0)["spec"]
            spec["template"]["spec"]["restartPolicy"] = "Never" if kind == "Job" else "Always"
            metadata = {"name": "other", "annotations": {CHECKS: "smoke", TASKS: "copied"}}
            made = kube.call(
                "POST",
                CONTROLLERS[kind].path("default"),
                {
                    "metadata": metadata,
                    "spec": {"template": spec["template"], "suspend": True} if kind == "Job" else spec,
                },
            )
            pod = manifests.pod(kind.lower(), annotations={TASKS: "copied"})
            owner = {"apiVersion": made["apiVersion"], "kind": kind, "name": "other", "uid": made["metadata"]["uid"]}
            pod["metadata"]["ownerReferences"] = [owner | {"controller": True}]
            kube.create(pod)
        async with watching(api) as (_, sink):
            await until(lambda: len(found(sink)) == 3, "all are reported")
        assert found(sink) == [(kind, "other", ["smoke"]) for kind in kinds]
    finally:
        for kind in kinds:
            kube.request("DELETE", CONTROLLERS[kind].path("default", "other"), {"propagationPolicy": "Background"})


async def test_without_the_rights_one_line_is_logged_and_the_watcher_is_ready(kube, caplog):
    user, reads = LimitedUser(kube), []
    user.grant({right for feature, right in watcher_needs() if feature != Feature.MISPLACED_CHECKS})
    async with connect(user.kubeconfig) as api, watching(recording(api, reads)) as (watcher, sink):
        kube.create(deployment("web", annotations={CHECKS: "smoke"}))
        await (rights := RightsCheck(api, watcher_needs())).check()
        await until(lambda: reads, "the read is refused")
        assert (reads, found(sink), watcher.problem(), rights.granted.is_set()) == ([("web", 403)], [], "", True)
    [line] = [each.getMessage() for each in caplog.records if each.levelno >= logging.WARNING]
    assert line.startswith("no cluster-wide rights for warnings of misplaced checks: get daemonsets.apps")
