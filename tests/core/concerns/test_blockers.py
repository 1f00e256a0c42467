"""What a node's owner would lose, and so keeps it from being drained."""

import pytest

from tests.core.concerns.test_consolidation import LABEL, WEB, candidate, cordoned, tainted
from tests.core.explain.asking import why
from tests.support.story import Story, budget, event, gone, listed, node, observed, pod, stamp

HOST, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
DO_NOT_DISRUPT, SAFE_TO_EVICT = "karpenter.sh/do-not-disrupt", "cluster-autoscaler.kubernetes.io/safe-to-evict"
SCRATCH = [{"name": "cache", "emptyDir": {}}]
DAEMON = {"on": "old", "owner": "DaemonSet/agent"}


def blocking(story, name="old"):
    found = why(story, f"node/{name}")["consolidation"]
    return [reason["code"] for reason in found["reasons"][: len(found["blockers"])]]


def cordons(story):
    return story.times("node.cordon", node="old")[:1]


def among(key, *values):
    return {"matchExpressions": [{"key": key, "operator": "In", "values": list(values)}]}


def volume(name, term, phase="Bound"):
    return observed(
        "pv", name, spec={"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}}, status={"phase": phase}
    )


def started(seen, second):
    seen["data"]["status"]["startTime"] = stamp(second)
    return seen


def created(seen, second):
    seen["data"]["metadata"]["creationTimestamp"] = stamp(second)
    return seen


LOSSES = [
    ("DoNotDisrupt", lambda: pod("p", on="old", annotations={"karpenter.sh/do-not-evict": "true"})),
    ("DoNotDisrupt", lambda: pod("p", on="old", annotations={SAFE_TO_EVICT: "false"})),
    ("DoNotDisrupt", lambda: pod("p", annotations={DO_NOT_DISRUPT: "true"}, **DAEMON)),
    ("DoNotDisrupt", lambda: candidate(annotations={"cluster-autoscaler.kubernetes.io/scale-down-disabled": "true"})),
    ("DoNotDisrupt", lambda: pod("p", on="old", annotations={DO_NOT_DISRUPT: "30d"})),
    ("DoNotDisrupt", lambda: pod("p", on="old", annotations={DO_NOT_DISRUPT: "True"})),
    ("DoNotDisrupt", lambda: pod("p", on="old", annotations={SAFE_TO_EVICT: "on-completion"})),
    ("NeededByPending", lambda: pod("p", schedulerName="other", nodeSelector=LABEL)),
    ("DoNotDisruptYet", lambda: pod("p", on="old", annotations={DO_NOT_DISRUPT: "1s"})),
    ("RemovedByAnother", lambda: candidate(taints=[{"key": "ToBeDeletedByClusterAutoscaler", "effect": "NoSchedule"}])),
    ("RunningJob", lambda: pod("p", on="old", owner="Job/train")),
    ("RunningJob", lambda: pod("p", on="old", owner="Workflow/build", restartPolicy="Never")),
    ("GangMember", lambda: pod("p", on="old", labels={"scheduling.x-k8s.io/pod-group": "ring"})),
    ("VolumeOnlyHere", lambda: volume("disk", among(HOST, "old"))),
    ("VolumeOnlyHere", lambda: volume("disk", among(HOST, "old", "retired"), "Released")),
    (
        "VolumeOnlyHere",
        lambda: volume("disk", {"matchExpressions": [{"key": next(iter(LABEL)), "operator": "Exists"}]}),
    ),
]


@pytest.mark.parametrize(("code", "loss"), LOSSES)
def test_a_loss_blocks_the_node_and_did_not_under_the_first_logic(code, loss):
    story = Story(candidate(), node("new"), loss()).at(200)
    assert (blocking(story), cordons(story)) == ([code], [])
    assert cordons(Story(candidate(), node("new"), loss(), logic=1).at(200)) == [60]


@pytest.mark.parametrize(
    "harmless",
    [
        lambda: pod("p", on="old", owner="Job/train", annotations={SAFE_TO_EVICT: "true"}),
        lambda: pod("p", on="old", owner="Job/train", phase="Succeeded"),
        lambda: pod("p", on="old", annotations={DO_NOT_DISRUPT: "false"}),
        lambda: pod("p", annotations={SAFE_TO_EVICT: "false"}, **DAEMON),
        lambda: pod("p", on="old", volumes=SCRATCH),
        lambda: volume("disk", among(HOST, "old"), "Available"),
        lambda: volume("disk", among(HOST, "old", "new")),
    ],
)
def test_what_looks_like_a_loss_and_is_none(harmless):
    assert cordons(Story(candidate(), node("new"), harmless()).at(200)) == [60]


def test_policy_can_keep_scratch_data_unless_the_pod_gives_it_up():
    policy = {"consolidation": {"keepScratchData": True}}
    story = Story(candidate(), node("new"), pod("p", on="old", volumes=SCRATCH), **policy).at(200)
    assert (blocking(story), cordons(story)) == (["ScratchData"], [])
    story.at(200, pod("p", on="old", volumes=SCRATCH, annotations={SAFE_TO_EVICT: "true"})).at(300)
    assert cordons(story)


@pytest.mark.parametrize(
    "lifts",
    [
        lambda: pod("w2", on="new", **WEB),
        lambda: budget("web", 1, app="web"),
        lambda: pod("w1", on="old", annotations={SAFE_TO_EVICT: "true"}, **WEB),
    ],
)
def test_policy_can_forbid_moving_a_single_replica(lifts):
    story = Story(candidate(), node("new"), pod("w1", on="old", **WEB), consolidation={"moveSingleReplicas": False})
    assert (blocking(story.at(200)), cordons(story)) == (["SingleReplica"], [])
    assert cordons(story.at(200, lifts()).at(300))


def test_a_replica_is_not_single_because_we_evicted_its_sibling():
    web = pod("w1", on="old", **WEB), pod("w2", on="old", **WEB)
    story = Story(candidate(), node("new"), *web, consolidation={"moveSingleReplicas": False}).at(60)
    story.at(61, tainted(story)).at(78, gone(web[0])).at(120, pod("w3", on="new", **WEB))
    assert (story.firsts("pod.evict"), story.sent("node.uncordon")) == ({"w1": 76, "w2": 120}, [])


def test_a_mark_with_a_duration_counts_from_the_start_of_the_pod():
    marked = started(pod("p", on="old", annotations={DO_NOT_DISRUPT: "1h30m"}), -5000)
    story = Story(candidate(), node("new"), marked).at(399)
    assert why(story, "node/old")["headline"].endswith("until 2030-06-01T00:06:40Z.")
    assert cordons(story.at(800)) == [400]


def test_a_volume_that_is_bound_during_a_drain_ends_it():
    story = cordoned().at(70, volume("disk", among(HOST, "old"))).at(80)
    assert (len(story.sent("node.uncordon")), story.sent("pod.evict")) == (1, [])


def test_a_volume_keeps_the_last_node_of_its_zone_until_it_is_deleted():
    nodes = [node(name, labels={**LABEL, ZONE: "a"}) for name in ("n1", "n2")]
    disk = volume("disk", among(ZONE, "a"))
    story = Story(*nodes, node("new"), disk, consolidation={"maxDisruptedPercent": 100}).at(200)
    assert list(story.firsts("node.cordon", "node")) == ["n1"]
    assert set(story.at(200, gone(disk)).at(220).firsts("node.cordon", "node")) == {"n1", "n2"}


@pytest.mark.parametrize(
    "waiting", [lambda: pod("p", 99, schedulerName="other"), lambda: pod("p", ready=False, **DAEMON)]
)
def test_a_new_node_stays_for_15_minutes_while_something_may_be_waiting_for_it(waiting):
    story = Story(created(candidate(), -100), node("new"), waiting()).at(799)
    assert blocking(story) == ["NewNode"]
    assert cordons(story.at(820)) == [800]


@pytest.mark.parametrize(
    ("before", "after", "logic", "at"), [(900, 20, 6, 60), (900, 300, 6, 200), (120, 300, 6, 200), (900, 20, 5, 800)]
)
def test_a_change_of_the_time_for_new_nodes_applies_to_those_that_have_joined(before, after, logic, at):
    events = created(candidate(), -100), node("new"), pod("p", 99, schedulerName="other")
    story = Story(*events, consolidation={"newNodeSeconds": before}, logic=logic)
    assert cordons(story.at(50, event("policy.changed", consolidation={"newNodeSeconds": after})).at(900)) == [at]


def test_a_new_node_that_nothing_waits_for_is_a_candidate():
    assert cordons(Story(created(candidate(), 0), node("new")).at(100)) == [60]


def test_a_node_with_no_creation_time_is_new_only_if_it_came_after_the_first_entry_or_list():
    waiting = pod("p", 99, schedulerName="other")
    assert cordons(Story(candidate(), node("new"), waiting).at(100)) == [60]
    assert cordons(Story(node("new"), waiting).at(10, candidate()).at(1000)) == [910]
    first_list = listed("Node", candidate())
    assert blocking(Story(first_list[0], waiting, live=True).at(10, *first_list[1:]).at(100)) == []


def spread_over(key):
    selector = {"matchLabels": {"app": "web"}}
    constraint = {"maxSkew": 1, "topologyKey": key, "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": selector}
    return {"topologySpreadConstraints": [constraint]}


def preferring(kind, term):
    return {"affinity": {kind: {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 10, **term}]}}}


