import pytest

from deadreckon.core.explain.answer import Subject
from deadreckon.core.explain.inquiry import Unknown
from deadreckon.schemas.base import BadInput
from tests.core.explain.asking import in_the_way, said, steps, why
from tests.support.story import Story, answer, event, gone, listed, node, observed, pod

TAINT = {"key": "dedicated", "value": "db", "effect": "NoSchedule"}
CHECKED = {"deadreckon.io/checks": "smoke", "app.kubernetes.io/name": "shop", "app.kubernetes.io/version": "2"}
WEB = {"labelSelector": {"matchLabels": {"app": "web"}}, "topologyKey": "zone"}
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def verdict(status, **fields):
    return event("check.reported", workload="shop", version="2", check="smoke", status=status, **fields)


def test_a_placement_is_explained_as_the_nodes_stood_when_it_was_decided():
    story = Story(node("big", 16), node("small", 4), node("db", taints=[TAINT]), node("tiny", 1))
    story.at(1, pod("p", 2)).at(2, pod("p", 2, on="big")).at(3, pod("later", 14, on="big"))
    found = why(story, "pod/p")
    placement = found["placement"]
    assert (found["state"], found["offset"], placement["offset"]) == ("bound", 3, 1)
    assert (placement["node"], placement["runnerUp"], placement["fitting"]) == ("big", "small", 2)
    assert placement["scores"][0]["resources"] > placement["scores"][1]["resources"]
    assert [(group["nodes"], group["detail"]) for group in placement["ruledOut"]] == [
        (["db"], "dedicated=db:NoSchedule"),
        (["tiny"], "it needs 2; the largest of them has 1 in all"),
    ]
    assert "big beats small: it is left emptier" in said(found)


def test_the_event_that_made_room_is_named_with_its_source():
    holder = pod("holder", 8, on="n")
    story = Story(node("n"), holder).at(1, pod("p"))
    deletion = gone(holder)
    story.at(2, pod("unrelated", on="elsewhere"), deletion)
    story.entries[-1].events[1]["source"] = ("pods", 3, 41, 0)
    story.model.state.cluster.sources["3:pods"] = (41, 0)
    found = why(story, "pod/default/p")
    assert [(each["offset"], each["type"]) for each in found["events"]] == [(1, "pod.observed"), (2, "pod.deleted")]
    assert found["events"][1]["source"] == {"topic": "pods", "partition": 3, "offset": 41, "position": 0}
    assert [each["id"] for each in found["commands"]] == ["test/1/0", "test/2/0"]


def test_repeated_observations_are_counted_and_a_long_story_keeps_its_beginning():
    story = Story(node("n0", 1), pod("p", 2))
    for number in range(1, 30):
        story.at(number, node(f"n{number}", 1)).at(number, pod("p", 2))
    table = why(story, "pod/p")["sections"][-1]
    assert len(table["rows"]) == 14
    assert table["rows"][0][2] == "pod.observed p (Pending) (x30)"
    assert "0/30 nodes" in table["rows"][-1][2]


def test_a_pending_pod_names_the_holders_and_marks_the_unconfirmed():
    story = Story(node("n"), pod("old", 3, on="n"), pod("new", 2), pod("held", 1, annotations=CHECKED))
    found = why(story.at(1, pod("p", 4)), "pod/p")
    assert found["state"] == "pending"
    assert found["message"] == story.why_pending("p")
    expected = [("default/new", "assumed"), ("default/held", "reserved"), ("default/old", "confirmed")]
    assert in_the_way(found) == expected
    assert steps(found) == {
        "cluster": ["remove or move default/new"],
        "pod": ["lower its cpu request from 4 to 2"],
        "new node": ["add a node like n"],
    }


def test_a_lower_request_is_the_largest_that_fits_and_comes_first_when_it_is_slight():
    def start():
        return Story(node("a"), node("b"), pod("x", "4100m", on="a"), pod("y", 6, on="b"))

    found = why(start().at(1, pod("p", 4)), "pod/p")
    assert found["remedies"][0] == {"change": "pod", "node": "a", "steps": ["lower its cpu request from 4 to 3900m"]}
    assert start().at(1, pod("p", "3900m")).placed == {"p": "a"}
    assert start().at(1, pod("p", "3901m")).placed == {}


def test_the_smallest_pod_that_makes_room_is_offered_whichever_node_it_is_on():
    story = Story(node("a"), node("b"), pod("db", 5, on="a"), pod("cache", 4, on="b"), pod("web", 2, on="b"))
    assert steps(why(story.at(1, pod("p", 4)), "pod/p"))["cluster"] == ["remove or move default/web"]


def test_daemon_pods_are_never_offered_for_removal():
    story = Story(node("n"), pod("agent", 6, on="n", owner="DaemonSet/agent"), pod("app", 1, on="n"))
    assert "cluster" not in steps(why(story.at(1, pod("p", 4)), "pod/p"))


