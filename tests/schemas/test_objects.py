import orjson
from hypothesis import given

from deadreckon.schemas.objects import fact_of, trim
from deadreckon.schemas.quantity import thousandths
from tests.schemas.generators import SECRET, any_object, containers, few, objects, seeded


@seeded(200)
@given(any_object)
def test_trimming_changes_no_fact_and_leaves_no_secret(found):
    trimmed = trim(found["kind"], found)
    assert fact_of(found["kind"], trimmed) == fact_of(found["kind"], found)
    assert SECRET.encode() not in orjson.dumps(trimmed)
    assert trim(found["kind"], trimmed) == trimmed


@seeded(50)
@given(objects["Pod"])
def test_unknown_fields_and_the_order_of_keys_change_no_fact(pod):
    reordered = orjson.loads(orjson.dumps(pod, option=orjson.OPT_SORT_KEYS))
    for part in (reordered, reordered["metadata"], reordered["spec"], *reordered["spec"]["containers"]):
        part["fromTheFuture"] = {"enabled": True}
    assert orjson.dumps(fact_of("Pod", reordered)) == orjson.dumps(fact_of("Pod", pod))


def millicores(container):
    resources = container.get("resources", {})
    return thousandths(str(resources.get("requests", {}).get("cpu", resources.get("limits", {}).get("cpu", 0))))


@seeded(100)
@given(few(containers, 1), few(containers))
def test_a_pod_requests_the_most_that_runs_at_any_moment_of_its_life(main, initial):
    running, moments = [], []
    for container in initial:
        running.append(container)
        moments.append(sum(map(millicores, running)))
        if "restartPolicy" not in container:
            running.pop()
    moments.append(sum(map(millicores, running + main)))

    fact = fact_of("Pod", {"metadata": {"name": "p"}, "spec": {"containers": main, "initContainers": initial}})
    assert fact["shape"]["requests"].get("cpu", 0) == max(moments)


@seeded(50)
@given(objects["Pod"])
def test_replicas_share_a_shape(pod):
    pod["spec"].pop("volumes", None)
    replica = {**pod, "metadata": {**pod["metadata"], "name": "other", "uid": "other", "resourceVersion": "999"}}
    assert fact_of("Pod", replica)["shape"] == fact_of("Pod", pod)["shape"]
