import asyncio
import dataclasses

import pytest

from deadreckon.cluster.actuator import dispatcher
from deadreckon.cluster.client.api import ConnectionLost, Reply
from deadreckon.cluster.client.https import connect
from tests.cluster.support import Meddler, about, actuator, reasons, until
from tests.e2e.truth import scheduled_condition
from tests.support import manifests

pytestmark = pytest.mark.integration

GATE = "deadreckon.io/checks"
PERMIT = {"workload": "w", "version": "1", "checks": ["smoke"], "gated": False}
NO_ROOM = {"code": "Unschedulable", "message": "0/1 nodes are available: 1 Insufficient cpu."}


@pytest.fixture
def few_attempts(monkeypatch):
    monkeypatch.setattr(dispatcher, "_RETRY_REPEATED", dataclasses.replace(dispatcher._RETRY_REPEATED, attempts=2))


def answers(sink):
    return [event["type"].removeprefix("binding.") for event in sink.events]


async def test_a_bind_applied_twice_succeeds_twice_and_writes_one_event(kube, api):
    pod = about(kube.create(manifests.pod("p")))
    async with actuator(api) as (feed, sink):
        first = await feed.do("pod.bind", **pod, node="n")
        await until(lambda: kube.events("p"), "the Event")
        await feed.do("pod.bind", **pod, node="n")
        await asyncio.sleep(0.2)
    assert answers(sink) == ["succeeded", "succeeded"]
    assert sink.events[0]["data"] == {"uid": pod["uid"], "node": "n", "command": first.id}
    assert kube.get("Pod", "p")["metadata"]["annotations"] == {"deadreckon.io/command": first.id}
    [event] = kube.events("p")
    assert (event["reason"], event["message"]) == ("Scheduled", "Successfully assigned default/p to n")


async def test_a_bind_is_rejected_when_the_pod_is_gone_replaced_terminating_or_elsewhere(kube, api):
    held = manifests.pod("terminating")
    held["metadata"]["finalizers"] = ["example.invalid/hold"]
    made = [manifests.pod("gone"), manifests.pod("replaced"), held, manifests.pod("elsewhere", nodeName="other")]
    pods = [about(kube.create(each)) for each in made]
    for name in ("gone", "replaced", "terminating"):
        kube.delete("Pod", name)
    kube.create(manifests.pod("replaced"))
    async with actuator(api) as (feed, sink):
        await feed.apply(*(feed.make("pod.bind", **pod, node="n") for pod in pods))
    assert answers(sink) == ["rejected"] * 4
    assert {data["uid"] for data in sink.of("binding.rejected", gone=True)} == {pod["uid"] for pod in pods[:2]}
    assert "nodeName" not in kube.get("Pod", "replaced")["spec"]


async def test_a_bind_that_is_forbidden_or_gated_could_still_succeed_later(kube, api, few_attempts):
    plain = about(kube.create(manifests.pod("plain")))
    gated = about(kube.create(manifests.pod("gated", schedulingGates=[{"name": "example.invalid/x"}])))
    async with connect(kube.write_kubeconfig("powerless", kube.token_of("default"))) as powerless:
        for client, pod, status in ((powerless, plain, 403), (api, gated, 409)):
            async with actuator(client) as (feed, sink):
                await feed.do("pod.bind", **pod, node="n")
            assert sink.of("binding.unknown", reason=f"HTTP {status}")
            assert answers(sink) == ["unknown"]


@pytest.mark.parametrize("status", [404, 429, 500, None])
async def test_a_bind_answered_by_something_in_between_is_unknown(kube, api, few_attempts, status):
    async def in_between(send, method, path):
        if status is None:
            raise ConnectionLost("no reply")
        return Reply(status, {"message": "a proxy's page"})

    async with actuator(Meddler(api, in_between)) as (feed, sink):
        await feed.do("pod.bind", **about(kube.create(manifests.pod("p"))), node="n")
    assert answers(sink) == ["unknown"]


async def test_a_command_is_not_done_before_its_outcome_is_durable(kube, api):
    async with actuator(api) as (feed, sink):
        sink.open.clear()
        feed.publish(feed.make("pod.bind", **about(kube.create(manifests.pod("p"))), node="n"))
        await until(lambda: kube.events("p"), "the bind")
        assert not feed.finished
        sink.open.set()
        await until(lambda: feed.finished, "done")


