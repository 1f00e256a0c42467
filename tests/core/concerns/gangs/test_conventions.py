import pytest

from deadreckon.schemas.base import BadInput
from deadreckon.schemas.intake import admit, as_of, unwrap
from deadreckon.schemas.objects import fact_of, stand_in, trim
from tests.support.gangs import KUBERNETES, RACK, REQUIRED, VOLCANO, group, member, members, standing, warned
from tests.support.story import Story, event, gone, listed, node, pod

KUEUE, COUNT = "kueue.x-k8s.io/pod-group-name", "kueue.x-k8s.io/pod-group-total-count"
OF_VOLCANO = {"annotations": {"scheduling.k8s.io/group-name": "g"}}
OF_KUBERNETES = {"schedulingGroup": {"podGroupName": "g"}}
PAIR = {"gang": {"minCount": 2}}
CONVENTIONS = {
    "coscheduling": ([group("g", 2)], {"labels": {"scheduling.x-k8s.io/pod-group": "g"}}),
    "volcano": ([group("g", 2, api=VOLCANO, queue="default")], OF_VOLCANO),
    "1.36": ([group("g", api=KUBERNETES, schedulingPolicy=PAIR)], OF_KUBERNETES),
    "1.37": ([group("g", api="scheduling.k8s.io/v1beta1", schedulingPolicy=PAIR)], OF_KUBERNETES),
    "1.35": (
        [group("g", api="scheduling.k8s.io/v1alpha1", podGroups=[{"name": "w", "policy": PAIR}])],
        {"workloadRef": {"name": "g", "podGroup": "w"}},
    ),
    "kueue": ([], {"labels": {KUEUE: "g"}, "annotations": {COUNT: "2"}}),
}


def trimmed(seen):
    kind = "Pod" if seen["type"] == "pod.observed" else "PodGroup"
    return {**seen, "data": trim(kind, seen["data"])}


@pytest.mark.parametrize(("objects", "fields"), CONVENTIONS.values(), ids=CONVENTIONS)
def test_a_gang_starts_whole_from_what_the_watcher_publishes(objects, fields):
    story = Story(node("n1", 1), *map(trimmed, objects), trimmed(pod("a", **fields)))
    assert story.why_pending("a").startswith("Pod group default/g")
    story.at(1, trimmed(pod("b", **fields))).at(2, node("n2", 1))
    assert story.firsts("pod.bind") == {"a": 2, "b": 2}
    assert [each.code for each in story.sent("pod.unschedulable", name="a")] == ["WaitingForGang", "Unschedulable"]
    assert warned(story) == []


def test_each_replica_of_a_workloads_group_is_a_gang_of_its_own():
    [workload], _ = CONVENTIONS["1.35"]
    refs = {name: {"name": "g", "podGroup": "w", "podGroupReplicaKey": name[0]} for name in ("a1", "a2", "b1")}
    pods = [pod(name, workloadRef=ref) for name, ref in refs.items()]
    story = Story(node("n1"), *pods, pod("c", workloadRef={"name": "g", "podGroup": "other"})).at(1, workload)
    assert story.firsts("pod.bind") == {"a1": 1, "a2": 1}
    assert "no such entry in spec.podGroups" in story.why_pending("c")


def test_a_basic_group_is_no_gang():
    basic = group("g", api=KUBERNETES, schedulingPolicy={"basic": {}})
    assert list(Story(node("n1", 1), basic, pod("a", **OF_KUBERNETES), pod("b", **OF_KUBERNETES)).placed) == ["a"]


def test_kueue_admits_a_group_by_lifting_its_gates():
    fields, gate = CONVENTIONS["kueue"][1], [{"name": "kueue.x-k8s.io/admission"}]
    story = Story(node("n1"), *(pod(name, schedulingGates=gate, **fields) for name in "ab"))
    assert story.at(1, pod("a", **fields)).at(2, pod("b", **fields)).firsts("pod.bind") == {"a": 2, "b": 2}


