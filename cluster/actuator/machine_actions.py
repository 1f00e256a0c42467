"""Create, abandon, delete and list the machines of node pools, through their providers.

`node.failed` promises that a launch has no machine and will get none. So it follows only a provider's refusal or a
delete that succeeded, and a create that comes after it starts nothing. An unknown outcome is `node.delayed`, and the
model asks again. What is remembered here is lost in a restart; a create's expiry and the model's audit cover that.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass

from cachetools import LRUCache

from deadreckon.cluster import metrics
from deadreckon.cluster.actuator.calls import CallRefused, Calls, Unsettled, check_expiry
from deadreckon.cluster.actuator.draining import RemoveHook, first_occupant
from deadreckon.cluster.actuator.node_labeller import NodeLabeller
from deadreckon.cluster.actuator.notices import Notice, Outcome
from deadreckon.cluster.client.api import NODES
from deadreckon.cluster.messages import printable
from deadreckon.cluster.providers.metered import MeteredProvider
from deadreckon.cluster.providers.provider import (
    CLUSTER_API,
    HOOK,
    LaunchRefused,
    PendingMachine,
    Provider,
    Providers,
    UnwantedMachine,
    kind_of,
)
from deadreckon.cluster.warning_log import WarningLog
from deadreckon.schemas import names
from deadreckon.schemas.base import SECOND, Json, format_time
from deadreckon.schemas.commands import Command
from deadreckon.schemas.concerns.consolidation import NodeRemove
from deadreckon.schemas.label_syntax import label_problem
from deadreckon.schemas.pools.commands import MachinesList, NodeAbandon, NodeCreate
from deadreckon.schemas.pools.events import MOST_MACHINES, ListedMachine

_MOST_REMEMBERED = 20_000
# After this many creates with an unknown outcome, the launch is deleted and reported as failed.
_MOST_UNKNOWN_OUTCOMES = 3
# A list that keeps failing is one Event in this time.
_NOTICE_PERIOD = 600 * SECOND
_MISSING = {
    HOOK: "the actuator has no provider hook; start it with --provider-hook",
    CLUSTER_API: "Cluster API is not switched on in the actuator; start it with --cluster-api",
}


@dataclass(slots=True)
class _LaunchMemory:
    # The event that every further create gets.
    answer: Json | None = None
    is_unwanted: bool = False
    unknown_outcomes: int = 0
    # The code and message for which we began to delete it. A create after that could start a second machine.
    given_up: tuple[str, str] | None = None


class MachineActions:
    def __init__(
        self, providers: Providers, labeller: NodeLabeller, now: Callable[[], int], warnings: WarningLog
    ) -> None:
        self._providers = {kind: MeteredProvider(kind, provider) for kind, provider in providers.items()}
        self._labeller = labeller
        self._now = now
        self._warnings = warnings
        self._launches: LRUCache[str, _LaunchMemory] = LRUCache(_MOST_REMEMBERED)
        # For each verb, so that a delete does not wait behind a large plan.
        self._turns: dict[tuple[str, str], asyncio.Semaphore] = {}

    def abandon_arrived(self, order: NodeAbandon) -> None:
        """A create that is ahead of it in the lane may still be waiting for its turn."""
        self._stop_creating(order.launch)

    async def create(self, calls: Calls, order: NodeCreate) -> Outcome:
        memory = self._memory(order.launch)
        if memory.answer or memory.is_unwanted:
            return Outcome([memory.answer] if memory.answer else [])
        if memory.given_up:
            return await self._give_up(calls, order, *memory.given_up)
        if not self._serves(order.provider):
            check_expiry(calls.command, self._now())
            return await self._answer_without_provider(calls, order)
        try:
            async with self._turn(order.provider, "create") as provider:
                # Only now, since the wait for a turn can be long. A repeat is then next in the lane.
                check_expiry(calls.command, self._now())
                if memory.is_unwanted:
                    return Outcome()
                machine = await provider.create(calls, order)
        except LaunchRefused as refusal:
            if memory.unknown_outcomes:
                return await self._give_up(calls, order, refusal.code, str(refusal))
            return self._failed(order, refusal.code, str(refusal))
        except (CallRefused, Unsettled) as failure:
            memory.unknown_outcomes += 1
            if memory.unknown_outcomes >= _MOST_UNKNOWN_OUTCOMES:
                return await self._give_up(calls, order, "ProviderError", str(failure))
            return self.delayed(calls.command, order, failure)
        if isinstance(machine, PendingMachine):
            memory.unknown_outcomes = 0
            machine.provider_id.add_done_callback(lambda known: self._labeller.expect(calls, order, known.result()))
            return Outcome()
        if machine.provider_id:
            self._labeller.expect(calls, order, machine.provider_id)
        named = {"machine": machine.name} if machine.name else {}
        created = {"type": "node.created", "data": {"launch": order.launch, **named}}
        if not memory.is_unwanted:
            memory.answer = created
        return Outcome([created])

    async def abandon(self, calls: Calls, order: NodeAbandon) -> Outcome:
        if not self._serves(order.provider):
            return await self._answer_without_provider(calls, order)
        nodes = await self._nodes_of(calls, order.launch)
        for node in nodes:
            if (occupant := await first_occupant(calls, node["metadata"]["name"])) and await self._exists(calls, order):
                note = f"Launch {order.launch} is not abandoned while {occupant} is on its node"
                refusal = Notice("Node", node["metadata"], "AbandonRefused", "Provisioning", note, True, order.launch)
                return Outcome(notices=[refusal])
            if not node.get("spec", {}).get("unschedulable"):
                # The delete can take minutes, and another scheduler would go on using the node.
                await calls.patch(NODES, node, {"spec": {"unschedulable": True}})
        try:
            await self._delete(
                calls, UnwantedMachine(order.pool, order.launch, order.provider, next(iter(nodes), None))
            )
        except (CallRefused, Unsettled) as failure:
            return self.delayed(calls.command, order, failure)
        await self._delete_nodes(calls, order.launch)
        return self._failed(order, "Abandoned", order.reason)

    def remove_hook(self, calls: Calls, order: NodeRemove) -> RemoveHook | None:
        """None unless a provider that we have started this node's machine."""
        pool, launch, provider = order.pool, order.launch, order.provider or {}
        if not (pool and launch and self._serves(provider)):
            return None

        async def delete_machine(node: Json) -> None:
            self._stop_creating(launch)
            try:
                await self._delete(calls, UnwantedMachine(pool, launch, provider, node))
            except Unsettled as failure:
                if kind_of(provider) != HOOK:
                    raise
                # The model repeats the command. Quick attempts would only add to a cloud's throttling.
                raise CallRefused(str(failure)) from failure

        return delete_machine

    async def list_machines(self, calls: Calls, order: MachinesList) -> Outcome:
        """A list that fails gets no answer, since an empty one would say that every machine is gone."""
        try:
            machines = await self._list(calls, order)
        except (CallRefused, Unsettled) as failure:
            note = f"The machines of pool {order.pool} cannot be listed: {failure}"
            self._warnings.warn(f"machines.list {order.pool}", note)
            cause = f"{order.pool} {calls.command.time // _NOTICE_PERIOD}"
            notice = Notice("NodePool", {"name": order.pool}, "ProviderFailed", "Provisioning", note, True, cause)
            return Outcome(notices=[notice])
        data = {"pool": order.pool, "asked": order.asked, "machines": [each.to_json() for each in machines]}
        return Outcome([{"type": "machines.listed", "data": data}])

    def delayed(self, command: Command, order: NodeCreate | NodeAbandon, failure: CallRefused | Unsettled) -> Outcome:
        self._warnings.warn(f"{command.type} {order.pool}", f"{command.type} of {order.launch} failed: {failure}")
        data = {"launch": order.launch, "message": printable(str(failure))}
        return Outcome([{"type": "node.delayed", "data": data}], in_doubt=True)

    async def _give_up(self, calls: Calls, order: NodeCreate, code: str, message: str) -> Outcome:
        """An earlier create may have started a machine, which must go before the launch is called failed."""
        calls.may_expire = False
        try:
            if nodes := await self._nodes_of(calls, order.launch):
                # It did, and pods may be on it already.
                created = {"launch": order.launch, "machine": nodes[0]["metadata"]["name"]}
                return Outcome([{"type": "node.created", "data": created}])
            self._memory(order.launch).given_up = code, message
            await self._delete(calls, UnwantedMachine(order.pool, order.launch, order.provider))
            await self._delete_nodes(calls, order.launch)
        except (CallRefused, Unsettled) as failure:
            return self.delayed(calls.command, order, Unsettled(f"{message}; cleaning up, {failure}"))
        return self._failed(order, code, message)

    async def _answer_without_provider(self, calls: Calls, order: NodeCreate | NodeAbandon) -> Outcome:
        problem = _MISSING[kind_of(order.provider)]
        # An actuator that had the provider may have been here before.
        if await self._nodes_of(calls, order.launch):
            return self.delayed(calls.command, order, CallRefused(problem))
        self._warnings.warn(f"no provider {order.pool}", f"cannot buy nodes for pool {order.pool}: {problem}")
        return self._failed(order, "NoProvider", problem)

    def _failed(self, order: NodeCreate | NodeAbandon, code: str, message: str) -> Outcome:
        data = {"launch": order.launch, "code": code, "message": printable(message)}
        answer = self._memory(order.launch).answer = {"type": "node.failed", "data": data}
        self._labeller.forget(order.launch)
        return Outcome([answer])

    async def _delete(self, calls: Calls, machine: UnwantedMachine) -> None:
        async with self._turn(machine.provider, "delete") as provider:
            await provider.delete(calls, machine)

    async def _list(self, calls: Calls, order: MachinesList) -> list[ListedMachine]:
        if not self._serves(order.provider):
            raise CallRefused(_MISSING[kind_of(order.provider)])
        async with self._turn(order.provider, "list") as provider:
            machines = list(await provider.list(calls, order))
        if len(machines) > MOST_MACHINES:
            raise CallRefused(f"the pool has {len(machines)} machines, and at most {MOST_MACHINES} can be listed")
        return machines

    async def _exists(self, calls: Calls, order: NodeAbandon) -> bool:
        asked = format_time(self._now())
        listing = MachinesList(pool=order.pool, provider=order.provider, asked=asked, reason=order.reason)
        return any(each.launch == order.launch for each in await self._list(calls, listing))

    async def _nodes_of(self, calls: Calls, launch: str) -> list[Json]:
        # A launch that an audit found has whatever id its provider gave, which must not be read as a selector.
        if label_problem(names.LAUNCH, launch):
            return []
        await self._labeller.catch_up(launch)
        reply = await calls.send("GET", NODES.path(), params={"labelSelector": f"{names.LAUNCH}={launch}"})
        return list(reply.body.get("items") or ())

    async def _delete_nodes(self, calls: Calls, launch: str) -> None:
        """Listed anew, since a kubelet can register until its machine stops."""
        for node in await self._nodes_of(calls, launch):
            await calls.delete(NODES, "", node["metadata"]["name"], node["metadata"]["uid"])

    def _serves(self, provider: Json) -> bool:
        return kind_of(provider) in self._providers

    def _stop_creating(self, launch: str) -> None:
        memory = self._memory(launch)
        memory.is_unwanted = True
        if memory.answer and memory.answer["type"] == "node.created":
            memory.answer = None

    def _memory(self, launch: str) -> _LaunchMemory:
        return self._launches.setdefault(launch, _LaunchMemory())

    @contextlib.asynccontextmanager
    async def _turn(self, stated: Json, verb: str) -> AsyncIterator[Provider]:
        kind = kind_of(stated)
        provider = self._providers[kind]
        with metrics.PROVIDER_CALLS_WAITING.labels(kind, verb).track_inprogress():
            async with self._turns.setdefault((kind, verb), asyncio.Semaphore(provider.at_once)):
                yield provider
