"""NodePools and DaemonSets on a real API server: their events, and a pool's status."""

import json
import logging

import pytest

from deadreckon.cluster.client.https import connect
from deadreckon.cluster.rights import Feature
from deadreckon.cluster.watcher.subscriptions import watcher_needs
from deadreckon.schemas.objects import fact_of
from tests.cluster.support import actuator, until
from tests.cluster.test_watcher import watching
from tests.support.kube_servers import path_of
from tests.support.limited_user import LimitedUser
from tests.support.pools import kind, node_pool

pytestmark = [pytest.mark.integration, pytest.mark.usefixtures("pools")]


async def test_a_pool_is_declared_refused_and_deleted_as_its_object_changes(kube, api):
    made = kube.create(node_pool(limits={"cpu": 100, "nodes": 3}, headroom={"count": 1, "requests": {"cpu": 0.5}}))[
        "metadata"
    ]
    async with watching(api) as (_, sink):
        kube.patch("NodePool", "main", {"status": {"state": "Ready"}}, subresource="status")
        kube.patch("NodePool", "main", {"spec": {"types": [kind("s", 2, 0.1, {"memory": "lots"})]}})
        kube.delete("NodePool", "main")
        await until(lambda: sink.of("pool.deleted"), "the deletion")
    [declared], [refused] = sink.of("pool.declared"), sink.of("pool.refused")
    assert (declared["uid"], declared["generation"], declared["limits"]) == (made["uid"], 1, {"cpu": 100, "nodes": 3})
    assert refused["message"].startswith("spec.types[0].allocatable.memory: 'lots' is not a quantity")
    assert len(sink.of("list.ended", kind="NodePool")) == 1


async def test_prices_follow_the_config_map(kube, api):
    def prices(price):
        return {"kind": "ConfigMap", "metadata": {"name": "prices"}, "data": {"a.csv": f"{header}\ns,{price},2,8Gi"}}

    header, named = "name,price,cpu,memory", {"namespace": "default", "name": "prices"}
    kube.create(node_pool() | {"spec": {"catalogue": {"configMap": named}}})
    async with watching(api, catalogue_seconds=0.05) as (_, sink):
        kube.create(prices(0.1))
        await until(lambda: sink.of("pool.declared"), "the first prices")
        kube.patch("ConfigMap", "prices", prices("free"))
        await until(lambda: sink.of("pool.refused")[1:], "the refusal")
        kube.patch("ConfigMap", "prices", prices(0.2))
        await until(lambda: sink.of("pool.declared")[1:], "the new prices")
    kube.delete("ConfigMap", "prices")
    (first, second), (absent, bad) = sink.of("pool.declared"), sink.of("pool.refused")
    assert [each["types"][0]["price"] for each in (first, second)] == [0.1, 0.2]
    assert int(first["catalogueVersion"]) < int(bad["catalogueVersion"]) < int(second["catalogueVersion"])
    assert absent["message"].startswith("spec.catalogue.configMap: cannot read the ConfigMap default/prices")
    assert bad["message"].startswith("ConfigMap default/prices, line 2: price: 'free' is not a number")


async def test_kubectl_shows_a_pools_status_and_events(kube, api):
    uid = kube.create(node_pool())["metadata"]["uid"]
    status = {"pool": "main", "uid": uid, "generation": 1, "nodes": 2, "price": 0.23, "used": {"cpu": "6"}}
    async with actuator(api) as (feed, _):
        late = feed.make("pool.status", **status, state="Refused")
        await feed.do("pool.status", **status, state="AtLimit", limits={"nodes": "2"})
        await feed.do("pool.status", **status, state="Ready", limits={"cpu": "70"})
        await feed.apply(late)
        await feed.do("object.warn", kind="NodePool", namespace="", name="main", uid=uid, code="Odd", message="It is.")
    written = kube.get("NodePool", "main")["status"]
    assert written["limits"] == {"cpu": "70"}
    holding = [(each["type"], each["observedGeneration"]) for each in written["conditions"] if each["status"] == "True"]
    assert holding == [("Accepted", 1), ("Ready", 1)]
    assert kube.kubectl("get", "pools").splitlines()[1].split()[:7] == ["main", "Ready", "2", "0", "0.23", "6", "70"]
    [event] = await until(lambda: kube.events("main"), "the Event")
    assert event["involvedObject"] == {
        "apiVersion": node_pool()["apiVersion"],
        "kind": "NodePool",
        "name": "main",
        "uid": uid,
    }


async def test_a_daemon_set_is_published_without_secrets_and_only_when_it_changes(kube, api):
    container = {"name": "a", "image": "a", "args": ["hush"], "resources": {"requests": {"cpu": "100m"}}}
    volumes = [{"name": "v", "secret": {"secretName": "hush"}}]
    template = {"metadata": {"labels": {"app": "a"}}, "spec": {"containers": [container], "volumes": volumes}}
    metadata = {"name": "agent", "finalizers": ["example.invalid/hold"]}
    spec = {"selector": {"matchLabels": {"app": "a"}}, "template": template}
    kube.call("POST", path_of("DaemonSet"), {"metadata": metadata, "spec": spec})
    async with watching(api) as (_, sink):
        kube.patch("DaemonSet", "agent", {"status": {"desiredNumberScheduled": 3}}, subresource="status")
        kube.delete("DaemonSet", "agent")
        kube.patch("DaemonSet", "agent", {"metadata": {"finalizers": None}})
        await until(lambda: sink.of("daemonset.deleted"), "the deletion")
    facts = [fact_of("DaemonSet", each) for each in sink.of("daemonset.observed")]
    assert [(each["shape"]["requests"], "terminating" in each) for each in facts] == [
        ({"cpu": 100}, False),
        ({"cpu": 100}, True),
    ]
    assert "hush" not in json.dumps(sink.events)


async def test_a_watcher_with_the_rights_of_an_older_release_runs_on(kube, caplog):
    caplog.set_level(logging.INFO)
    user = LimitedUser(kube)
    user.grant(right for feature, right in watcher_needs() if feature != Feature.POOLS)
    async with connect(user.kubeconfig) as api, watching(api) as (watcher, sink):
        await until(lambda: not watcher.problem(), "it is ready")
    assert not {"DaemonSet", "NodePool"} & {marker["kind"] for marker in sink.of("list.started")}
    assert caplog.text.count("new nodes are sized without their DaemonSets: ") == 1
    assert caplog.text.count("NodePools are not read: ") == 1
