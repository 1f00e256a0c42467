"""Volumes that a provisioner makes: where, within which capacity, and what follows when it fails."""

import pytest

from tests.support.story import Story, event, gone, node
from tests.support.volumes import ZONE, bound, capacity, claim, csi_driver, rewritten, selected, storage_class, user

NO_STORAGE = "did not have enough free storage"


def cluster(*events, zones=None):
    nodes = node("n1", labels={ZONE: "a"}), node("n2", labels={ZONE: "b"})
    return Story(*nodes, storage_class("fast", zones=zones), *events)


def users(*names, size="8Gi"):
    return [each for name in names for each in (claim(name, size=size), user(name, name))]


def test_a_node_in_an_allowed_zone_is_selected_and_the_pod_waits_for_the_volume_to_be_seen():
    story = cluster(*users("db"), zones=["b"])
    assert selected(story) == {"db": "n2"}
    story.at(1, claim("db", selected="n2"))
    disk, done = bound("db", zone="b")
    assert not story.at(2, done).placed
    assert story.at(3, disk).placed == {"db": "n2"}
    assert len(story.sent("volume.provision")) == 1


def test_no_allowed_zone_has_a_node_until_one_joins():
    story = cluster(*users("db"), zones=["c"])
    assert "2 node(s) didn't find available persistent volumes to bind" in story.why_pending("db")
    assert selected(story.at(1, node("n3", labels={ZONE: "c"}))) == {"db": "n3"}


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ((), 'persistentvolumeclaim "db" not found'),
        ([claim("db", "")], "pod has unbound immediate PersistentVolumeClaims"),
        ([claim("db", "now"), storage_class("now", mode="Immediate")], "has unbound immediate PersistentVolumeClaims"),
        ([claim("db", volume="v", phase="Pending")], "pod has unbound immediate PersistentVolumeClaims"),
        ([claim("db", "typo")], '(the StorageClass "typo" is not known)'),
        ([claim("db", volume="v", phase="Lost")], '"db" bound to non-existent persistentvolume "v"'),
        ([claim("db", volume="v")], 'persistentvolume "v" not found'),
        ([claim("db", metadata={"deletionTimestamp": "2030-06-01T00:00:00Z"})], '"db" is being deleted'),
    ],
)
def test_a_claim_that_is_not_ours_to_bind_is_waited_for(given, message):
    story = cluster(*given, user("db", "db"))
    [pending] = story.commands
    assert (pending.code, pending.message[-len(message) - 1 :]) == ("WaitingForVolume", f"{message}.")
    assert story.at(1, *bound("db", zone="b")).placed == {"db": "n2"}


def test_without_the_right_to_list_classes_the_pod_names_it():
    story = Story(node("n1"), *users("db"))
    assert "list and watch storageclasses.storage.k8s.io" in story.why_pending("db")
    assert selected(story.at(1, storage_class("fast"))) == {"db": "n1"}


def test_the_beta_annotation_overrides_the_class():
    old = claim("db", "typo")
    old["data"]["metadata"]["annotations"] = {"volume.beta.kubernetes.io/storage-class": "fast"}
    assert selected(cluster(old, user("db", "db"))) == {"db": "n1"}


def test_an_ephemeral_claim_is_waited_for_and_must_be_the_pods_own():
    story = cluster(user("job", ephemeral=["tmp"], uid="second"))
    assert 'ephemeral volume controller to create the persistentvolumeclaim "job-tmp"' in story.why_pending("job")
    story.at(1, *(left := bound("job-tmp", owner=("job", "first"))))
    assert "default/job-tmp was not created for pod default/job (pod is not owner)" in story.why_pending("job")
    story.at(2, *map(gone, left), claim("job-tmp", owner=("job", "second"), uid="new"))
    assert (selected(story), story.placed) == ({"job-tmp": "n1"}, {})


def test_pods_that_share_an_unbound_claim_go_to_its_one_node():
    story = cluster(claim("db"), user("one", "db"), user("two", "db"))
    story.at(1, claim("db", selected="n1"), user("three", "db")).at(2, *bound("db", on="n1"))
    assert story.placed == {"one": "n1", "two": "n1", "three": "n1"}
    assert len(story.sent("volume.provision")) == 1


def test_another_schedulers_selection_is_followed():
    story = cluster(*users("db")).at(1, claim("db", selected="n2"))
    assert "another scheduler selected n2" in story.why_pending("db")
    assert story.at(10).cpu("n2") == 1000
    assert len(story.sent("volume.provision")) == 1


def reporting(*events):
    return Story(node("n1"), storage_class("fast"), csi_driver(), *events)


def test_claims_in_flight_count_against_capacity_whoever_selected_their_node():
    story = reporting(capacity("20Gi", on="n1"), claim("theirs", selected="n1"), *users("a", "b", "c"))
    assert selected(story) == {"a": "n1"}
    assert NO_STORAGE in story.why_pending("b")
    assert selected(story.at(1, claim("a", selected="n1"))) == {"a": "n1"}
    assert selected(story.at(2, gone(claim("theirs")))) == {"a": "n1", "b": "n1"}


