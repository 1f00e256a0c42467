"""Finds checks that are named on a controller instead of its pod template, or under a misspelt key.

It reads the controller of a pod that has no node yet, once for all its replicas. So the cost follows rollouts, and not
the size of the cluster. A ReplicaSet's own annotations would not do: it gets none of its Deployment's labels, and
keeps an annotation that the Deployment has lost.
"""

import asyncio
import contextlib
import logging
from typing import NamedTuple

from cachetools import TTLCache

from deadreckon.cluster.client.api import CONTROLLERS, ConnectionLost, KubeApi
from deadreckon.cluster.outbox import Outbox
from deadreckon.schemas import limits
from deadreckon.schemas.base import Json, validate
from deadreckon.schemas.concerns.permits import ChecksMisplaced, ChecksMisspelt
from deadreckon.schemas.kinds.pod_checks import check_lists, list_key_like, names_in

log = logging.getLogger(__name__)

_READ_AGAIN_SECONDS = 600
_MOST_REMEMBERED = 20_000
_MOST_WAITING = 1000
_PAUSE_SECONDS = 0.1
_LONGEST_NAME = 253


class _Controlled(NamedTuple):
    kind: str
    namespace: str
    controller: str
    pod: str
    # Keptn's webhook copies a controller's task lists to some pods, and those are in effect.
    checks: set[str]


def _checks_in(metadata: Json) -> set[str]:
    return names_in(check_lists(metadata.get("annotations") or {}, metadata.get("labels") or {}))


def _misspelt_in(metadata: Json) -> ChecksMisspelt | None:
    for key in (*(metadata.get("annotations") or ()), *(metadata.get("labels") or ())):
        if meant := list_key_like(key):
            pod = {field: metadata[field] for field in ("namespace", "name", "uid")}
            return validate(ChecksMisspelt, {**pod, "key": key, "meant": meant})
    return None


class MisplacedChecks:
    def __init__(self, api: KubeApi, outbox: Outbox) -> None:
        self._api = api
        self._outbox = outbox
        self._waiting = asyncio.Queue[_Controlled | ChecksMisspelt](_MOST_WAITING)
        self._noted: TTLCache[object, None, float] = TTLCache(_MOST_REMEMBERED, _READ_AGAIN_SECONDS, _clock)
        # Kinds and namespaces. The check of our rights logs what is missing.
        self._forbidden: TTLCache[tuple[str, str], None, float] = TTLCache(
            _MOST_REMEMBERED, _READ_AGAIN_SECONDS, _clock
        )

    def note_pod(self, pod: Json) -> None:
        if (pod.get("spec") or {}).get("nodeName") or self._waiting.full():
            return
        metadata = pod["metadata"]
        owner: Json = next((each for each in metadata.get("ownerReferences") or () if each.get("controller")), {})
        if misspelt := _misspelt_in(metadata):
            noted = misspelt.key, owner.get("uid") or misspelt.uid
            if noted not in self._noted:
                self._noted[noted] = None
                self._waiting.put_nowait(misspelt)
        if owner.get("kind") not in CONTROLLERS or owner.get("uid") in self._noted or self._waiting.full():
            return
        self._noted[owner.get("uid")] = None
        kind, name = owner["kind"], owner["name"]
        # A Deployment names each ReplicaSet after itself and this hash, which saves reading that first.
        suffix = f"-{(metadata.get('labels') or {}).get('pod-template-hash')}"
        if kind == "ReplicaSet" and name.endswith(suffix):
            kind, name = "Deployment", name.removesuffix(suffix)
        self._waiting.put_nowait(_Controlled(kind, metadata["namespace"], name, metadata["name"], _checks_in(metadata)))

    async def run(self) -> None:
        while True:
            pod = await self._waiting.get()
            if isinstance(pod, ChecksMisspelt):
                await self._outbox.put([{"type": "checks.misspelt", "data": pod.to_json()}])
            elif (pod.kind, pod.namespace) not in self._forbidden:
                # It is only advice, and a later pod leads to another try.
                with contextlib.suppress(ConnectionLost):
                    await self._read_controller(pod)
                await asyncio.sleep(_PAUSE_SECONDS)

    async def _read_controller(self, pod: _Controlled) -> None:
        reply = await self._api.request("GET", CONTROLLERS[pod.kind].path(pod.namespace, pod.controller))
        if reply.status == 403:
            self._forbidden[pod.kind, pod.namespace] = None
        if not reply.ok:
            return
        metadata, template = reply.body["metadata"], reply.body["spec"].get("template") or {}
        misplaced = sorted(_checks_in(metadata) - _checks_in(template.get("metadata") or {}) - pod.checks)
        if not misplaced:
            return
        log.warning("%s %s/%s names checks that its pod template lacks", pod.kind, pod.namespace, pod.controller)
        found = {"kind": pod.kind, "namespace": pod.namespace, "name": pod.controller, "uid": metadata["uid"]}
        checks = [name[:_LONGEST_NAME] for name in misplaced[: limits.CHECKS.most]]
        data = validate(ChecksMisplaced, {**found, "checks": checks, "pod": pod.pod}).to_json()
        await self._outbox.put([{"type": "checks.misplaced", "data": data}])


def _clock() -> float:
    return asyncio.get_running_loop().time()