async def test_binds_do_not_wait_for_reports_that_are_stuck(kube, api):
    async def only_binds(send, method, path):
        if not path.endswith("/binding"):
            await asyncio.Event().wait()
        return await send()

    pods = [about(kube.create(manifests.pod(f"p{n}"))) for n in range(40)]
    async with actuator(Meddler(api, only_binds)) as (feed, sink):
        feed.publish(*(feed.make("pod.unschedulable", **pod, **NO_ROOM) for pod in pods))
        await feed.apply(*(feed.make("pod.bind", **pod, node="n") for pod in pods))
    assert answers(sink) == ["succeeded"] * 40


@pytest.mark.parametrize("requests", [["GET"], ["GET", "PATCH"]])
async def test_a_report_that_its_pods_bind_overtakes_writes_only_its_event_after_that(kube, api, requests):
    pod, made = about(kube.create(manifests.pod("p"))), []

    async def bind_meanwhile(send, method, path):
        reply = await send()
        if method != "POST":
            made.append(method)
        if method == requests[-1]:
            await feed.do("pod.bind", **pod, node="n")
        return reply

    async with actuator(Meddler(api, bind_meanwhile)) as (feed, _):
        await feed.do("pod.unschedulable", **pod, **NO_ROOM)
        await until(lambda: "Scheduled" in reasons(kube, "p"), "the Event")
    assert (made, sorted(reasons(kube, "p"))) == (requests, ["FailedScheduling", "Scheduled"])


async def test_an_unschedulable_pod_gets_the_condition_an_event_and_its_nomination(kube, api):
    pod = about(kube.create(manifests.pod("p")))
    async with actuator(api) as (feed, _):
        command = await feed.do("pod.unschedulable", **pod, **NO_ROOM, nominated="n")
        await feed.apply(command)
        first = kube.get("Pod", "p")
        await feed.do("pod.unschedulable", **pod, code="UnsupportedConstraint", message="resourceClaims")
    assert first["status"]["nominatedNodeName"] == "n"
    assert {"status": "False", "reason": "Unschedulable"}.items() <= scheduled_condition(first).items()
    second = kube.get("Pod", "p")
    assert "nominatedNodeName" not in second["status"]
    assert scheduled_condition(second)["reason"] == "UnsupportedConstraint"
    assert scheduled_condition(second)["lastTransitionTime"] == scheduled_condition(first)["lastTransitionTime"]
    assert reasons(kube, "p") == ["FailedScheduling"] * 2


async def test_a_long_message_with_control_characters_is_written_once_as_one_short_line(kube, api):
    pod = about(kube.create(manifests.pod("p")))
    async with actuator(api) as (feed, _):
        command = await feed.do("pod.unschedulable", **pod, code="Unschedulable", message="a\x1b[2J\n" + "b" * 10**6)
        first = kube.get("Pod", "p")
        await feed.apply(command)
    [event] = kube.events("p")
    assert scheduled_condition(first)["message"] == event["message"] == "a [2J " + "b" * 1015 + "..."
    assert kube.get("Pod", "p") == first


async def test_an_object_of_any_watched_kind_can_be_warned(kube, api):
    async with actuator(api) as (feed, _):
        for kind, namespace in (("PodDisruptionBudget", "default"), ("PersistentVolume", ""), ("Namespace", "")):
            named = {"kind": kind, "namespace": namespace, "name": "odd", "uid": kind}
            await feed.do("object.warn", code="OverLimit", message="m", **named)
    assert reasons(kube, "odd") == ["OverLimit"] * 3


async def test_a_pod_bound_between_our_read_and_our_write_gets_the_event_but_not_the_condition(kube, api):
    async def bind_first(send, method, path):
        if method == "PATCH":
            binding = {"metadata": {"name": "p"}, "target": {"name": "n"}}
            kube.call("POST", "/api/v1/namespaces/default/pods/p/binding", binding)
        return await send()

    async with actuator(Meddler(api, bind_first)) as (feed, _):
        await feed.do("pod.unschedulable", **about(kube.create(manifests.pod("p"))), **NO_ROOM)
    assert scheduled_condition(kube.get("Pod", "p"))["status"] == "True"
    assert reasons(kube, "p") == ["FailedScheduling"]


async def test_a_report_that_is_sent_once_outlasts_an_outage(kube, api, monkeypatch):
    monkeypatch.setattr(dispatcher, "_RETRY_SENT_ONCE", dataclasses.replace(dispatcher._RETRY_SENT_ONCE, attempts=2))
    lost = [None] * 4

    async def down_for_a_while(send, method, path):
        if lost:
            raise ConnectionLost(lost.pop())
        return await send()

    pod = about(kube.create(manifests.pod("p")))
    async with actuator(Meddler(api, down_for_a_while)) as (feed, _):
        await feed.do("pod.reject", **pod, **PERMIT, code="CheckFailed", message="smoke failed " + "é" * 2000)
    assert scheduled_condition(kube.get("Pod", "p"))["reason"] == "CheckFailed"
    assert reasons(kube, "p") == ["CheckFailed"]


