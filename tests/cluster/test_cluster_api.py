import asyncio
import json

import pytest

from deadreckon.cluster.actuator.calls import CallRefused
from deadreckon.cluster.client.api import wall_clock
from deadreckon.cluster.providers.cluster_api.objects import MANAGEMENT_RIGHTS, failure_of
from deadreckon.cluster.providers.cluster_api.provider import ClusterApi
from deadreckon.cluster.providers.cluster_api.scaling import LAUNCHES, MOST_ENTRIES, DeploymentScaling, MachineAwaited
from deadreckon.cluster.providers.provider import CLUSTER_API, LaunchRefused
from deadreckon.schemas import names
from deadreckon.schemas.base import BadInput, format_time, validate
from deadreckon.schemas.pools.declaration import PoolDeclared
from tests.cluster.support import Meddler, actuator, reasons, until
from tests.support import manifests
from tests.support.cluster_api import (
    DELETE_MACHINE,
    MAX_SIZE,
    MIN_SIZE,
    PROVIDER,
    MachineControllers,
    install_cluster_api,
    machine_deployment,
    replicas,
)
from tests.support.limited_user import LimitedUser
from tests.support.pools import pool

TAINT = {"key": "games", "value": "yes", "effect": "NoSchedule"}


@pytest.fixture
def controllers(kube):
    install_cluster_api(kube)
    return MachineControllers(kube)


def acting(api, kubeconfig=None, poll_seconds=3600):
    return actuator(api, providers={CLUSTER_API: ClusterApi(kubeconfig, poll_seconds=poll_seconds)})


def create(feed, launch, type_="m", zone="a", provider=PROVIDER):
    labels = {names.POOL: "main", names.LAUNCH: launch, "team": "red"}
    offer = {"type": type_, "zone": zone, "capacityType": "on-demand", "price": 0.1}
    return feed.make(
        "node.create", pool="main", provider=provider, launch=launch, labels=labels, taints=[TAINT], **offer
    )


def abandon(feed, launch):
    return feed.make("node.abandon", pool="main", provider=PROVIDER, launch=launch)


async def listed(feed, sink, provider=PROVIDER):
    """Machines by launch."""
    asked = format_time(wall_clock())
    await feed.do("machines.list", pool="main", provider=provider, asked=asked)
    answers = sink.of("machines.listed", asked=asked)
    return {each["launch"]: each.get("machine") for each in answers[0]["machines"]} if answers else None


def labels(kube, node):
    return kube.get("Node", node)["metadata"]["labels"]


async def test_two_actuators_raise_and_lower_the_replicas_once_for_each_launch(kube, api, controllers):
    kube.create(machine_deployment("m"))
    kube.create(machine_deployment("m-in-b", "m", "b"))
    kube.create(machine_deployment("of-another-cluster", "m", cluster="other"))
    launches = [f"main-{each}" for each in range(6)]
    async with acting(api) as (first, sink), acting(api) as (second, _):

        async def both(command, launches):
            await asyncio.gather(*[feed.apply(*[command(feed, each) for each in launches]) for feed in (first, second)])

        await both(create, launches)
        assert await listed(first, sink) == dict.fromkeys(launches)
        controllers.scale()
        await both(create, launches)
        assert not sink.of("node.created")
        controllers.boot()
        await both(create, launches)
        machines = await listed(first, sink)
        assert machines == {each["launch"]: each["machine"] for each in sink.of("node.created")}
        assert sorted(machines.values()) == controllers.made
        assert [each["spec"]["replicas"] for each in kube.items("MachineDeployment")] == [6, 0, 0]
        await until(lambda: all(names.LAUNCH in labels(kube, each) for each in controllers.made), "labels")

        await both(abandon, launches[2:])
        assert replicas(kube, "m") == 2
        assert controllers.settle() == sorted(machines[each] for each in launches[:2])
    async with acting(api) as (late, sink):
        await late.apply(create(late, launches[2]))
        assert (sink.of("node.failed")[0]["code"], replicas(kube, "m")) == ("Abandoned", 2)


