"""A watcher that lists and watches nodes and pods through kubectl.

DEADRECKON_BROKER=127.0.0.1:9092 python watcher.py
"""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator
from subprocess import PIPE
from typing import Any

from deadreckon import api


async def get(path: str) -> AsyncIterator[Any]:
    """Each line of the API server's reply."""
    kubectl = await asyncio.create_subprocess_exec("kubectl", "get", "--raw", path, stdout=PIPE, limit=2**30)
    assert kubectl.stdout
    async for line in kubectl.stdout:
        yield json.loads(line)
    if await kubectl.wait():
        raise RuntimeError(f"kubectl could not get {path}")


async def follow(producer: api.AsyncProducer, kind: str, path: str) -> None:
    # Listing every minute also serves a model that has lost its history. `wait_for_relist` would list only on demand.
    while True:
        [listed] = [reply async for reply in get(path)]
        version = listed["metadata"]["resourceVersion"]
        await producer.send_list(kind, listed["items"], resource_version=version)
        with contextlib.suppress(api.WatchFailed):
            async for change in get(f"{path}?watch=1&resourceVersion={version}&timeoutSeconds=60"):
                await producer.send(change)


async def main() -> None:
    async with api.AsyncProducer(patience=600) as producer, asyncio.TaskGroup() as tasks:
        tasks.create_task(follow(producer, "Node", "/api/v1/nodes"))
        tasks.create_task(follow(producer, "Pod", "/api/v1/pods"))


if __name__ == "__main__":
    asyncio.run(main())
