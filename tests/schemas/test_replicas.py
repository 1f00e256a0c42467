import copy
from datetime import UTC, datetime

import orjson
import pytest
from hypothesis import given, strategies as st

from deadreckon.schemas import replicas
from deadreckon.schemas.base import BadInput
from deadreckon.schemas.objects import fact_of, trim
from deadreckon.schemas.replicas import pod_fact
from tests.schemas.generators import damaged, either, objects, seeded, some, words

TIMES = either("2026-01-01T00:00:00Z", "2026-02-03T04:05:06+01:00")
OWN_FIELDS = st.fixed_dictionaries(
    {
        "metadata": some({"name": words, "uid": words, "resourceVersion": either("1", "7")}, creationTimestamp=TIMES),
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


def test_patterns_are_bounded():
    for number in range(replicas._MOST_PATTERNS + 10):
        pod_fact(numbered(1, labels={"own": str(number)}))
    assert 0 < len(replicas._patterns) <= replicas._MOST_PATTERNS
