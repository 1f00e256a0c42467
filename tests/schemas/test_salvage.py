import copy

import orjson
import pytest
from hypothesis import given

from deadreckon.schemas.base import BadInput
from deadreckon.schemas.objects import fact_of, stand_in
from deadreckon.schemas.replicas import pod_fact
from deadreckon.streams.records import read_record, to_journal
from tests.schemas.generators import damaged, objects, seeded
from tests.support.story import Story, event, node, pod

APART = {
    "podAntiAffinity": {
        "requiredDuringSchedulingIgnoredDuringExecution": [
            {"labelSelector": {"matchLabels": {"app": "web"}}, "topologyKey": "kubernetes.io/hostname"}
        ]
    }
}
# What to add to a spec, and the field that is then unreadable.
FAULTS = [
    ({"overhead": {"memory": "lots"}}, "spec.overhead.memory"),
    ({"priority": "high"}, "spec.priority"),
    ({"tolerations": [7, None]}, "spec.tolerations[0]"),
    ({"topologySpreadConstraints": [{"maxSkew": "", "topologyKey": "z"}]}, "spec.topologySpreadConstraints[0].maxSkew"),
    ({"volumes": [{"persistentVolumeClaim": {}}]}, "spec.volumes[0].persistentVolumeClaim.claimName"),
]


def salvaged(seen):
    return event("pod.observed", **stand_in("Pod", seen["data"]))


@pytest.mark.parametrize(("fault", "field"), FAULTS)
def test_an_unreadable_field_costs_only_itself(fault, field):
    marks = {"karpenter.sh/do-not-disrupt": "true"}
    sound = pod("p", 3, on="n", labels={"app": "web"}, annotations=marks, affinity=APART)["data"]
    fact = fact_of("Pod", stand_in("Pod", {**sound, "spec": sound["spec"] | fault}))
    assert fact["shape"].pop("unreadable")[0] == field
    del fact["shape"]["unsupported"]
    assert fact == fact_of("Pod", sound)


@seeded(300)
@given(damaged(objects["Pod"]))
def test_any_pod_that_has_an_identity_is_read(found):
    if isinstance(found, dict):
        found["metadata"] = (found["metadata"] if isinstance(found.get("metadata"), dict) else {}) | {
            "name": "p",
            "namespace": "n",
            "uid": "u",
            "resourceVersion": "1",
        }
        before = repr(found)
        assert fact_of("Pod", stand_in("Pod", found))["uid"] == "u"
        assert repr(found) == before


@pytest.mark.parametrize("key", ["name", "namespace", "uid", "resourceVersion"])
def test_a_pod_is_never_taken_for_another(key):
    with pytest.raises(BadInput, match=f"metadata.{key}"):
        stand_in("Pod", {"metadata": {"name": "p", key: []}})


def test_a_replica_does_not_lend_its_fact_to_one_that_is_read_in_part():
    sound = pod("p")["data"]
    assert "unreadable" not in pod_fact(sound)["shape"]
    assert pod_fact({**sound, "unreadable": ["spec.priority"]})["shape"]["unreadable"] == ["spec.priority"]


def test_a_huge_limit_hides_no_request():
    huge = pod("huge", 3, on="n")
    huge["data"]["spec"]["containers"][0]["resources"]["limits"] = {"memory": "1e1002", "cpu": "1e1002"}
    story = Story(node("n", 4), huge, pod("p", 4))
    assert (story.cpu("n"), story.placed) == (3000, {})


@pytest.mark.parametrize(
    ("logic", "words"), [(1, "does not implement the value of spec.priority"), (3, "cannot read spec.priority")]
)
def test_a_pending_pod_is_not_placed_and_is_told_the_field(logic, words):
    story = Story(node("n"), salvaged(pod("p", priority="high")), logic=logic)
    assert story.placed == {}
    assert words in story.why_pending("p")


@pytest.mark.parametrize("logic", [1, 3])
def test_a_bound_pod_is_not_moved(logic):
    def cordons(seen):
        opted_in = node("n", labels={"deadreckon.io/consolidate": "true"})
        return Story(opted_in, node("other"), seen, logic=logic).at(3600).sent("node.cordon")

    assert cordons(pod("p", on="n", owner="ReplicaSet/web"))
    assert not cordons(salvaged(pod("p", on="n", owner="ReplicaSet/web", priority="high")))


def test_a_bound_pod_is_not_preempted():
    story = Story(node("n", 4), salvaged(pod("p", 4, on="n", priority="high")), pod("vip", 4, priority=9))
    assert (story.sent("pod.evict"), story.placed) == ([], {})


def test_a_record_of_another_producer_is_refused_by_field_and_the_rest_of_its_pod_counts():
    odd = pod("p", 3, on="n", priority="high")
    odd["data"]["list"] = "first"
    nameless = copy.deepcopy(odd)
    del nameless["data"]["metadata"]["name"]
    in_part, refused = read_record(b"east", orjson.dumps([odd, nameless]))
    assert str(in_part).startswith("data.spec.priority: ")
    cluster, _, fact = to_journal(in_part)
    assert (cluster, fact["data"]["list"], fact["data"]["shape"]["requests"]["cpu"]) == ("east", "first", 3000)
    assert to_journal(refused) is None
