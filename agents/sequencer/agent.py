"""The sequencer's loop for one partition: take whatever input waits, append it to the journal, and have it decided.

With no input it sleeps until a model's next deadline, and appends an empty entry then.
"""

import asyncio
import contextlib

from deadreckon.agents.decider.agent import DeciderAgent
from deadreckon.agents.decider.decider import Decider
from deadreckon.agents.sequencer.forwarding import Forwarder
from deadreckon.agents.sequencer.inputs import Inputs
from deadreckon.agents.sequencer.sequencer import Sequencer
from deadreckon.streams.log import Record

# A shorter sleep would come back before the clock has moved.
_SHORTEST_SLEEP = 0.001


class SequencerAgent:
    def __init__(self, inputs: Inputs, forwarder: Forwarder, decider_agent: DeciderAgent) -> None:
        self._inputs, self._forwarder, self._decider_agent = inputs, forwarder, decider_agent
        inputs.held_back = forwarder.held_back
        self._stopping = False

    async def offer(self, record: Record) -> None:
        """A record of an input topic. Waits while too many are queued."""
        await self._inputs.offer(record)

    async def start(self, decider: Decider) -> Sequencer:
        """Find our place in the inputs, and journal any loss of them."""
        sequencer = Sequencer(decider, self._inputs, self._forwarder)
        await sequencer.start()
        self._inputs.flowing = True
        return sequencer

    def stop(self) -> None:
        self._stopping = True
        self._inputs.has_news.set()

    async def run(self, sequencer: Sequencer) -> None:
        """Until `stop`, with the audit of the inputs beside it."""
        async with asyncio.TaskGroup() as tasks:
            audit = tasks.create_task(self._inputs.audit())
            while not self._stopping:
                self._inputs.has_news.clear()
                async with self._decider_agent.turn:
                    wait = await self._round(sequencer)
                self._decider_agent.checkpoint_if_due()
                await self._rest(wait)
            audit.cancel()
        self._stopping = False

    async def _round(self, sequencer: Sequencer) -> float | None:
        """Returns the seconds until the next is due even without news, if it ever is."""
        # Just back from an absence, the partition may be somebody else's; the audit finds out and wakes us.
        if self._inputs.absent:
            return None
        taken = await self._inputs.take()
        wait = 0 if taken.positions else sequencer.seconds_to_deadline()
        if wait == 0:
            await sequencer.sequence(taken)
        return wait

    async def _rest(self, seconds: float | None) -> None:
        if seconds == 0:
            await asyncio.sleep(0)
            return
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(None if seconds is None else max(seconds, _SHORTEST_SLEEP)):
                await self._inputs.has_news.wait()
