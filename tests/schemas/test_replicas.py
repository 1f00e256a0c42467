import copy
from datetime import UTC, datetime

import orjson
import pytest
from hypothesis import given, strategies as st

from deadreckon.schemas import likeness, names, replicas
from deadreckon.schemas.base import BadInput
from deadreckon.schemas.objects import _trimmed, fact_of, trim
from deadreckon.schemas.replicas import pod_fact
from tests.schemas.generators import damaged, either, labels, objects, seeded, some, words

TIMES = either("2026-01-01T00:00:00Z", "2026-02-03T04:05:06+01:00")
OWN_FIELDS = st.fixed_dictionaries(
    {
        "metadata": some(
            {"name": words, "uid": words, "resourceVersion": either("1", "7")},
            creationTimestamp=TIMES,
            deletionTimestamp=TIMES,
            labels=labels,
        ),
        "spec": some(nodeName=words),
        "status": some(startTime=TIMES),
    }
)


def replica(pod, own):
    copied = copy.deepcopy(pod)
    copied["metadata"].pop("creationTimestamp", None)
    return copied | {part: copied.get(part, {}) | fields for part, fields in own.items() if isinstance(fields, dict)}


def numbered(number, **metadata):
    return {
        "metadata": {"name": f"web-{number}", "uid": f"uid-{number}", "resourceVersion": str(number), **metadata},
        "spec": {"containers": [{"name": "main", "resources": {"requests": {"cpu": "1"}}}]},
    }


def outcome(read, *arguments):
    try:
        return orjson.dumps(read(*arguments))
    except BadInput as error:
        return str(error)


def assert_read_plainly(pod):
    assert outcome(pod_fact, pod) == outcome(fact_of, "Pod", pod)
    assert outcome(trim, "Pod", pod) == outcome(_trimmed, "Pod", pod)


@seeded(200)
@given(objects["Pod"], st.lists(OWN_FIELDS | damaged(OWN_FIELDS), min_size=4, max_size=8), either(None, "1", "2"))
def test_a_replica_gives_the_very_fact_or_error_that_it_would_alone(pod, owns, listed):
    for own in owns:
        assert_read_plainly(replica(pod, own))
        assert_read_plainly(replica(pod, own) | {"list": listed})


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (None, float("nan")),
        (float("inf"), float("nan")),
        ("2026-01-01T00:00:00+00:00", datetime(2026, 1, 1, tzinfo=UTC)),
    ],
)
def test_values_that_json_writes_alike_are_kept_apart(first, second):
    assert_read_plainly(numbered(1, labels={"version": first}))
    assert_read_plainly(numbered(2, labels={"version": second}))


def test_what_is_named_after_a_pod_is_not_passed_on():
    for number in (1, 2):
        checked = numbered(number, annotations={"deadreckon.io/checks": "smoke"})
        assert pod_fact(checked)["checks"]["workload"] == f"web-{number}"
        claiming = numbered(number)
        claiming["spec"]["volumes"] = [{"name": "scratch", "ephemeral": {}}]
        assert pod_fact(claiming)["shape"]["claims"] == [f"web-{number}-scratch"]


def test_replicas_as_the_watcher_sends_them_share_one_pattern():
    def sent(number):
        pod = numbered(number, creationTimestamp=f"2026-01-01T00:00:0{number}Z", labels={"app": "sharing"})
        pod["spec"] |= {"nodeName": f"node-{number}", "volumes": [{"name": f"token-{number}", "projected": {}}]}
        ready = {"type": "Ready", "status": "True", "lastTransitionTime": f"2026-01-01T00:01:0{number}Z"}
        pod["status"] = {"phase": "Running", "podIP": f"10.0.0.{number}", "conditions": [ready]}
        return trim("Pod", pod)

    first = pod_fact(sent(1))
    first["phase"] = "changed by its reader"
    second = pod_fact(sent(2))
    assert second["shape"] is first["shape"]
    assert (second["name"], second["node"], second["phase"]) == ("web-2", "node-2", "Running")


NAMED = sorted(
    {text for value in vars(names).values() for text in ([value] if isinstance(value, str) else ()) if "/" in text}
    | names.READ_ANNOTATIONS
)


@pytest.mark.parametrize("part", ["labels", "annotations"])
@pytest.mark.parametrize("group", [{}, {"schedulingGroup": {"podGroupName": "train"}}])
def test_no_label_or_annotation_that_is_read_is_taken_from_another_replica(part, group):
    for key in NAMED:
        for value in (None, "1", "2", "true", "false"):
            pod = numbered(1, **{part: {"app": "web"} | ({key: value} if value else {})})
            pod["spec"] |= group
            assert_read_plainly(pod)


def test_a_selector_has_the_labels_of_its_own_pod():
    for number in (1, 2):
        pod = numbered(number, labels={"release": str(number)})
        spread = {"maxSkew": 1, "topologyKey": "zone", "labelSelector": {}, "matchLabelKeys": ["release"]}
        pod["spec"]["topologySpreadConstraints"] = [spread]
        assert pod_fact(pod)["shape"]["spread"][0]["selector"] == [("release", "In", (str(number),))]


def served(number, finished="2026-01-01T00:00:0{}Z"):
    pod = numbered(number, labels={"index": str(number)}, annotations={"cni.example.com/ip": f"10.0.0.{number}"})
    pod["spec"]["volumes"] = [{"name": f"token-{number}", "projected": {}}]
    pod["status"] = {
        "conditions": [{"type": "Ready", "status": "True", "lastProbeTime": None}],
        "containerStatuses": [{"name": "main", "containerID": str(number), "state": {"running": {"at": number}}}],
        "initContainerStatuses": [{"name": "init", "state": {"terminated": {"finishedAt": finished.format(number)}}}],
    }
    return pod


def test_replicas_as_the_api_server_has_them_share_one_pattern_and_are_still_checked():
    assert pod_fact(served(1))["shape"] is pod_fact(served(2))["shape"]
    assert_read_plainly(served(3))
    assert_read_plainly(served(4, finished="soon"))
    assert "finishedAt" in outcome(pod_fact, served(4, finished="soon"))


def test_a_trimmed_copy_is_its_callers_own():
    for number in (1, 2, 3):
        trimmed = trim("Pod", served(number))
        assert trimmed["spec"]["containers"].pop()["name"] == "main"


def test_patterns_are_bounded():
    for number in range(likeness.MOST_PATTERNS + 10):
        pod_fact(numbered(1, namespace=f"own-{number}"))
    assert 0 < len(replicas._patterns) <= likeness.MOST_PATTERNS