def test_kueues_fast_admission_does_not_wait_for_pods_that_wait_for_the_first():
    annotations = {COUNT: "3", "kueue.x-k8s.io/pod-group-fast-admission": "true"}
    assert Story(node("n1"), pod("leader", labels={KUEUE: "g"}, annotations=annotations)).placed


@pytest.mark.parametrize("counts", [["many"], ["2", "3"], [""]])
def test_a_kueue_group_without_one_count_is_refused(counts):
    pods = [pod(f"p{n}", labels={KUEUE: "g"}, annotations={COUNT: count}) for n, count in enumerate(counts)]
    story = Story(node("n1"), *pods)
    assert (story.placed, COUNT in story.why_pending("p0")) == ({}, True)


def test_every_task_needs_its_own_minimum():
    def task(name):
        return pod(name, annotations={**OF_VOLCANO["annotations"], "volcano.sh/task-spec": name[:2]})

    story = Story(node("n1", 2), group("g", 2, api=VOLCANO, minTaskMember={"ps": 1, "wk": 1}), task("wk1"), task("wk2"))
    assert "(1 of ps, 1 of wk)" in story.why_pending("wk1")
    assert story.at(1, task("ps1")).firsts("pod.bind") == {"ps1": 1, "wk1": 1}


def test_an_unknown_group_waits_loudly_and_names_an_api_that_was_never_listed():
    story = Story(*listed("Node", node("n1")), *listed("Pod", member("g", 0))).at(60)
    assert "no PodGroups of scheduling.x-k8s.io have been listed" in story.why_pending("g-0")
    assert [(each.kind, each.code, each.second) for each in story.sent("object.warn")] == [("Pod", "GangWaiting", 60)]
    story.at(61, *listed("PodGroup.coscheduling"))
    assert "there is no such PodGroup" in story.why_pending("g-0")
    assert story.at(62, group("g", 1)).firsts("pod.bind") == {"g-0": 62}


def test_one_apis_list_deletes_no_group_of_another():
    story = Story(group("g", 2), group("g", 3, api=VOLCANO), kept := group("kept", 1, api=VOLCANO))
    story.at(1, *listed("PodGroup.volcano", kept))
    assert sorted(story.model.state.objects["PodGroup"]) == ["default/g/coscheduling", "default/kept/volcano"]
    assert story.at(2, *listed("PodGroup")).state["gangs"] == {}


@pytest.mark.parametrize(
    ("spec", "named"),
    [
        ({"subGroupPolicy": [{"name": "s"}]}, "spec.subGroupPolicy"),
        ({"networkTopology": {"highestTierAllowed": 2}}, "spec.networkTopology"),
        ({"minTaskMember": {f"t{n}": 1 for n in range(257)}}, "256 tasks or groups"),
    ],
)
def test_what_cannot_be_followed_is_refused_by_name(spec, named):
    story = Story(node("n1"), group("g", 1, api=VOLCANO, **spec), pod("a", **OF_VOLCANO))
    assert (story.placed, standing(story, "g"), named in story.why_pending("a")) == ({}, "refused", True)


def test_a_group_that_is_read_only_in_part_is_refused_and_stays_in_its_api():
    raw = group("g", "lots", api=VOLCANO)["data"]
    story = Story(node("n1"), event("podgroup.observed", **stand_in("PodGroup", raw)), pod("a", **OF_VOLCANO))
    assert "the value of spec.minMember" in story.why_pending("a")


def test_other_fields_are_warned_of_once_and_their_values_are_not_published():
    odd = group("g", 1, api=VOLCANO, queue="research", priorityClassName="high", novel={"token": "hunter2"})
    assert "hunter2" not in repr(trimmed(odd))
    story = Story(node("n1"), trimmed(odd), pod("a", **OF_VOLCANO)).at(1, pod("b", **OF_VOLCANO))
    [warning] = story.sent("object.warn")
    assert (warning.kind, warning.apiVersion, len(story.placed)) == ("PodGroup", VOLCANO, 2)
    assert "spec.novel, spec.priorityClassName, spec.queue" in warning.message


