import pytest

from deadreckon.schemas.base import BadInput
from tests.support.story import Story, event, gone, node, pod

GATE = {"name": "deadreckon.io/checks"}


def held(name, cpu=1, checks="schema", version="7", **fields):
    labels = {"app.kubernetes.io/name": "api", "app.kubernetes.io/version": version}
    return pod(name, cpu, labels=labels, annotations={"deadreckon.io/checks": checks}, **fields)


def verdict(status, check="schema", version="7", workload="api", **fields):
    return event("check.reported", workload=workload, version=version, check=check, status=status, **fields)


def test_a_waiting_pod_keeps_its_room_even_from_an_older_rival_and_names_its_checks():
    story = Story(node("n1", 4), held("p", 3, "schema,load")).at(1, pod("rival", 3, created=-60))
    story.at(2, verdict("succeeded"), verdict("succeeded", "load", version="8")).at(3, verdict("succeeded", "load"))
    assert [wait.checks for wait in story.sent("pod.wait")] == [["load", "schema"], ["load"]]
    assert story.firsts("pod.bind") == {"p": 3}
    assert story.at(4, held("later")).firsts("pod.bind")["later"] == 4


def test_a_released_pod_goes_elsewhere_if_its_node_no_longer_fits():
    story = Story(node("n1"), held("p")).at(1, node("n1", unschedulable=True), node("n2")).at(2, verdict("succeeded"))
    assert (story.placed, story.cpu("n1")) == ({"p": "n2"}, 0)


def test_a_rejected_pod_stays_parked_through_repeats_and_other_checks():
    story = Story(node("n1"), held("p", checks="schema,load")).at(1, verdict("failed", message="column missing"))
    story.at(2, verdict("failed"), verdict("succeeded", "load"), held("p", checks="schema,load"), node("n2")).at(4000)
    [rejection] = story.sent("pod.reject")
    assert rejection.message == "Check schema of api version 7 failed: column missing"
    assert story.cpu("n1") == 0
    assert story.at(4001, verdict("succeeded")).firsts("pod.bind") == {"p": 4001}


def test_a_pod_whose_check_already_failed_reserves_nothing():
    story = Story(node("n1"), verdict("failed")).at(1, held("p"))
    assert ([each.type for each in story.commands], story.cpu("n1")) == (["pod.reject"], 0)


def test_a_check_that_stays_pending_times_out_once():
    story = Story(node("n1"), held("p"))
    for second in range(100, 1000, 100):
        story.at(second, verdict("pending", sequence=second))
    assert [(each.code, each.second) for each in story.sent("pod.reject")] == [("ChecksTimedOut", 300)]


def test_a_lower_sequence_changes_no_status():
    story = Story(node("n1"), verdict("failed", sequence=5), verdict("succeeded", sequence=4), held("p"))
    assert story.placed == {}


def test_a_gate_is_removed_on_success_and_that_repeats_until_seen():
    gated = {"schedulerName": "default-scheduler", "schedulingGates": [GATE]}
    story = Story(held("p", **gated)).at(1, verdict("succeeded")).at(40, held("p", schedulerName="default-scheduler"))
    assert story.at(900).times("pod.ungate") == [1, 31]
    assert story.sent("object.warn") == story.sent("pod.reject") == []


def test_our_own_gated_pod_is_ungated_and_then_bound():
    story = Story(node("n1"), held("p", schedulingGates=[GATE])).at(1, verdict("succeeded")).at(2, held("p"))
    assert (story.times("pod.ungate"), story.times("pod.bind")) == ([1], [2])


def test_another_schedulers_pod_without_the_gate_gets_one_warning():
    story = Story(held("p", schedulerName="other")).at(1, held("p", schedulerName="other", on="n1"))
    assert [each.code for each in story.commands] == ["ChecksNotEnforced"]


@pytest.mark.parametrize("annotation", ["", " , ", "schema; load", '["schema"]'])
def test_a_bad_annotation_warns_and_releases_nothing(annotation):
    story = Story(node("n1"), verdict("succeeded"), held("p", checks=annotation)).at(900)
    assert (story.placed, story.times("object.warn", code="BadChecks")) == ({}, [0])
    assert story.at(901, held("p")).placed == {"p": "n1"}


def test_keptns_spelling_releases_only_pods_with_keptns_annotations():
    annotations = {"keptn.sh/workload": "My_Api", "keptn.sh/version": "V1", "keptn.sh/pre-deployment-tasks": "schema"}
    story = Story(node("n1"), pod("keptn", annotations=annotations), held("plain", version="V1"))
    story.at(1, verdict("succeeded", workload="my-api", version="v1"), verdict("succeeded", version="v1"))
    assert list(story.placed) == ["keptn"]


def test_verdicts_expire_only_once_their_version_has_no_pods():
    story = Story(node("n1"), verdict("succeeded"), held("old", on="n1"), permits={"retentionSeconds": 100})
    story.at(500, held("p")).at(501, gone(held("old")), gone(held("p"))).at(602, held("q"))
    assert list(story.placed) == ["p"]


def test_a_version_that_json_would_round_is_refused():
    with pytest.raises(BadInput, match=r"data\.version: .*quotes"):
        Story(verdict("succeeded", version=1.10))


def test_a_reservation_leaves_a_deleted_node():
    story = Story(node("n1"), held("p", 5)).at(1, gone(node("n1"))).at(2, node("n2"), pod("younger", 5))
    assert story.at(3, verdict("succeeded")).placed == {"p": "n2"}
