"""Workloads in sum, and how long pods waited."""

import pytest

from deadreckon.core.explain.answer import Subject
from deadreckon.core.explain.inquiry import Unknown
from deadreckon.schemas.base import BadInput
from tests.core.explain.asking import said, why
from tests.support.story import Story, event, gone, node, pod, stamp


def replica(name, cpu=1, of="web", template="5d4", **fields):
    return pod(name, cpu, owner=f"ReplicaSet/{of}-{template}", labels={"pod-template-hash": template}, **fields)


@pytest.mark.parametrize(
    ("text", "namespace", "meant"),
    [
        ("deploy/web", None, "deployment/default/web"),
        ("Deployments/web", "shop", "deployment/shop/web"),
        ("deployment.apps/shop/web", "shop", "deployment/shop/web"),
        ("sts/db", None, "statefulset/default/db"),
        ("job.batch/j", None, "job/default/j"),
        ("ds/agent", "kube-system", "daemonset/kube-system/agent"),
        ("po/p", "shop", "pod/shop/p"),
    ],
)
def test_kubectls_spellings_are_understood(text, namespace, meant):
    assert str(Subject.parse(text, namespace)) == meant


@pytest.mark.parametrize(
    ("text", "namespace", "fault"),
    [("pod/a/p", "b", "is in 'a'"), ("node/n", "b", "has no namespace"), ("pod/p", "", "not the name")],
)
def test_a_namespace_that_cannot_apply_is_refused(text, namespace, fault):
    with pytest.raises(BadInput, match=fault):
        Subject.parse(text, namespace)


def test_a_deployment_has_the_pods_of_all_its_replica_sets_and_no_others():
    others = [
        replica("api", of="web-api", on="n"),
        replica("elsewhere", namespace="shop", on="n"),
        pod("bare", owner="ReplicaSet/web-x", on="n"),
        pod("web", owner="Job/web", on="n"),
    ]
    story = Story(node("n"), replica("a", on="n"), replica("b", template="77f", on="n", ready=False), *others)
    answer = why(story, "deployment/web")
    assert (answer["state"], answer["headline"]) == ("running", "It has 2 pods: 2 run (1 ready).")
    assert "1 of web-5d4, 1 of web-77f" in said(answer)
    assert {each["summary"].split()[0] for each in answer["events"]} == {"a", "b"}
    for subject in ("deployment/web-api", "deployment/shop/web", "rs/web-77f", "rs/web-x", "job/web"):
        assert why(story, subject)["workload"]["pods"] == 1
    with pytest.raises(Unknown, match="deployment/default/web"):
        why(story, "statefulset/web")


def test_waiting_pods_are_grouped_by_reason_with_what_would_help():
    large = [replica(f"large-{i}", 6, created=0) for i in range(30)]
    gated = replica("gated", template="77f", schedulingGates=[{"name": "quota"}])
    story = Story(node("n"), replica("running", 4, on="n"), *large, gated, replica("small", template="0aa")).at(20)
    answer = why(story, "deploy/web")
    assert answer["state"] == "pending"
    assert answer["headline"].startswith(
        "It has 33 pods: 1 runs, 32 wait for a node. Of default/large-0: It is pending."
    )
    groups = [(each["count"], each["state"], each["seconds"]) for each in answer["waiting"]]
    assert groups == [(30, "pending", 20), (1, "gated", 20), (1, "assumed", 20)]
    assert "Lower its cpu request from 6 to 3." in said(answer)
    assert [section["more"] for section in answer["sections"] if section["title"] == "Pods"] == [13]


def test_pods_that_all_differ_are_counted_and_only_some_examined():
    pods = [pod(f"db-{i}", 9 + i, owner="StatefulSet/db") for i in range(40)]
    groups = why(Story(node("n"), *pods), "sts/db")["waiting"]
    assert [(each["count"], each["state"]) for each in groups] == [(10, "pending"), (30, "unexamined")]


def test_an_eviction_counts_once_its_pod_leaves_and_outlasts_the_workload():
    victim = replica("a", 8, on="n")
    story = Story(node("n"), victim).at(5, pod("urgent", 8, priority=9))
    answer = why(story, "deploy/web")
    assert (answer["workload"]["evicted"], answer["evictions"][0]["left"]) == (0, False)
    story.at(6, gone(victim))
    answer = why(story, "deploy/web")
    assert answer["state"] == "gone"
    assert answer["headline"] == "It has no pods now; the history shows 1. We evicted 1 pod (preemption: 1)."
    assert why(story, "pod/a")["headline"].endswith(f"We evicted it at {stamp(5)}: preempted by default/urgent.")


