"""NodePools as events, again whenever the ConfigMap of a catalogue changes.

A ConfigMap is polled, so that the right to get it is enough, and can be given for one name.
"""

import asyncio
import contextlib

from deadreckon.cluster.client.api import CONFIG_MAPS, ConnectionLost, KubeApi
from deadreckon.cluster.outbox import Outbox
from deadreckon.cluster.watcher.declared_events import DeclaredEvents
from deadreckon.schemas.base import BadInput, Json, validate
from deadreckon.schemas.pools.catalogue import CatalogueConfigMap
from deadreckon.schemas.pools.objects import CatalogueText, pool_event

POLL_SECONDS = 30


class PoolEvents(DeclaredEvents):
    def __init__(self, api: KubeApi, outbox: Outbox, poll_seconds: float) -> None:
        super().__init__(self._event)
        self._api, self._outbox, self._poll_seconds = api, outbox, poll_seconds
        # By UID: each pool that names a ConfigMap, and what that last held.
        self._followed: dict[str, tuple[Json, CatalogueText]] = {}

    def forget(self) -> None:
        super().forget()
        self._followed.clear()

    async def prepare(self, found: Json) -> None:
        uid, generation = found["metadata"]["uid"], found["metadata"].get("generation")
        if uid in self._followed and self._followed[uid][0]["metadata"].get("generation") == generation:
            return
        self._followed.pop(uid, None)
        if named := _config_map_of(found):
            # An outage must not hold up the list, which all scheduling waits for. The next poll mends it.
            late = CatalogueText("", "", problem=f"the API server did not answer for the ConfigMap {named.name}")
            self._followed[uid] = found, await self._read(named) or late

    def events(self, found: Json, *, deleted: bool) -> list[Json]:
        if deleted or "deletionTimestamp" in found["metadata"]:
            self._followed.pop(found["metadata"]["uid"], None)
        return super().events(found, deleted=deleted)

    def _event(self, found: Json, *, deleted: bool) -> Json:
        _, catalogue = self._followed.get(found["metadata"]["uid"], (found, None))
        return pool_event(found, catalogue, deleted=deleted)

    async def run(self) -> None:
        while True:
            await asyncio.sleep(self._poll_seconds)
            for uid, followed in list(self._followed.items()):
                found, before = followed
                now = await self._read(named) if (named := _config_map_of(found)) else None
                has_changed = now and (now.text, now.problem) != (before.text, before.problem)
                # The pool may have changed, or gone, while we read.
                if now and has_changed and self._followed.get(uid) is followed:
                    self._followed[uid] = found, now
                    await self._outbox.put([pool_event(found, now)])

    async def _read(self, named: CatalogueConfigMap) -> CatalogueText | None:
        """None if the API server gives no clear answer."""
        source = f"ConfigMap {named.namespace}/{named.name}"
        try:
            reply = await self._api.request("GET", CONFIG_MAPS.path(named.namespace, named.name))
        except ConnectionLost:
            return None
        if reply.status in (401, 408, 429) or reply.status >= 500:
            return None
        if not reply.ok:
            return CatalogueText(source, "", problem=f"cannot read the {source}: {reply.message}")
        version = reply.body["metadata"]["resourceVersion"]
        try:
            return CatalogueText(source, _text_in(reply.body, named.key), version)
        except ValueError as error:
            return CatalogueText(source, "", version, f"the {source} {error}")


def _config_map_of(found: Json) -> CatalogueConfigMap | None:
    """None too if it is invalid, which the pool's event will say."""
    with contextlib.suppress(BadInput):
        return validate(CatalogueConfigMap, ((found.get("spec") or {}).get("catalogue") or {}).get("configMap"))
    return None


def _text_in(config_map: Json, key: str | None) -> str:
    texts, binary = config_map.get("data") or {}, config_map.get("binaryData") or {}
    keys = sorted({*texts, *binary})
    key = key or (keys[0] if len(keys) == 1 else "")
    if key in binary:
        raise ValueError(f"has {key} as binary data; save the file as UTF-8")
    if key not in texts:
        raise ValueError(f"has the keys [{', '.join(keys[:10])}]; name one of them in `key`")
    return str(texts[key])
