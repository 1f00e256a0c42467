import pytest

from deadreckon.core.concerns.permits.concern import Permits
from deadreckon.schemas import names
from deadreckon.schemas.base import SECOND, BadInput
from deadreckon.schemas.check_listing import CheckFilter
from deadreckon.schemas.kinds.pod_checks import list_key_like
from tests.support.story import Story, answer, event, gone, node, pod, stamp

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
    assert ([each.type for each in story.commands], story.cpu("n1")) == (["check.receipt", "pod.reject"], 0)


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


def rejections(story):
    return [(each.name, each.code, each.second) for each in story.sent("pod.reject")]


def test_pods_that_fit_nowhere_time_out_once_each_and_a_success_revives_them():
    story = Story(node("n1", 2), held("a", 3)).at(10, held("b", 3)).at(200, node("n2", 1)).at(2000)
    assert rejections(story) == [("a", "ChecksTimedOut", 300), ("b", "ChecksTimedOut", 310)]
    assert story.sent("pod.wait") == []
    assert story.at(2001, node("big")).at(2002, verdict("succeeded")).firsts("pod.bind") == {"a": 2002, "b": 2002}


@pytest.mark.parametrize("change", [gone(node("n1", 4)), node("n2")], ids=["loses its node", "comes to fit"])
def test_the_deadline_counts_from_the_first_wait_wherever_the_pod_is_then(change):
    story = Story(node("n1", 4), held("p", 3 if change["type"] == "node.deleted" else 5)).at(100, change)
    assert rejections(story.at(900)) == [("p", "ChecksTimedOut", 300)]


def test_a_pod_whose_checks_have_passed_may_fit_nowhere_for_ever():
    story = Story(node("n1", 2), held("p", 3)).at(1, verdict("succeeded")).at(900)
    assert (rejections(story), story.state["unbound"]["default/p"]["stage"]) == ([], "stuck")
    assert rejections(story.at(901, verdict("pending")).at(2000)) == [("p", "ChecksTimedOut", 1201)]


def test_a_pod_whose_bind_is_refused_after_its_verdict_was_taken_back_times_out():
    story = Story(node("n1"), verdict("succeeded"), held("p")).at(1, verdict("pending"), node("n1", unschedulable=True))
    story.at(2, answer("rejected", "p", "n1")).at(900)
    assert [code for _, code, _ in rejections(story)] == ["ChecksTimedOut"]


def test_a_nominated_pod_whose_verdict_was_taken_back_times_out():
    story = Story(node("n1", 2), pod("low", 2, on="n1", terminationGracePeriodSeconds=3600), verdict("succeeded"))
    story.at(1, held("p", 2, priority=9)).at(2, verdict("pending")).at(900)
    assert rejections(story) == [("p", "ChecksTimedOut", 302)]


def test_the_wait_behind_another_gate_does_not_count():
    story = Story(node("n1"), held("p", schedulingGates=[{"name": "example.com/quota"}])).at(1000, held("p")).at(2000)
    assert rejections(story) == [("p", "ChecksTimedOut", 1300)]


def test_the_raise_to_logic_5_gives_every_pod_of_a_line_its_deadline():
    story = Story(node("n1", 2), held("a", 3), held("b", 3), verdict("pending"), logic=4).at(1000)
    assert {each.type for each in story.commands} == {"pod.unschedulable"}
    story.at(1001, logic=5).at(2000, logic=5)
    assert rejections(story) == [("a", "ChecksTimedOut", 1301), ("b", "ChecksTimedOut", 1301)]


TASKS, EVALUATIONS = "keptn.sh/pre-deployment-tasks", "keptn.sh/pre-deployment-evaluations"


@pytest.mark.parametrize(
    ("annotations", "now", "before"),
    [
        ({}, ["labelled"], None),
        ({TASKS: ""}, ["labelled"], None),
        ({TASKS: "a,b"}, ["a", "b"], ["a", "b"]),
        ({EVALUATIONS: "a"}, ["a", "labelled"], ["a"]),
        ({"deadreckon.io/checks": "a"}, ["a", "labelled"], ["a"]),
    ],
)
def test_keptns_label_counts_unless_its_annotation_has_a_value_and_only_from_logic_5(annotations, now, before):
    for logic, expected in ((5, now), (4, before)):
        story = Story(node("n1"), pod("p", labels={TASKS: "labelled"}, annotations=annotations), logic=logic)
        assert [each.checks for each in story.sent("pod.wait")] == ([expected] if expected else [])
        assert bool(story.placed) == (expected is None)


