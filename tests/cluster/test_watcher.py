import asyncio
import contextlib
import json
import logging

import pytest

from deadreckon.cluster.client.api import PODS, ConnectionLost, Reply
from deadreckon.cluster.watcher.watcher import Watcher
from deadreckon.schemas.events import LISTED_KINDS
from deadreckon.schemas.objects import fact_of
from deadreckon.schemas.quantity import LARGEST
from tests.cluster.support import Feed, Meddler, Sink, running, until
from tests.support import manifests
from tests.support.kubernetes import fleet_crd

pytestmark = pytest.mark.integration


@contextlib.asynccontextmanager
async def watching(api, **options):
    sink = Sink()
    watcher = Watcher(api, sink, crd_seconds=0.2, **options)
    async with running(watcher.run()):
        await until(lambda: watcher.listed, "everything is listed")
        yield watcher, sink


def last_pod_list(sink):
    markers = [i for i, e in enumerate(sink.events) if e["type"].startswith("list.") and e["data"]["kind"] == "Pod"]
    started, *between, ended = sink.events[markers[-2] : markers[-1] + 1]
    assert (started["type"], ended["type"], started["data"]) == ("list.started", "list.ended", ended["data"])
    return [event["data"]["metadata"]["name"] for event in between if event["type"] == "pod.observed"]


async def test_a_paged_list_lies_between_markers_and_changes_follow(kube, api):
    for name in "abcde":
        kube.create(manifests.pod(name))
    async with watching(api, page_size=2) as (_, sink):
        assert last_pod_list(sink) == list("abcde")
        kube.create(manifests.node("n"))
        kube.delete("Pod", "c")
        await until(lambda: sink.names("pod.deleted") == ["c"] and sink.names("node.observed") == ["n"], "changes")


async def test_any_quantity_that_the_api_server_accepts_is_read(kube, api):
    manifest = manifests.pod("huge", "3")
    limits = {"cpu": "1e1002", "memory": "9" * 60, "ephemeral-storage": "Mi", "example.com/gpu": "0" * 60 + "1"}
    manifest["spec"]["containers"][0]["resources"] = {"requests": {"cpu": "3"}, "limits": limits}
    kube.create(manifest)
    async with watching(api) as (_, sink):
        [seen] = sink.of("pod.observed")
    assert fact_of("Pod", seen)["shape"]["requests"] == {"cpu": 3000, "memory": LARGEST, "example.com/gpu": 1}


async def test_nodes_and_pods_are_not_called_listed_before_every_other_kind(kube, api, fleets, pools):
    async def slow_budgets(send, method, path):
        if "budgets" in path:
            await asyncio.sleep(0.5)
        return await send()

    async with watching(Meddler(api, slow_budgets)) as (_, sink):
        ended = [marker["kind"] for marker in sink.of("list.ended")]
    assert sorted(ended) == sorted(kind for kind in LISTED_KINDS if not kind.startswith("PodGroup"))
    assert set(ended[-2:]) == {"Node", "Pod"}


async def test_an_expired_page_token_starts_a_new_list_and_never_ends_the_old_one(kube, api):
    pages = []

    async def expire_second_page(send, method, path):
        if path == PODS.path():
            pages.append(path)
            if len(pages) == 2:
                return Reply(410, {"reason": "Expired"})
        return await send()

    for name in "abc":
        kube.create(manifests.pod(name))
    async with watching(Meddler(api, expire_second_page), page_size=2) as (_, sink):
        abandoned, complete = sink.of("list.started", kind="Pod")
        assert abandoned["list"] != complete["list"]
        assert sink.of("list.ended", kind="Pod") == [complete]
        assert last_pod_list(sink) == list("abc")


async def test_a_watch_that_the_server_calls_too_old_leads_to_a_list_that_shows_what_was_missed(kube, api):
    kube.create(manifests.pod("missed"))
    kube.create(manifests.pod("kept"))
    meddler = Meddler(api, lambda send, *_: send())
    restarted = asyncio.Event()

    async def watch(path, params):
        await restarted.wait()
        async for event in api.watch(path, params):
            yield event

    meddler.watch = watch
    async with watching(meddler) as (_, sink):
        kube.delete("Pod", "missed")
        # A new API server has no history.
        kube.stop_api_server()
        kube.start_api_server()
        restarted.set()
        await until(lambda: len(sink.of("list.ended", kind="Pod")) == 2, "a second list")
        assert last_pod_list(sink) == ["kept"]