def test_a_topology_on_a_pod_without_a_group_is_warned_of():
    story = Story(node("n1"), pod("a", annotations={REQUIRED: RACK}))
    assert (warned(story), story.placed) == (["FieldNotObeyed"], {"a": "n1"})
    kueues = {"annotations": {"kueue.x-k8s.io/podset-required-topology": RACK}}
    story = Story(pod("a", schedulingGates=[{"name": "kueue.x-k8s.io/topology"}], **kueues))
    assert warned(story.at(1, pod("a", nodeSelector={RACK: "a"}, **kueues))) == []


def test_the_timeout_is_when_a_wait_is_warned_of():
    story = Story(group("g", 2, scheduleTimeoutSeconds=10), member("g", 0)).at(500)
    assert story.times("object.warn", code="GangWaiting") == [10]


def test_an_unknown_api_version_is_bad_input():
    with pytest.raises(BadInput, match=r"apiVersion: 'scheduling\.run\.ai/v2alpha2' is not one of"):
        admit(group("g", 1, api="scheduling.run.ai/v2alpha2"))


def test_dumps_hold_groups_of_any_api_and_other_projects_kinds_of_the_same_name():
    item, skipped = {"metadata": {"name": "g"}}, []
    documents = [
        {"apiVersion": VOLCANO, "kind": "PodGroupList", "items": [item]},
        {"apiVersion": "scheduling.k8s.io/v1alpha1", "kind": "Workload", **item},
        {"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "Workload", **item},
    ]
    assert [admit(each).fact["data"]["api"] for each in unwrap(documents, skipped.append)] == ["volcano", "workload"]
    assert skipped == ["Workload of kueue.x-k8s.io/v1beta2"]


def test_resources_are_read_as_volcanos_job_controller_spells_them():
    stated = {"cpu": "2", "requests.cpu": "2", "limits.cpu": "4", "count/pods": "2", "pods": "2"}
    assert fact_of("PodGroup", group("g", 1, minResources=stated)["data"])["minResources"] == {"cpu": 2000, "pods": 2}


def test_older_logics_read_members_as_they_did():
    shape = as_of(5, admit(pod("a", activeDeadlineSeconds=5, **OF_KUBERNETES)).fact)["data"]["shape"]
    assert shape == {"requests": {"cpu": 1000}, "unsupported": ["schedulingGroup"]}
    assert len(Story(node("n1", 1), *members("g", 2), logic=5).placed) == 1


def test_the_status_follows_the_gang_and_a_phase_that_is_not_seen_is_sent_again():
    fields = {**OF_VOLCANO, "owner": "Job/g"}
    story = Story(node("n1"), group("g", 1, api=VOLCANO), gangs={"enqueueVolcanoGroups": True}).at(31)
    story.at(32, group("g", 1, api=VOLCANO, status={"phase": "Inqueue"})).at(100, pod("a", **fields))
    story.at(101, pod("a", on="n1", **fields)).at(102, pod("a", on="n1", phase="Succeeded", **fields))
    sent = [(each.second, each.state) for each in story.sent("podgroup.status")]
    assert sent == [(0, "empty"), (30, "empty"), (100, "starting"), (101, "running"), (102, "finished")]


def test_another_schedulers_group_is_left_alone_and_nothing_outlasts_it():
    theirs, its_pod = group("g", 1, api=VOLCANO, queue="q"), pod("a", schedulerName="volcano", **OF_VOLCANO)
    story = Story(node("n1"), theirs).at(1, its_pod).at(100, gone(theirs), gone(its_pod))
    assert (story.commands, [key for _, key in story.rows if "gang" in key]) == ([], [])