async def test_a_node_is_labelled_without_a_repeat_through_another_clusters_kubeconfig(kube, api, controllers):
    async def only_workload(send, _, path):
        assert "cluster.x-k8s.io" not in path
        return await send()

    user = LimitedUser(kube)
    user.grant([right for _, right in MANAGEMENT_RIGHTS], "default")
    kube.create(machine_deployment("m"))
    older = {"clusterApi": PROVIDER["clusterApi"] | {"version": "v1beta1"}}
    async with acting(Meddler(api, only_workload), str(user.kubeconfig), 0.1) as (feed, _):
        await feed.apply(create(feed, "main-1", provider=older))
        [name] = controllers.settle()
        controllers.boot()
        await until(lambda: labels(kube, name).get("team") == "red", "the Node is labelled")
        assert kube.get("Node", name)["spec"]["taints"] == [TAINT]
        await feed.apply(abandon(feed, "main-1"))
    assert controllers.settle() == []


@pytest.mark.parametrize("writes", [1, 2, 3])
async def test_a_removal_cut_off_after_any_write_takes_only_its_machine(kube, api, controllers, writes):
    kube.create(machine_deployment("m", replicas=3))
    remediated, kept, unwanted = controllers.settle()
    controllers.boot()
    done = []

    async def stop_for_good(send, method, path):
        reply = await send()
        done.extend([path] if method != "GET" and "cluster.x-k8s.io" in path else [])
        await asyncio.sleep(3600 if len(done) == writes else 0)
        return reply

    async with acting(api) as (feed, sink):
        launch = {machine: launch for launch, machine in (await listed(feed, sink)).items()}[unwanted]
        # It would satisfy the MachineSet's wish for one Machine fewer.
        kube.delete("Machine", remediated)
        await listed(feed, sink)
    async with acting(Meddler(api, stop_for_good)) as (feed, _):
        feed.publish(abandon(feed, launch))
        await until(lambda: len(done) == writes, "the write")
    controllers.scale()
    async with acting(api) as (feed, sink):
        await feed.apply(abandon(feed, launch))
        assert sink.of("node.failed", launch=launch)
    assert replicas(kube, "m") == 2
    assert controllers.settle() == [kept, controllers.made[3]]


async def test_a_machine_that_fails_is_removed_and_its_reason_reported(kube, api, controllers):
    kube.create(machine_deployment("m"))
    async with acting(api) as (feed, sink):
        await feed.apply(create(feed, "main-1"))
        [name] = controllers.settle()
        said = {"reason": "InstanceProvisionFailed", "message": "InsufficientInstanceCapacity: try later"}
        controllers.report(name, conditions=[{"type": "InfrastructureReady", "status": "False", **said}])
        await feed.apply(create(feed, "main-1"), create(feed, "main-2", zone="b"))
        failed, unsold = sorted(sink.of("node.failed"), key=lambda each: each["launch"])
        assert (failed["code"], unsold["code"]) == ("NoCapacity", "NoCapacity")
        assert failed["message"] == f"Machine {name} failed: {said['reason']}: {said['message']}"
        assert "no MachineDeployment of cluster default/games has the labels" in unsold["message"]
        assert (await listed(feed, sink), controllers.settle()) == ({}, [])


async def test_machines_that_nobody_ordered_join_the_pool_and_are_not_taken_by_surprise(kube, api, controllers):
    kube.create(machine_deployment("m", replicas=3, least=1))
    kube.create(machine_deployment("not-opted-in", replicas=1))
    kube.patch("MachineDeployment", "not-opted-in", {"metadata": {"annotations": None}})
    oldest, busy, elsewhere, other = controllers.settle()
    controllers.boot()
    kube.delete("Node", elsewhere)
    async with acting(api) as (feed, sink):
        await feed.apply(create(feed, "main-1"))
        launches = {machine: launch for launch, machine in (await listed(feed, sink)).items()}
        assert set(launches) == {oldest, busy, elsewhere, None}
        assert labels(kube, busy).items() >= {names.LAUNCH: launches[busy], names.INSTANCE_TYPE: "m"}.items()
        assert names.POOL not in labels(kube, other)

        def protected():
            nodes = [each["metadata"] for each in kube.items("Node")]
            return [each["name"] for each in nodes if names.SCALE_DOWN_DISABLED in each["annotations"]]

        assert protected() == [oldest]
        kube.patch("Node", busy, {"metadata": {"labels": {names.LAUNCH: None}}})
        pod = manifests.pod("game")
        kube.create(pod | {"spec": pod["spec"] | {"nodeName": busy}})
        await feed.apply(abandon(feed, launches[busy]), abandon(feed, launches[elsewhere]))
        assert (sink.of("node.failed"), replicas(kube, "m")) == ([], 4)

        kube.patch("MachineDeployment", "m", {"metadata": {"annotations": {MIN_SIZE: "0"}, "labels": None}})
        assert len(await listed(feed, sink)) == 4
        assert protected() == []
        assert await listed(feed, sink, {"clusterApi": {"namespace": "default", "cluster": "gmaes"}}) is None


