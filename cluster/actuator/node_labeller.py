"""Gives a new machine's Node the labels and taints of its launch, where its kubelet did not or may not set them.

The Node is known by its `spec.providerID`. Nodes are watched only while one is awaited.
"""

import asyncio
import contextlib
from collections.abc import Callable
from dataclasses import dataclass

from deadreckon.cluster.actuator.calls import CallRefused, Calls, Unsettled
from deadreckon.cluster.client.api import NODES, ConnectionLost, KubeApi
from deadreckon.cluster.warning_log import WarningLog
from deadreckon.schemas import names
from deadreckon.schemas.base import SECOND, Json
from deadreckon.schemas.pools.commands import NodeCreate
from deadreckon.streams.retrying import Retry

# A launch that is abandoned is forgotten sooner.
_LONGEST_WAIT = 6 * 3600 * SECOND
_WATCH_SECONDS = 60
_PAUSE_SECONDS = 1
_RETRY = Retry((Unsettled,), first_pause=0.05, attempts=4)


@dataclass(frozen=True, slots=True)
class _AwaitedNode:
    calls: Calls
    order: NodeCreate
    provider_id: str
    until: int


class NodeLabeller:
    def __init__(self, api: KubeApi, now: Callable[[], int], warnings: WarningLog) -> None:
        self._api = api
        self._now = now
        self._warnings = warnings
        # By launch.
        self._awaited: dict[str, _AwaitedNode] = {}
        # Of each Node that the watch has shown, by providerID. One can register before its create returns.
        self._names: dict[str, str] = {}
        self._is_needed = asyncio.Event()
        self._has_news = asyncio.Event()

    def expect(self, calls: Calls, order: NodeCreate, provider_id: str) -> None:
        calls.may_expire = False
        self._awaited[order.launch] = _AwaitedNode(calls, order, provider_id, self._now() + _LONGEST_WAIT)
        self._is_needed.set()
        self._has_news.set()

    def forget(self, launch: str) -> None:
        self._awaited.pop(launch, None)

    async def catch_up(self, launch: str) -> None:
        """Label this launch's Node now, if it has been seen."""
        awaited = self._awaited.get(launch)
        if awaited and (name := self._names.get(awaited.provider_id)) and await _label(awaited, name):
            self.forget(launch)

    async def keep_watching(self) -> None:
        while True:
            await self._is_needed.wait()
            with contextlib.suppress(ConnectionLost, TimeoutError):
                async with asyncio.timeout(_WATCH_SECONDS):
                    await self._watch()
            self._names.clear()
            self._awaited = {launch: each for launch, each in self._awaited.items() if each.until > self._now()}
            if not self._awaited:
                self._is_needed.clear()
            await asyncio.sleep(_PAUSE_SECONDS)

    async def keep_labelling(self) -> None:
        while True:
            await self._has_news.wait()
            self._has_news.clear()
            for launch in [launch for launch, each in self._awaited.items() if each.provider_id in self._names]:
                await self._try_to_label(launch)

    async def _try_to_label(self, launch: str) -> None:
        """After a failure, the next watch brings the Node up again."""
        try:
            await _RETRY.run(lambda: self.catch_up(launch))
        except (CallRefused, Unsettled) as failure:
            self._warnings.warn("labels", f"cannot label the Node of launch {launch}: {failure}")

    async def _watch(self) -> None:
        """It starts with every Node that exists."""
        async with contextlib.aclosing(self._api.watch(NODES.path(), {"resourceVersion": "0"})) as events:
            async for event in events:
                node = event["object"]
                if event["type"] == "ERROR":
                    self._warnings.warn("labels", f"cannot watch for new Nodes: {node.get('message')}")
                    return
                provider_id = node.get("spec", {}).get("providerID")
                if event["type"] == "DELETED":
                    self._names.pop(provider_id, None)
                elif provider_id and provider_id not in self._names:
                    self._names[provider_id] = node["metadata"]["name"]
                    self._has_news.set()


async def _label(awaited: _AwaitedNode, name: str) -> bool:
    """False if the Node is still to come."""
    order = awaited.order
    node = await awaited.calls.get(NODES, "", name)
    if node is None or node["spec"].get("providerID") != awaited.provider_id:
        return False
    labels = node["metadata"].get("labels") or {}
    if labels.get(names.LAUNCH, order.launch) != order.launch:
        # A provider can use an id again, while the Node of the machine that had it is still there.
        return False
    # What a kubelet or a cloud says of its own machine stands.
    patch: Json = {"metadata": {"labels": {key: value for key, value in order.labels.items() if key not in labels}}}
    # With the launch's label it had the taints too, and a start-up taint that is gone must not come back.
    if names.LAUNCH not in labels:
        taints = node["spec"].get("taints") or []
        present = {(each["key"], each["effect"]) for each in taints}
        missing = [each for each in order.taints if (each.get("key"), each.get("effect")) not in present]
        patch["spec"] = {"taints": [*taints, *missing]}
    if patch["metadata"]["labels"]:
        await awaited.calls.patch(NODES, node, patch)
    return True
