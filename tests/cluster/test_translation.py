import pytest

from deadreckon.cluster.outbox import Outbox
from deadreckon.cluster.watcher.keptn import KeptnVerdicts
from deadreckon.cluster.watcher.trimming import Trimmed
from deadreckon.schemas.base import BadInput
from deadreckon.schemas.intake import admit
from deadreckon.schemas.kinds.registry import KINDS
from tests.support import manifests


def fact(kind, found):
    [event] = Trimmed(KINDS[kind]).events(found, deleted=False)
    return admit(event).fact["data"]


def test_an_unreadable_bound_pod_is_still_charged_to_its_node():
    odd = fact("Pod", manifests.pod("p", "2", nodeName="n", affinity={"nodeAffinity": 7}))
    assert (odd["node"], odd["shape"]["requests"]) == ("n", {"cpu": 2000})


def test_an_unreadable_pending_pod_names_the_field():
    odd = fact("Pod", manifests.pod("p", affinity={"nodeAffinity": 7}))
    assert odd["shape"]["unreadable"] == ["spec.affinity.nodeAffinity"]


def test_an_unreadable_node_takes_no_pods_is_not_drained_and_stays_in_its_zone():
    found = manifests.node("n", cpu="plenty")
    found["metadata"]["labels"] = {"zone": "a"}
    odd = fact("Node", found)
    assert (odd["unschedulable"], odd["allocatable"], odd["protected"]) == (True, {}, True)
    assert odd["labels"] == {"zone": "a"}


@pytest.mark.parametrize("kind", KINDS)
def test_an_unreadable_object_of_any_kind_has_a_stand_in(kind):
    metadata = {"name": "x", "uid": "u", "resourceVersion": "7", "labels": "unreadable"}
    assert {"name": "x", "uid": "u", "version": 7}.items() <= fact(kind, {"metadata": metadata}).items()


def workload_version(status, tasks=("smoke",), evaluations=()):
    found = manifests.keptn_version(
        "shop", "shop-cart", "1.2", preDeploymentTasks=list(tasks), preDeploymentEvaluations=list(evaluations)
    )
    found["metadata"] |= {"namespace": "prod", "uid": "u", "resourceVersion": "41"}
    return {**found, "status": status}


def verdicts(found, translator=None):
    events = (translator or KeptnVerdicts()).events(found, deleted=False)
    return {event["data"]["check"]: event["data"]["status"] for event in events}


def task(state):
    return {"preDeploymentTaskStatus": [{"definitionName": "smoke", "status": state}]}


def test_a_keptn_verdict_names_the_workload_without_its_app():
    [event] = KeptnVerdicts().events(workload_version(task("Succeeded")), deleted=False)
    wanted = {"namespace": "prod", "workload": "shop-cart", "version": "1.2", "sequence": 41, "status": "succeeded"}
    assert wanted.items() <= admit(event).fact["data"].items()


@pytest.mark.parametrize(
    ("status", "expected"),
    [
        *((task(state), "failed") for state in ("Failed", "Warning", "Deprecated")),
        *((task(state), "pending") for state in ("Pending", "Progressing", "Unknown", "", "Novel")),
        ({}, "pending"),
        ({"preDeploymentStatus": "Deprecated"}, "failed"),
        ({**task("Progressing"), "preDeploymentStatus": "Failed"}, "failed"),
        ({**task("Failed"), "preDeploymentStatus": "Warning"}, "failed"),
        ({**task("Succeeded"), "preDeploymentStatus": "Deprecated"}, "succeeded"),
    ],
)
def test_only_keptns_success_releases(status, expected):
    assert verdicts(workload_version(status)) == {"smoke": expected}


def test_a_task_does_not_vouch_for_the_evaluation_of_the_same_name():
    assert verdicts(workload_version(task("Succeeded"), evaluations=[" smoke"])) == {"smoke": "pending"}


def test_a_keptn_verdict_is_published_once_per_list():
    translator, found = KeptnVerdicts(), workload_version(task("Succeeded"))
    assert verdicts(found, translator)
    assert not verdicts(found, translator)
    translator.forget()
    assert verdicts(found, translator)


def test_a_malformed_keptn_object_is_skipped():
    assert not verdicts(workload_version({"preDeploymentTaskStatus": "no"}))


class PickySink:
    def __init__(self, refuses):
        self.refuses = refuses
        self.sent = []

    async def send(self, events):
        if any(map(self.refuses, events)):
            raise BadInput("", "refused")
        self.sent += [event["n"] for event in events]


async def send_through(outbox, events):
    async with outbox.sending():
        await outbox.put(events)
        await outbox.flush()
        raise EOFError


async def test_an_event_too_large_for_kafka_is_left_out_and_the_rest_keep_their_order():
    sink = PickySink(lambda event: bool(event["load"]))
    with pytest.raises(EOFError):
        await send_through(
            Outbox(sink, 0), [{"type": "check.reported", "n": n, "load": "x" * 2**20 * (n == 3)} for n in range(6)]
        )
    assert sink.sent == [0, 1, 2, 4, 5]


async def test_any_other_refusal_by_kafka_stops_the_role_with_that_error():
    with pytest.raises(BadInput):
        await send_through(Outbox(PickySink(lambda _: True), 0), [{"n": 1}])
