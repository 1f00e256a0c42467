"""The operator's command that takes a drained node's machine away.

Its output goes to our standard error. It can run more than once for a node, so it must succeed when the machine is gone
already.
"""

import asyncio
import re

from deadreckon.cluster.actuator.calls import Unsettled
from deadreckon.cluster.client.api import Reply
from deadreckon.cluster.hook_process import hook_words, run_hook
from deadreckon.cluster.metrics import REMOVE_HOOK_CALLS
from deadreckon.schemas.base import Json

_PLACEHOLDER = re.compile(r"\{(node|provider_id)\}")
_AT_ONCE = 8


class CommandHook:
    def __init__(self, command: str, seconds: float = 600) -> None:
        self._words = hook_words("--remove-hook", command)
        if not _PLACEHOLDER.search(command):
            self._words.append("{node}")
        self._seconds = seconds
        self._turns = asyncio.Semaphore(_AT_ONCE)
        # A series that starts at 1 shows no increase.
        for outcome in ("ok", "failed"):
            REMOVE_HOOK_CALLS.labels(outcome)

    async def __call__(self, node: Json) -> None:
        values = {"node": node["metadata"]["name"], "provider_id": node.get("spec", {}).get("providerID", "")}
        arguments = [_PLACEHOLDER.sub(lambda found: values[found[1]], word) for word in self._words[1:]]
        async with self._turns:
            problem = await run_hook([self._words[0], *arguments], self._seconds)
        REMOVE_HOOK_CALLS.labels("failed" if problem else "ok").inc()
        if problem:
            raise Unsettled(f"the remove hook {problem}", Reply(500, {}))