async def test_a_drained_node_takes_its_own_machine_even_if_the_annotation_was_lost(kube, api, controllers):
    async def remove(name):
        taint = {"key": names.DISRUPTED, "value": "plan", "effect": "NoSchedule"}
        uid = kube.patch("Node", name, {"spec": {"taints": [taint]}})["metadata"]["uid"]
        await feed.do("node.remove", node=name, uid=uid, plan="plan", pool="main", launch="main-1", provider=PROVIDER)

    kube.create(machine_deployment("m", replicas=2, least=1))
    kube.create(machine_deployment("of-another-pool", pool="other", replicas=1))
    first, second, foreign = controllers.settle()
    controllers.boot()
    async with acting(api) as (feed, _):
        for name in (second, first, foreign):
            await remove(name)
        await until(lambda: "RemovalFailed" in reasons(kube, foreign) and kube.events(first), "both are refused")
    assert "is at its minimum size of 1" in kube.events(first)[0]["message"]
    assert controllers.settle() == [each["metadata"]["name"] for each in kube.items("Node")] == [first, foreign]


def machine(name, owner="set-1", **annotations):
    metadata = {"name": name, "uid": name, "creationTimestamp": "", "ownerReferences": [{"uid": owner}]}
    return {"metadata": metadata | {"annotations": annotations}}


def scaling(machines=(), after=None, now=0, metadata=None, status=None, **fields):
    """`after` is an earlier one, whose write has landed."""
    deployment = machine_deployment("m", **{"replicas": after.replicas if after else len(machines), **fields})
    own = deployment["metadata"]
    own["annotations"] |= (after.patch()["metadata"]["annotations"] if after else {}) | (metadata or {}).pop(
        "annotations", {}
    )
    own |= {"namespace": "default", **(metadata or {})}
    return DeploymentScaling("main", deployment | {"status": status or {}}, list(machines), now)


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"most": 0}, "is at its maximum size of 0"),
        ({"least": 3, "most": 2}, "needs the annotations"),
        ({"most": "many"}, MAX_SIZE),
        ({"metadata": {"annotations": {"cluster.x-k8s.io/paused": ""}}}, "is paused"),
        ({"status": {"v1beta2": {"conditions": [{"type": "Paused", "status": "True"}]}}}, "is paused"),
        (
            {"metadata": {"managedFields": [{"manager": "capi-topology", "fieldsV1": {"f:spec": {"f:replicas": {}}}}]}},
            "spec.topology",
        ),
    ],
)
def test_a_deployment_that_cannot_grow_has_no_capacity(fields, said):
    refusing = scaling(**fields)
    with pytest.raises(LaunchRefused, match=said) as refusal:
        refusing.add("main-1")
    assert (refusal.value.code, refusing.patch()) == ("NoCapacity", None)


@pytest.mark.parametrize(
    ("other", "fields", "said"),
    [
        (machine("b"), {"least": 2}, "is at its minimum size of 2"),
        (machine("b", "set-2"), {}, "is rolling out"),
        (machine("b"), {"status": {"conditions": [{"type": "RollingOut", "status": "True"}]}}, "is rolling out"),
        (machine("b", **{DELETE_MACHINE: "yes"}), {}, "could delete b instead"),
    ],
)
def test_a_removal_that_is_not_safe_is_refused(other, fields, said):
    refusing = scaling([machine("a"), other], **fields)
    with pytest.raises(CallRefused, match=f"a is not removed: MachineDeployment default/m {said}"):
        refusing.remove("machine-a")
    assert (refusing.replicas, refusing.to_mark) == (2, {})