KEPTN_GATE = {"name": "keptn-prechecks-gate"}


@pytest.mark.parametrize("gates", [[KEPTN_GATE], [KEPTN_GATE, GATE]])
def test_keptns_gate_earns_a_warning_where_only_a_gate_could_hold_the_pod(gates):
    story = Story(node("n1"), held("ours", schedulingGates=gates), held("p", schedulerName="x", schedulingGates=gates))
    [warning] = story.sent("object.warn")
    assert (warning.name, warning.code) == ("p", "ChecksNotEnforced")
    assert "Keptn replaces all scheduling gates" in warning.message
    assert story.at(1, held("ours")).placed == {}


def test_a_gate_that_another_removes_earns_a_warning_and_ends_the_wait():
    story = Story(held("p", schedulerName="x", schedulingGates=[GATE])).at(1, held("p", schedulerName="x")).at(900)
    [warning] = story.sent("object.warn")
    assert "lost the gate" in warning.message
    assert (rejections(story), story.state["unbound"]) == ([], {})


def running(name, image, **fields):
    return held(name, containers=[{"name": "app", "image": image}], **fields)


def image_warnings(story):
    return [each.name for each in story.sent("object.warn", code="ImageChanged")]


def test_a_new_image_under_a_version_that_has_passed_is_bound_with_one_warning():
    story = Story(node("n1"), running("web", "web:1"), running("worker", "worker:1")).at(1, verdict("succeeded"))
    story.at(2, gone(held("web")), gone(held("worker"))).at(3, running("again", "worker:1"), running("new", "web:2"))
    story.at(4, running("new", "web:2", on="n1"), verdict("succeeded"), running("other", "web:3", version="8"))
    assert (image_warnings(story), story.firsts("pod.bind")["new"]) == (["new"], 3)
    assert "with web:1, worker:1, and this pod runs web:2 unchecked" in story.sent("object.warn")[0].message
    assert image_warnings(story.at(5, running("second", "web:2"))) == ["new", "second"]
    story.at(6, verdict("pending"), running("rechecked", "web:4"), verdict("succeeded"), running("third", "web:2"))
    assert image_warnings(story) == ["new", "second"]


def test_verdicts_that_come_first_vouch_for_the_first_pod_until_it_is_changed_in_place():
    story = Story(node("n1"), verdict("succeeded")).at(1, running("p", "web:1", on="n1"))
    assert image_warnings(story) == []
    assert image_warnings(story.at(2, running("p", "web:1", on="n1", initContainers=[{"image": "tool:1"}]))) == ["p"]


def test_the_raise_to_logic_5_warns_of_no_image_that_already_runs():
    def pods():
        return running("a", "web:1", on="n1"), running("b", "web:2", on="n1")

    story = Story(node("n1"), verdict("succeeded"), *pods(), logic=4).at(1, *pods(), running("c", "web:3"), logic=5)
    assert image_warnings(story) == ["c"]


def test_misplaced_checks_are_a_warning_on_the_controller_and_its_pod():
    found = event("checks.misplaced", kind="Deployment", name="web", uid="u", checks=["smoke"], pod="p")
    warnings = Story(pod("p"), found).sent("object.warn", code="ChecksMisplaced")
    assert [(each.kind, each.uid) for each in warnings] == [("Deployment", "u"), ("Pod", "p")]


def receipt(story, *events):
    return story.at(len(story.entries), *events).sent("check.receipt")[-1]


def test_every_verdict_gets_a_receipt_even_in_a_pause():
    story = Story(node("n1"), event("acting.paused"), held("a"))
    first = receipt(story, verdict("failed", sequence=5), held("b"))
    assert (first.outcome, first.waiting, first.sequence) == ("awaited", 2, 5)
    late = receipt(story, verdict("succeeded", sequence=4))
    assert (late.outcome, late.message) == ("outdated", "Dropped: its sequence, 4, is below 5, which says failed.")
    assert receipt(story, *(verdict("failed", f"other-{n}") for n in range(256))).outcome == "refused"


