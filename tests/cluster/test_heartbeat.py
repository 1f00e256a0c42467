"""When each role beats, and what it does about connections that go silent."""

import asyncio

import pytest

from deadreckon.cluster import metrics
from deadreckon.cluster.client import https
from deadreckon.cluster.heartbeat import keep_beating
from deadreckon.cluster.metered_feed import MeteredFeed
from deadreckon.cluster.watcher import reflector
from deadreckon.cluster.watcher.watcher import Watcher
from deadreckon.simulation.cluster.api import SimulatedApi
from deadreckon.simulation.cluster.cluster import SimulatedCluster
from deadreckon.simulation.faults.loop import VirtualLoop
from tests.cluster.support import Feed, Sink, running, until
from tests.support import manifests
from tests.support.silent_proxy import SilentProxy


def problems(sink, role):
    return [data.get("problem", "") for data in sink.of(f"{role}.heartbeat")]


def test_a_watcher_of_a_quiet_cluster_beats_until_one_watch_hangs_and_then_names_it():
    async def main():
        api, sink = SimulatedApi(SimulatedCluster(1, lambda: 0, lambda _: None)), Sink()
        async with running(Watcher(api, sink).run()):
            await asyncio.sleep(100)
            assert problems(sink, "watcher") == [""] * 10
            api.hung.add("Node")
            await asyncio.sleep(15)
            sink.events.clear()
            await asyncio.sleep(60)
            assert problems(sink, "watcher") == ["the watch of nodes is stuck"] * 6
            api.hung.clear()
            await asyncio.sleep(3)
            assert problems(sink, "watcher")[-1] == ""

    VirtualLoop().run(main())


def test_a_standby_sends_nothing_and_a_leader_that_stops_reading_says_so():
    async def main():
        source, sink, leads = Feed(), Sink(), asyncio.Event()
        feed = MeteredFeed(source, "actuator")
        async with running(keep_beating("actuator", sink.send, feed.problem, is_on_duty=leads.is_set)):
            await asyncio.sleep(60.5)
            assert sink.events == []
            leads.set()
            source.publish(source.make("cluster.relist"))
            await feed.next()
            await asyncio.sleep(15)
            healthy, stuck = problems(sink, "actuator")
            assert (healthy, stuck.startswith("it has taken no command for 1")) == ("", True)

    VirtualLoop().run(main())


@pytest.mark.integration
async def test_connections_that_go_silent_are_all_replaced_and_no_change_is_missed(kube, monkeypatch, request):
    monkeypatch.setattr(https, "_WATCH_GRACE_SECONDS", 2)
    monkeypatch.setattr(reflector, "_GRACE_SECONDS", 1)
    proxy, sink = SilentProxy(kube.port), Sink()
    request.addfinalizer(proxy.close)

    def renewals():
        return sum(each.value for each in metrics.API_POOLS_RENEWED.collect()[0].samples if each.name.endswith("total"))

    async with https.connect(kube.write_kubeconfig("silenced", kube.token, f"https://{proxy.address}")) as api:
        watcher = Watcher(api, sink, watch_seconds=2, crd_seconds=600)
        async with running(watcher.run()):
            # Idle connections in the pool, each of which would cost a request its whole deadline.
            await asyncio.gather(*(api.request("GET", "/version") for _ in range(30)))
            await until(lambda: "" in problems(sink, "watcher"), "a healthy heartbeat")
            before = renewals()
            proxy.go_silent()
            kube.create(manifests.pod("unseen"))
            await until(lambda: "the watch of pods is stuck" in watcher.problem(), "the hung watch is named")
            await until(lambda: "unseen" in sink.names("pod.observed") and not watcher.problem(), "it recovers")
            assert renewals() > before
            assert all(each.ok for each in await asyncio.gather(*(api.request("GET", "/version") for _ in range(30))))
            assert len(sink.of("list.ended", kind="Pod")) == 1