def test_a_launch_without_a_machine_is_withdrawn_only_once_none_is_about_to_appear():
    (raised := scaling([machine("a")])).add("main-1")
    with pytest.raises(MachineAwaited):
        scaling([machine("a")], raised, now=59).remove("main-1")
    (stuck := scaling([machine("a")], raised, now=60)).remove("main-1")
    assert (stuck.replicas, stuck.to_delete()) == (1, [])


def test_replicas_that_someone_else_has_lowered_are_not_lowered_again():
    (raised := scaling([machine("a")])).add("main-1")
    reverted = scaling([machine("a")], raised, replicas=1)
    reverted.remove("main-1")
    assert (reverted.replicas, reverted.entries["main-1"].code) == (1, "ReplicasReverted")
    (shrinking := scaling([machine("a"), machine("b")], replicas=1)).remove("machine-b")
    assert (shrinking.replicas, list(shrinking.to_mark)) == (1, ["b"])


def test_a_remediated_machines_launch_goes_on_only_if_it_had_not_started():
    (raised := scaling()).add("main-1")
    assert scaling([machine("b")], scaling([machine("a")], raised)).entries["main-1"].machine == "b"
    started = scaling([machine("a") | {"spec": {"providerID": "test://a"}}], raised)
    replaced = scaling([machine("b")], started)
    assert (list(replaced.current()), replaced.replicas) == (["machine-b"], 1)


def test_the_annotation_stays_within_what_an_object_may_have():
    full = scaling(most=10**6)
    for number in range(3 * MOST_ENTRIES):
        full.add(launch := f"{number:063}")
        if number < 2 * MOST_ENTRIES:
            full.entries[launch].at = -60
            full.remove(launch, message="x" * 5000)
        else:
            full.entries[launch].machine, full.entries[launch].at = launch, 2 * 10**9
    with pytest.raises(LaunchRefused, match="maximum size of 1000"):
        full.add("one-more")
    assert len(json.dumps(full.patch()).replace("\\", "")) < 245_000

    (raised := scaling()).add("main-1")
    (ended := scaling([], raised, now=60)).remove("main-1")
    assert scaling([], ended, now=659).patch() is None
    assert scaling([], ended, now=660).patch() == {"metadata": {"annotations": {LAUNCHES: None}}}
    with pytest.raises(CallRefused, match="is damaged"):
        scaling(metadata={"annotations": {LAUNCHES: "{"}})


@pytest.mark.parametrize(
    ("status", "code"),
    [
        ({"failureReason": "InsufficientResources"}, "NoCapacity"),
        ({"deprecated": {"v1beta1": {"failureReason": "CreateError", "failureMessage": "no image"}}}, "MachineFailed"),
        (
            {"conditions": [{"type": "InfrastructureReady", "status": "False", "message": "Quota 'CPUS' exceeded"}]},
            "NoCapacity",
        ),
        ({"conditions": [{"type": "InfrastructureReady", "status": "False", "message": "RequestLimitExceeded"}]}, None),
    ],
)
def test_which_failures_end_a_launch(status, code):
    assert (failure_of({"status": status}) or [None])[0] == code


@pytest.mark.parametrize(
    ("provider", "said"),
    [
        ({"clusterApi": {"namespace": "default"}}, "provider.clusterApi.cluster"),
        ({"clusterApi": {"namespace": "", "cluster": "games"}}, "provider.clusterApi.namespace"),
        (PROVIDER | {"parameters": {"image": "1"}}, "parameters are for the hook"),
    ],
)
def test_a_pool_that_names_its_cluster_wrongly_is_refused(provider, said):
    with pytest.raises(BadInput, match=said):
        validate(PoolDeclared, pool(provider=provider)["data"])