@pytest.mark.parametrize(
    "mistake",
    [
        {"version": "v7"},
        {"workload": "app"},
        {"namespace": "prod"},
        {"check": "scheme"},
        {"workload": "a", "version": "1"},
    ],
)
def test_a_verdict_that_no_pod_waits_for_names_the_near_miss(mistake):
    others = held("far", checks="load", version="1", namespace="test"), held("runs", version="6", on="n1")
    found = receipt(Story(node("n1"), held("p"), *others), verdict("succeeded", **mistake))
    assert found.outcome == "unawaited"
    assert found.similar == [{"namespace": "default", "workload": "api", "version": "7", "check": "schema"}]
    assert found.message.endswith("Pods do wait for schema of default/api version 7.")


def test_a_verdict_on_pods_that_already_run_says_so():
    found = receipt(Story(node("n1"), held("p", on="n1")), verdict("failed"))
    assert (found.outcome, found.similar) == ("unawaited", [])
    assert "changes nothing for 1 pod" in found.message


def listing(story, start="", limit=None, **wanted):
    return story.model.concern(Permits).listing.page(CheckFilter(**wanted), start, limit)


def test_the_listing_gives_each_versions_state_by_filter_and_by_page():
    gated = {"schedulerName": "x", "schedulingGates": [GATE]}
    story = Story(node("n1"), held("late", version="1")).at(300, held("a", checks="schema,load", version="2"))
    story.at(301, held("big", 99, version="3"), held("g", version="4", **gated), held("bad", version="5"))
    story.at(302, *(verdict("succeeded", version=each) for each in "2346"), verdict("failed", version="5"))
    states = ["rejected", "waiting", "released", "waiting", "rejected", "unused"]
    assert [each.state for each in listing(story).versions] == states

    [second] = listing(story, check="load").versions
    assert [(each.check, each.status, each.waiting) for each in second.checks] == [
        ("load", "pending", 1),
        ("schema", "succeeded", 0),
    ]
    assert [(each.name, each.stage, each.deadline) for each in second.held_pods] == [("a", "reserved", stamp(600))]

    first = listing(story, limit=1, state="waiting")
    last = listing(story, first.next, 1, state="waiting")
    assert ([each.version for each in first.versions + last.versions], last.next) == (["2", "4"], None)
    assert listing(story, namespace="prod").versions == []
    story.at(303, held("g", version="4", schedulerName="x"))
    assert [each.state for each in listing(story, namespace="default", workload="api", version="4").versions] == [
        "released"
    ]


def test_a_pause_releases_nothing_and_the_listing_says_why():
    page = listing(Story(node("n1"), held("p")).at(1, event("acting.paused"), verdict("succeeded")))
    assert (page.not_acting, page.versions[0].state) == ("paused", "waiting")
    [waiting] = page.versions[0].held_pods
    assert (waiting.message, waiting.deadline) == ("Its checks have succeeded, and it is yet to be released", None)


def test_a_version_is_listed_under_keptns_spelling_once_that_has_verdicts():
    story = Story(
        node("n1"), pod("p", annotations={"keptn.sh/workload": "My_Api", "keptn.sh/version": "V1", TASKS: "a"})
    )
    assert [each.workload for each in listing(story).versions] == ["My_Api"]
    assert receipt(story, verdict("succeeded", "a", "v1", "my-api")).outcome == "awaited"
    assert [(each.workload, each.state) for each in listing(story).versions] == [
        ("My_Api", "released"),
        ("my-api", "released"),
    ]


@pytest.mark.parametrize(("logic", "code", "second"), [(5, "CheckFailed", 0), (4, "ChecksTimedOut", 300)])
def test_a_pod_with_a_bad_annotation_is_parked_at_once_from_logic_5(logic, code, second):
    story = Story(node("n1"), held("p", checks="a b"), logic=logic)
    assert bool(story.cpu("n1")) == (logic == 4)
    assert rejections(story.at(1, verdict("succeeded")).at(900)) == [("p", code, second)]


def test_our_key_counts_as_a_label_too_from_logic_5():
    labelled = pod("p", labels={names.CHECKS: "scan"})
    assert [each.checks for each in Story(node("n1"), labelled).sent("pod.wait")] == [["scan"]]
    assert Story(node("n1"), labelled, logic=4).placed == {"p": "n1"}