@pytest.mark.parametrize("reports_first", [True, False])
def test_a_new_volume_is_counted_once_whether_its_claim_or_the_capacity_shows_it_first(reports_first):
    story = reporting(capacity("20Gi", on="n1"), *users("a")).at(1, claim("a", selected="n1"))
    news = [bound("a", on="n1"), [capacity("12Gi", on="n1")]][:: -1 if reports_first else 1]
    story.at(2, *news[0], *users("big", size="13Gi"), *users("fits", size="12Gi"))
    assert selected(story) == {"a": "n1", "fits": "n1"}
    story.at(3, *news[1])
    assert "big" not in selected(story)
    assert not [key for _, key in story.rows if key.startswith("new_volume")]


def test_a_volume_that_the_capacity_never_shows_stops_counting():
    story = reporting(capacity("10Gi", on="n1"), *users("a", "b")).at(1, claim("a", selected="n1"))
    story.at(2, *bound("a", on="n1")).at(3600)
    assert story.firsts("volume.provision") == {"a": 0, "b": 122}


def test_a_zones_capacity_is_shared_by_its_nodes_and_a_pods_claims_add_up():
    nodes = node("n2", labels={ZONE: "a"}), node("n3", labels={ZONE: "a"})
    story = reporting(*nodes, capacity("10Gi", zone="a"), claim("x"), claim("y"), user("both", "x", "y"))
    assert f"3 node(s) {NO_STORAGE}" in story.why_pending("both")
    assert selected(story.at(1, *users("a", "b"))) == {"a": "n2"}
    assert selected(story.at(2, capacity("24Gi", zone="a"))).keys() == {"a", "x", "y"}


@pytest.mark.parametrize(
    ("report", "fits"),
    [
        (lambda: capacity("100Gi", largest="7Gi"), False),
        (lambda: capacity("1Gi", largest="8Gi"), True),
        (lambda: capacity(None, largest="8Gi"), True),
        (lambda: capacity(None), False),
        (lambda: capacity("8Gi", of="other"), False),
        (lambda: {**(seen := capacity("8Gi")), "data": {**seen["data"], "nodeTopology": None}}, False),
        (lambda: csi_driver(reports_capacity=False), True),
    ],
)
def test_what_a_report_allows(report, fits):
    assert bool(selected(reporting(*users("a")).at(1, report()))) == fits


def test_capacity_is_free_again_once_a_deleted_pods_write_cannot_land():
    first, pod = users("a")
    story = reporting(capacity("10Gi", on="n1"), first, pod, *users("b")).at(1, gone(pod)).at(100)
    assert selected(story) == {"a": "n1"}
    assert "b" in selected(story.at(101, rewritten(first)))


def failing_for_ever(story, seconds):
    answered = 0
    for second in range(1, seconds, 5):
        for write in story.at(second).sent("volume.provision")[answered:]:
            story.at(second, claim("db", selected=write.node), claim("db"))
            answered += 1
    return [(each.second, each.node) for each in story.sent("volume.provision")]


def test_a_failing_provisioner_is_given_other_nodes_and_ever_longer_pauses():
    story = cluster(*users("db"))
    tries = failing_for_ever(story, 400)
    assert [name for _, name in tries] == 3 * ["n1", "n2"]
    assert tries[1][0] < 5 < 60 < tries[2][0] < tries[4][0] - 240
    assert "2 node(s) had just failed to provision its volume" in story.why_pending("db")
    warnings = story.sent("object.warn", name="db", code="ProvisioningFailed")
    assert "gave up on n2, which makes 6 failures" in warnings[-1].message
    assert story.at(400, *bound("db", zone="a")).placed == {"db": "n1"}
    assert not [key for _, key in story.rows if key.startswith(("provisioner_failure", "new_volume"))]


def test_a_selected_node_that_has_gone_is_taken_back_and_is_no_failure():
    story = cluster(*users("db")).at(1, claim("db", selected="n1")).at(2, gone(node("n1"))).at(70)
    [write] = story.sent("volume.unselect", name="db", node="n1")
    assert write.second >= 62
    assert selected(story.at(71, claim("db"))) == {"db": "n2"}
    assert [each.code for each in story.sent("object.warn")] == ["SelectedNodeLost"]


def test_taking_back_is_tried_again_if_the_claim_changed_first():
    story = cluster(stranded := claim("db", selected="n0"), user("db", "db")).at(61).at(62, rewritten(stranded)).at(121)
    assert len({each.version for each in story.sent("volume.unselect")}) == 2


@pytest.mark.parametrize(
    "spared",
    [
        lambda: [user("db", "db"), node("n0")],
        lambda: [user("db", "db", schedulerName="default-scheduler")],
        lambda: [event("mode.changed", mode="shadow"), user("db", "db")],
        lambda: [gone(storage_class("fast")), user("db", "db")],
    ],
    ids=["the node registers", "another scheduler's", "shadow", "its class is not known"],
)
def test_a_selection_is_left_alone(spared):
    *first, last = spared()
    story = cluster(claim("db", selected="n0"), *first).at(30, last).at(500)
    assert not story.sent("volume.unselect")