async def test_a_broken_watch_resumes_from_its_last_bookmark_without_a_list(kube, api):
    resumed_at = []
    meddler = Meddler(api, lambda send, *_: send())

    async def watch(path, params):
        if path != PODS.path():
            await asyncio.Event().wait()
        resumed_at.append(params["resourceVersion"])
        if len(resumed_at) > 1:
            await asyncio.Event().wait()
        yield {"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": "987654321"}}}
        raise ConnectionLost

    meddler.watch = watch
    async with watching(meddler) as (_, sink):
        await until(lambda: resumed_at[1:] == ["987654321"], "the watch resumes")
        assert len(sink.of("list.started", kind="Pod")) == 1


async def test_a_relist_command_lists_every_kind_again(kube, api):
    feed = Feed()
    async with watching(api) as (watcher, sink), running(watcher.follow(feed)):
        once = len(sink.of("list.ended"))
        await feed.do("cluster.relist")
        await until(lambda: len(sink.of("list.ended")) == 2 * once, "every list again")


async def test_a_stalled_sink_stops_the_watch_and_loses_nothing(kube, api):
    read = [0]
    meddler = Meddler(api, lambda send, *_: send())
    flood = asyncio.Event()

    async def watch(path, params):
        await (flood if path == PODS.path() else asyncio.Event()).wait()
        while read[0] < 6000:
            read[0] += 1
            yield {"type": "ADDED", "object": {"metadata": {"name": f"p{read[0]}", "resourceVersion": str(read[0])}}}
        await asyncio.Event().wait()

    meddler.watch = watch
    async with watching(meddler) as (_, sink):
        sink.open.clear()
        flood.set()
        await asyncio.sleep(0.5)
        assert 0 < read[0] < 5000
        sink.open.set()
        await until(lambda: len(sink.of("pod.observed")) == 6000, "the flood arrives")
        assert sink.names("pod.observed") == [f"p{n}" for n in range(1, 6001)]


async def test_env_values_arguments_and_unrelated_annotations_are_never_published(kube, api, fleets):
    pod = manifests.pod("p", annotations={"note": "hush-1", "deadreckon.io/checks": "smoke"})
    pod["spec"]["containers"][0] |= {"env": [{"name": "A", "value": "hush-2"}], "args": ["hush-3"]}
    fleet = manifests.fleet("f", 1, env={"B": "hush-4"})
    fleet["spec"]["template"]["metadata"]["annotations"]["note"] = "hush-5"
    fleet["spec"]["template"]["spec"]["containers"][0]["command"] = ["hush-6"]
    kube.kubectl("apply", "-f", "-", stdin=json.dumps({"apiVersion": "v1", "kind": "List", "items": [pod, fleet]}))
    async with watching(api) as (_, sink):
        assert sink.of("pod.observed")[0]["metadata"]["annotations"]["deadreckon.io/checks"] == "smoke"
        assert sink.of("fleet.declared", name="f")
        assert "hush" not in json.dumps(sink.events)


async def test_fleets_are_off_until_their_crd_is_installed(kube, api, caplog):
    caplog.set_level(logging.INFO)
    kube.uninstall(fleet_crd())
    async with watching(api) as (_, sink):
        await asyncio.sleep(0.5)
        assert caplog.text.count("fleets are off: the Fleet CRD is not installed") == 1
        assert not sink.of("list.started", kind="Fleet")
        kube.install(fleet_crd())
        made = kube.create(manifests.fleet("late", 2))["metadata"]
        [declared] = await until(lambda: sink.of("fleet.declared"), "the fleet is declared")
    assert (declared["uid"], declared["generation"], declared["replicas"]) == (made["uid"], 1, 2)


async def test_a_fleet_is_declared_refused_and_deleted_as_its_object_changes(kube, api, fleets):
    async with watching(api) as (_, sink):
        manifest = manifests.fleet("f", 2, env={"MODE": "a"})
        manifest["metadata"]["finalizers"] = ["example.invalid/hold"]
        kube.create(manifest)
        kube.patch("Fleet", "f", {"status": {"ready": 1}}, subresource="status")
        kube.patch("Fleet", "f", {"spec": {"replicas": 3}})
        kube.patch("Fleet", "f", {"spec": manifests.fleet("f", 3, env={"MODE": "b"})["spec"]})
        kube.patch("Fleet", "f", {"spec": {"version": "v9"}})
        kube.patch("Fleet", "f", {"spec": {"template": {"spec": {"overhead": {"cpu": "lots"}}}}})
        kube.delete("Fleet", "f")
        await until(lambda: sink.of("fleet.deleted"), "the deletion, while the finalizer still holds it")
    first, scaled, changed, named = (each["version"] for each in sink.of("fleet.declared"))
    assert first == scaled != changed
    assert named == "v9"
    [refused] = sink.of("fleet.refused", generation=5)
    assert refused["message"].startswith("template.spec.overhead.cpu:")