@pytest.mark.parametrize(
    "key", ["deadreckon.io/check", "deadreckon.io/Checks", "deadreckon/checks", "deadrekon.io/checks"]
)
def test_a_misspelt_key_is_a_warning_that_gives_the_right_one(key):
    found = event("checks.misspelt", name="p", uid="p", key=key, meant=list_key_like(key))
    [warning] = Story(pod("p"), found).sent("object.warn", code="ChecksMisspelt")
    assert warning.message == f"its key '{key}' holds no pod; checks are named in deadreckon.io/checks"


def test_no_key_of_ours_or_keptns_is_taken_for_a_misspelling():
    ours = [each for each in vars(names).values() if isinstance(each, str)]
    keptns = [TASKS, EVALUATIONS, TASKS.replace("pre", "post"), EVALUATIONS.replace("pre", "post")]
    assert [key for key in (*ours, *names.READ_ANNOTATIONS, *keptns) if list_key_like(key)] == []


def test_a_pod_that_comes_with_its_node_earns_a_warning_unless_it_has_passed():
    pods = (held(version, version=version, on="n1", phase="Pending") for version in "78")
    story = Story(node("n1"), verdict("succeeded"), *pods)
    assert [(each.name, each.code) for each in story.sent("object.warn")] == [("8", "ChecksNotEnforced")]
    assert Story(node("n1"), held("p", on="n1", phase="Pending"), logic=4).sent("object.warn") == []


def test_no_near_miss_is_offered_for_an_unrelated_workload_or_for_names_that_are_right():
    story = Story(node("n1"), held("p"), held("runs", version="6", on="n1"))
    assert receipt(story, verdict("succeeded", workload="cart", version="1")).similar == []
    assert receipt(story, verdict("succeeded", version="6")).similar == []


def test_a_check_in_another_case_or_in_a_list_is_explained():
    story = Story(node("n1"), held("p", checks="load,migrate,scan"))
    assert "scan" in [each["check"] for each in receipt(story, verdict("succeeded", "Scan")).similar]
    assert "report one check at a time" in receipt(story, verdict("succeeded", "load,scan")).message


@pytest.mark.parametrize(
    ("events", "warning"),
    [
        (
            lambda: [running("p", "web:1"), verdict("succeeded"), running("new", "web:2")],
            "it passed with web:1, and web:2 is unchecked in the pod new",
        ),
        (
            lambda: [held("a", schedulerName="x"), held("b", schedulerName="x")],
            "its checks have not succeeded, and do not hold 2 pods, such as a, which has the scheduler x and no gate",
        ),
        (
            lambda: [held("p", on="n1")],
            "its checks have not succeeded, and do not hold the pod p, which has a node already",
        ),
        (lambda: [held("p"), verdict("failed", "shema")], "shema failed, but no pod names such a check"),
        (lambda: [held("p"), held("g", schedulerName="x", schedulingGates=[GATE]), verdict("succeeded", "x")], None),
    ],
)
def test_the_listing_warns_where_checks_protect_less_than_they_seem_to(events, warning):
    assert listing(Story(node("n1"), *events())).versions[0].warnings == ([warning] if warning else [])


def test_a_version_that_failed_before_its_pods_came_is_rejected():
    assert [each.state for each in listing(Story(verdict("failed"))).versions] == ["rejected"]


@pytest.mark.parametrize("mistake", [{"namespace": "prod"}, {"workload": "app"}, {"version": "v7"}, {}])
def test_a_version_with_no_pods_is_listed_with_its_near_misses(mistake):
    right = {"namespace": "default", "workload": "api", "version": "7"}
    page = listing(Story(node("n1"), held("p")), **right | mistake)
    assert page.to_json().get("similar") == ([right] if mistake else None)


def test_the_listing_says_when_the_journal_has_stopped():
    story = Story(node("n1"), event("watcher.heartbeat"), held("p"))
    page, then = story.model.concern(Permits).listing.page, story.model.time
    assert page(CheckFilter(), now=then + SECOND).not_acting is None
    assert page(CheckFilter(), now=then + 3600 * SECOND).not_acting.startswith("no worker has decided since")