def test_a_pod_that_outlived_our_eviction_was_not_evicted_by_us():
    victim, urgent = replica("a", 8, on="n"), pod("urgent", 8, priority=9)
    story = Story(node("n"), victim).at(5, urgent).at(6, gone(urgent)).at(3600, gone(victim))
    assert story.sent("pod.evict")
    assert why(story, "deploy/web")["workload"]["evicted"] == 0
    assert "eviction" not in why(story, "pod/a")


def test_an_eviction_in_shadow_mode_is_none():
    victim = replica("a", 8, on="n")
    story = Story(event("mode.changed", mode="shadow"), node("n"), victim).at(5, pod("urgent", 8, priority=9))
    assert why(story.at(6, gone(victim)), "deploy/web")["evictions"] == []


def test_a_workload_that_only_another_scheduler_can_place_says_why():
    fields = {"on": "n", "schedulerName": "default-scheduler"}
    disk = [{"name": "v", "iscsi": {"targetPortal": "p", "iqn": "q", "lun": 0}}]
    answer = why(Story(node("n"), replica("a", volumes=disk, **fields), replica("b", **fields)), "deploy/web")
    assert answer["headline"].endswith("could not place 1 pod of it now: deadreckon does not implement volumes.iscsi.")
    assert [(each["count"], each["pod"]) for each in answer["unplaceable"]] == [(1, "default/a")]


def test_a_pod_on_a_deleted_node_is_not_simply_said_to_run():
    story = Story(node("n"), lost := node("lost"), replica("a", on="n"), replica("b", on="lost")).at(5, gone(lost))
    assert why(story, "deploy/web")["headline"].endswith("The node of 1 pod is gone or was never seen: lost.")
    assert "That node is gone" in why(story, "pod/b")["headline"]
    assert "That node is gone" not in why(story, "pod/a")["headline"]


def test_a_job_says_how_its_pods_ended():
    failed = pod("b", owner="Job/j", on="n", phase="Failed")
    failed["data"]["status"]["reason"] = "Evicted"
    answer = why(Story(node("n"), pod("a", owner="Job/j", on="n", phase="Succeeded"), failed), "job/j")
    assert (answer["state"], answer["headline"]) == ("finished", "It has 2 pods: 1 has succeeded, 1 has failed.")
    assert answer["failures"] == [{"count": 1, "pod": "default/b", "reason": "Evicted"}]


def test_a_wait_runs_from_creation_until_the_pod_is_seen_bound():
    story = Story().at(10, replica("p", created=4), never := pod("never", 99)).at(70)
    assert why(story, "pod/p")["wait"] == {"since": stamp(4), "seconds": 66, "outcome": "waiting"}
    assert "It has waited 66 s for a node so far" in said(why(story, "pod/p"))
    story.at(90, node("n")).at(94, bound := replica("p", created=4, on="n")).at(95, replica("p", created=4, on="n"))
    assert why(story, "deploy/web")["waits"] == {"pods": 1, "median": 90, "longest": 90, "pod": "default/p"}
    story.at(200, gone(bound), gone(never))
    assert why(story, "pod/p")["wait"] == {"since": stamp(4), "seconds": 90, "outcome": "bound"}
    assert why(story, "pod/never")["wait"] == {"since": stamp(10), "seconds": 190, "outcome": "ended"}


def test_a_short_wait_is_not_lengthened_by_the_rounding_of_its_creation_time():
    story = Story(node("n")).at(4.8, pod("p", created=4)).at(4.85, pod("p", created=4, on="n"))
    assert why(story, "pod/p")["wait"]["seconds"] == 0.05
    assert "It waited 50 ms for a node" in said(why(story, "pod/p"))


def test_a_pod_that_came_with_its_node_has_at_most_a_bound_on_its_wait():
    started = pod("started", on="n", created=0)
    started["data"]["status"]["startTime"] = stamp(7)
    story = Story(node("n")).at(500, started, pod("p", on="n", created=0))
    assert "It waited at most 7 s" in said(why(story, "pod/started"))
    assert "wait" not in why(story, "pod/p")