def about(app, key):
    return {"podAffinityTerm": {"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}}}


@pytest.mark.parametrize(
    "stated",
    [
        spread_over(ZONE),
        preferring("podAntiAffinity", about("web", ZONE)),
        preferring("podAffinity", about("cache", ZONE)),
        preferring("nodeAffinity", {"preference": among(ZONE, "a")}),
    ],
)
def test_a_move_keeps_a_stated_preference_unless_policy_says_otherwise(stated):
    def told(*more, **policy):
        nodes = node("old", labels={**LABEL, ZONE: "a"}), node("far", labels={ZONE: "b"})
        full = node("full", 1, labels={ZONE: "a"}), pod("cache", on="full", labels={"app": "cache"})
        web = pod("w1", on="old", **WEB, **stated), pod("w2", on="far", **WEB, **stated)
        return Story(*nodes, *full, *web, *more, consolidation=policy).at(61)

    def moves(story):
        return why(story, "node/old")["consolidation"]["moves"]

    assert (blocking(told()), cordons(told())) == (["WorsensPreference"], [])
    assert moves(told(node("near", labels={ZONE: "a"}))) == {"default/w1": "near"}
    assert moves(told(keepPreferences=False)) == {"default/w1": "far"}


def test_a_move_keeps_the_preference_that_another_pod_states_about_it():
    shy = pod("shy", on="new", **preferring("podAntiAffinity", about("web", HOST)))
    assert blocking(Story(candidate(), node("new"), shy, pod("w1", on="old", **WEB))) == ["WorsensPreference"]


def test_pods_that_prefer_each_other_move_together():
    near_cache = pod("w1", 2, on="old", **WEB, **preferring("podAffinity", about("cache", HOST)))
    story = Story(candidate(), node("new"), near_cache, pod("cache", on="old", labels={"app": "cache"})).at(61)
    assert why(story, "node/old")["consolidation"]["moves"] == {"default/cache": "new", "default/w1": "new"}


def test_no_pod_is_moved_to_a_node_whose_kubelet_refuses_pods():
    refused = pod("refused", on="new", phase="Failed")
    refused["data"]["status"]["reason"] = "OutOfcpu"
    story = Story(candidate(), node("new"), pod("w1", on="old"))
    story.at(1, refused).at(100)
    assert (blocking(story), cordons(story)) == (["FitsNowhere"], [])
    assert "It fits only on nodes that are offered last, such as new." in str(why(story, "node/old"))
    assert cordons(story.at(2000))


@pytest.mark.parametrize("scheduler", ["deadreckon", "other"])
def test_a_pod_that_arrives_and_fits_only_on_the_cordoned_node_ends_its_drain(scheduler):
    story = cordoned(pod("logs", **DAEMON)).at(63, pod("large", 6, schedulerName=scheduler)).at(77, candidate())
    assert (story.sent("node.remove"), story.times("node.uncordon")) == ([], [76])
    assert story.placed == ({"large": "old"} if scheduler == "deadreckon" else {})


def test_a_node_stays_for_a_replacement_whose_space_was_taken():
    story = cordoned().at(77, pod("squatter", 4, on="new", schedulerName="other"), pod("w2", 3, **WEB))
    story.at(80, gone(pod("w1"))).at(81, candidate()).at(90)
    assert (story.sent("node.remove"), story.placed) == ([], {"w2": "old"})


def test_a_host_path_volume_keeps_its_pod_where_it_is():
    disk = observed("pv", "disk", spec={"hostPath": {"path": "/data"}}, status={"phase": "Bound"})
    claim = observed("pvc", "data", spec={"volumeName": "disk"}, status={"phase": "Bound"})
    user = pod("db", on="old", volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}])
    story = Story(candidate(), node("new"), disk, claim, user).at(100)
    assert (blocking(story), cordons(story)) == (["VolumeOnlyHere"], [])