@pytest.mark.parametrize(
    ("cluster", "spec", "detail", "pods", "remedies"),
    [
        (
            [node("n", taints=[TAINT])],
            {},
            "dedicated=db:NoSchedule",
            [],
            {"pod": "tolerate dedicated=db:NoSchedule", "cluster": "remove the taint dedicated=db:NoSchedule from n"},
        ),
        ([node("n", unschedulable=True)], {}, "", [], {"cluster": "uncordon n", "new node": "add a node like n"}),
        (
            [node("n", status={"conditions": [{"type": "Ready", "status": "False"}]})],
            {},
            "node.kubernetes.io/not-ready:NoSchedule",
            [],
            {"cluster": "get n ready again"},
        ),
        (
            [node("n", labels={"zone": "a"})],
            {"nodeSelector": {"disk": "ssd", "zone": "a"}},
            "it wants disk=ssd",
            [],
            {"pod": "stop requiring disk=ssd", "cluster": "label n disk=ssd"},
        ),
        (
            [node("n")],
            {"wants": {"nvidia.com/gpu": 2}},
            "it needs 2; the largest of them has 0 in all",
            [],
            {"new node": "add a node like n, but with nvidia.com/gpu 2"},
        ),
        (
            [node("n"), pod("proxy", on="n", ports=[{"containerPort": 1, "hostPort": 80}])],
            {"ports": [{"containerPort": 1, "hostPort": 80}]},
            "host port 80/TCP is taken",
            ["proxy"],
            {"pod": "give up its host ports", "cluster": "remove or move default/proxy"},
        ),
        (
            [
                node("m", labels={"zone": "a"}),
                node("n", labels={"zone": "a"}),
                pod("web", on="n", labels={"app": "web"}),
            ],
            {"affinity": {"podAntiAffinity": {REQUIRED: [WEB]}}},
            "it may not share a zone with pods with app=web",
            ["web"],
            {"pod": "drop its required pod anti-affinity", "cluster": "remove or move default/web"},
        ),
        (
            [node("n", labels={"zone": "a"}), pod("shy", on="n", affinity={"podAntiAffinity": {REQUIRED: [WEB]}})],
            {"labels": {"app": "web"}},
            "pods in the same zone repel it",
            ["shy"],
            {"cluster": "remove or move default/shy"},
        ),
        (
            [node("n", labels={"zone": "a"})],
            {"affinity": {"podAffinity": {REQUIRED: [WEB]}}},
            "it must share a zone with pods with app=web",
            [],
            {"pod": "drop its required pod affinity"},
        ),
        (
            [
                node("n", labels={"zone": "a"}),
                node("o", labels={"zone": "b"}, unschedulable=True),
                *(pod(name, on="n", labels={"app": "web"}) for name in ("w1", "w2")),
            ],
            {
                "labels": {"app": "web"},
                "topologySpreadConstraints": [{**WEB, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}],
            },
            "pods with app=web would exceed maxSkew 1 over zone",
            ["w1", "w2"],
            {"pod": "raise maxSkew by 2", "cluster": "uncordon o"},
        ),
        (
            [
                node("n", labels={"topology.kubernetes.io/zone": "a"}),
                observed("pv", "disk", labels={"topology.kubernetes.io/zone": "b"}),
                observed("pvc", "data", spec={"volumeName": "disk"}),
            ],
            {"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]},
            "its volumes (data) can be reached only from topology.kubernetes.io/zone=b",
            [],
            {"new node": "add a node like n, but with the label topology.kubernetes.io/zone=b"},
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_constraint_is_named_with_the_pods_in_the_way_and_a_remedy(cluster, spec, detail, pods, remedies):
    found = why(Story(*cluster).at(1, pod("p", **spec)), "pod/p")
    assert found["state"] == "pending"
    assert found["blockers"][-1]["detail"] == detail
    assert [name for name, _ in in_the_way(found)] == [f"default/{name}" for name in pods]
    assert {kind: steps(found).get(kind) for kind in remedies} == {kind: [step] for kind, step in remedies.items()}


def test_a_change_that_would_not_work_is_not_offered():
    story = Story(node("n", labels={"zone": "a"}), pod("web", on="n", labels={"app": "web"}))
    found = why(story.at(1, pod("p", affinity={"podAntiAffinity": {REQUIRED: [WEB]}})), "pod/p")
    assert set(steps(found)) == {"pod", "cluster"}, "a new node in the same zone is as bad as the old"


def test_a_refused_pod_and_an_empty_cluster_get_no_remedy():
    claim = [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]
    assert '"data" not found' in why(Story(node("n"), pod("p", volumes=claim)), "pod/p")["headline"]
    assert why(Story(pod("p")), "pod/p")["remedies"] == []


def test_a_permit_is_followed_from_reservation_to_release_and_keeps_its_first_scores():
    story = Story(node("a"), node("b")).at(1, pod("p", annotations=CHECKED)).at(61)
    found = why(story, "pod/p")
    assert (found["state"], found["checks"]) == ("reserved", {"smoke": "pending"})
    assert "rejected in 4 min" in said(found)
    found = why(story.at(62, pod("crowd", 6, on="a"), verdict("succeeded")), "pod/p")
    assert (found["state"], found["node"], found["placement"]["offset"]) == ("assumed", "a", 1)
    assert "check.reported" in [each["type"] for each in found["events"]]


def test_a_rejected_pod_names_the_check_even_if_the_verdict_came_first():
    story = Story(node("n"), verdict("failed", message="exit 3")).at(1, pod("p", annotations=CHECKED))
    found = why(story, "pod/p")
    assert found["state"] == "rejected"
    assert "smoke of shop version 2 failed: exit 3" in found["headline"]
    assert found["events"][0]["summary"] == "smoke failed exit 3"


@pytest.mark.parametrize(
    ("events", "state", "phrase"),
    [
        ([pod("p", schedulingGates=[{"name": "example.com/quota"}])], "gated", "example.com/quota"),
        ([pod("p", schedulerName="volcano")], "foreign", "its scheduler is volcano"),
        ([pod("p", on="n", schedulerName="volcano")], "bound", "We did not place it"),
        ([event("acting.paused"), pod("p")], "held", "paused"),
        ([listed("Pod")[0], pod("p")], "held", "waiting for a complete list of Pod"),
        ([event("mode.changed", mode="shadow"), pod("p", schedulerName="volcano")], "assumed", "would bind it to n"),
        ([pod("p", on="n", terminating=True)], "terminating", "counts there until it is gone"),
        ([pod("p", on="n", phase="Failed")], "finished", "Failed"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_whatever_holds_a_pod_is_in_the_headline(events, state, phrase):
    found = why(Story(node("n")).at(1, *events), "pod/p")
    assert found["state"] == state
    assert phrase in found["headline"]


def test_a_pod_waits_while_a_later_list_is_open():
    story = Story(*listed("Node", node("n")), *listed("Pod"), live=True).at(1, listed("Pod")[0], pod("p"))
    found = why(story, "pod/p")
    assert (found["state"], found["outlook"]["node"]) == ("held", "n")
    assert found["events"][0]["type"] == "list.started"


def test_back_off_gives_the_rejection_and_the_next_try():
    story = Story(node("n"), pod("p")).at(5, answer("rejected", "p", "n", reason="denied by webhook"))
    found = why(story, "pod/p")
    assert found["headline"] == "Its bind was rejected 1 time. It is tried again in 1 s."
    assert "denied by webhook" in found["events"][-1]["summary"]


def test_vm_slots_are_explained_for_a_waiter_and_for_a_pod_kept_off_the_host():
    first = pod("first", on="mac", phase="Pending")
    story = Story(node("mac", labels={"deadreckon.io/vm-slots": "1"}), first)
    story.at(1, gone(first)).at(2, pod("p"), pod("pinned", on="mac", phase="Pending"))
    waiter = why(story, "pod/pinned")
    assert waiter["state"] == "waiting for a VM slot"
    assert waiter["vmSlots"] == {"limit": 1, "holders": {"default/first": "stopping"}, "waiting": ["default/pinned"]}
    assert ("default/first", "VM still stopping") in in_the_way(why(story, "pod/p"))


def test_preemption_is_explained_from_both_sides():
    low = pod("low", 8, on="n")
    story = Story(node("n"), low).at(1, pod("p", 4, priority=10), pod("meek", 6, priority=5, preemptionPolicy="Never"))
    found = why(story, "pod/p")
    assert (found["state"], found["victims"]) == ("nominated", ["default/low"])
    assert "preemptionPolicy is Never" in said(why(story, "pod/meek"))
    victim = why(story.at(2, gone(low)), "pod/low")
    assert victim["state"] == "gone"
    assert "preempted by default/p" in victim["commands"][0]["summary"]


def test_a_deleted_pod_keeps_its_placement_and_its_namesake_does_not_inherit_it():
    bound = pod("p", on="n")
    story = Story(node("n"), pod("p")).at(1, pod("p", on="n")).at(2, gone(bound))
    found = why(story, "pod/p")
    assert (found["state"], found["placement"]["node"]) == ("gone", "n")
    found = why(story.at(3, pod("p", uid="second", on="n")), "pod/p")
    assert "placement" not in found
    assert [each["offset"] for each in found["events"]] == [3]


def test_shadow_compares_our_choice_with_the_real_one():
    story = Story(
        event("mode.changed", mode="shadow"), node("a"), node("b"), pod("p", schedulerName="default-scheduler")
    )
    found = why(story.at(1, pod("p", on="b", schedulerName="default-scheduler")), "pod/p")
    assert found["headline"] == "It is bound to b. We would have chosen a; another bound it."


@pytest.mark.parametrize(
    ("asked", "offered"),
    [("pod/chekcout-1", "pod/shop/checkout-1"), ("pod/checkout", "pod/shop/checkout-1"), ("pod/n1", "node/n1")],
)
def test_an_unknown_name_is_refused_with_near_ones(asked, offered):
    with pytest.raises(Unknown, match=f"did you mean {offered}"):
        why(Story(node("n1"), pod("checkout-1", namespace="shop")), asked)


@pytest.mark.parametrize("text", ["", "web", "pod/", "pod//web", "service/web", "pod/shop/"])
def test_a_malformed_subject_is_refused(text):
    with pytest.raises(BadInput, match="is not KIND/"):
        Subject.parse(text)