async def test_ungating_leaves_other_gates_alone_when_they_shift_at_the_same_moment(kube, api):
    gates = [{"name": name} for name in ("example.invalid/first", GATE, "example.invalid/last")]
    shifts = [gates[1:]]

    async def shift(send, method, path):
        if method == "PATCH" and shifts:
            kube.patch("Pod", "p", {"spec": {"schedulingGates": shifts.pop()}})
        return await send()

    pod = about(kube.create(manifests.pod("p", schedulingGates=gates)))
    async with actuator(Meddler(api, shift)) as (feed, _):
        await feed.do("pod.wait", **pod, **{**PERMIT, "gated": True}, code="WaitingForChecks", message="smoke")
        assert scheduled_condition(kube.get("Pod", "p"))["reason"] == "SchedulingGated"
        await feed.apply(await feed.do("pod.ungate", **pod))
    assert kube.get("Pod", "p")["spec"]["schedulingGates"] == gates[2:]
    assert "WaitingForChecks" in reasons(kube, "p")


async def test_a_kubelets_vm_is_called_stopped_after_its_grace_and_holds_nothing_up(kube, api):
    vm = {"namespace": "default", "name": "p", "node": "mac"}
    async with actuator(api, vm_stop_margin=0) as (feed, sink):
        patient = feed.make("vm.stop", **vm, uid="patient", launcher=False, graceSeconds=3600)
        await feed.apply(dataclasses.replace(patient, time=1))
        await feed.do("vm.stop", **vm, uid="launchers", launcher=True, graceSeconds=0)
        await feed.apply(await feed.do("vm.stop", **vm, uid="quick", launcher=False, graceSeconds=1))
        await until(lambda: sink.events, "an answer")
    assert {data["uid"] for data in sink.of("vm.stopped")} == {"quick"}


async def test_a_bind_from_lost_history_that_lands_behind_the_barrier_is_dropped(kube, api):
    pods = {name: about(kube.create(manifests.pod(name))) for name in ("late", "new", "of-a-new-journal")}
    async with actuator(api) as (feed, _):
        late = feed.make("pod.bind", **pods["late"], node="n")
        barrier = feed.make("cluster.barrier", barrier="b", holdSeconds=0)
        new = feed.make("pod.bind", **pods["new"], node="n")
        restarted = feed.make("pod.bind", **pods["of-a-new-journal"], node="n")
        await feed.apply(barrier, late, new, dataclasses.replace(restarted, offset=0, index=1, time=barrier.time + 1))
    assert [name for name in pods if "nodeName" not in kube.get("Pod", name)["spec"]] == ["late"]


async def test_a_barrier_is_answered_after_earlier_commands_with_the_recent_allocations(kube, api):
    async def slowly(send, method, path):
        await asyncio.sleep(0.3)
        return await send()

    pod = about(kube.create(manifests.pod("p")))
    async with actuator(Meddler(api, slowly)) as (feed, sink):
        room = {"namespace": "default", "fleet": "f", "room": "f-1", "request": "r"}
        room |= {"requestedFleet": "*", "number": 2, "backfill": True, "changes": {"counters": {"players": {"add": 1}}}}
        recent = feed.make("room.allocate", **room, host="h", ports=[], labels={"map": "dust"})
        old = dataclasses.replace(recent, time=1, data={**recent.data, "request": "old"})
        bind = feed.make("pod.bind", **pod, node="n")
        broken = dataclasses.replace(recent, data={})
        await feed.apply(old, broken, recent, bind, feed.make("cluster.barrier", barrier="b", holdSeconds=300))
    assert [event["type"] for event in sink.events] == ["binding.succeeded", "barrier.reached"]
    (reached,) = sink.of("barrier.reached")
    assert (reached["barrier"], reached["allocations"]) == ("b", [room])
    assert int(reached["resourceVersion"]) > 0


async def test_shadow_and_malformed_commands_change_nothing_and_stop_nothing(kube, api):
    pod = about(kube.create(manifests.pod("p")))
    async with actuator(api) as (feed, sink):
        bind = feed.make("pod.bind", **pod, node="n")
        broken = [dataclasses.replace(bind, data=data) for data in ({}, {"uid": "u"})]
        await feed.apply(dataclasses.replace(bind, shadow=True), dataclasses.replace(bind, type="novel"), *broken)
        await feed.do("object.warn", kind="Pod", **pod, code="MissingGate", message="no gate")
    assert not sink.events
    assert "nodeName" not in kube.get("Pod", "p")["spec"]
    assert reasons(kube, "p") == ["MissingGate"]
