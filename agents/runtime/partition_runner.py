"""The two agents' loops for one partition that a worker owns. They start, stop and fail together.

`stop` ends `run` after a last checkpoint, and it may then be run again with its models intact. If `run` raises or is
cancelled, throw the runner away: a new one recovers from the tables. Nothing here needs Faust, so the simulation runs
the same loops.
"""

import asyncio

from deadreckon.agents.decider.agent import DeciderAgent
from deadreckon.agents.decider.decider import Decider
from deadreckon.agents.runtime.context import PartitionContext
from deadreckon.agents.sequencer.agent import SequencerAgent
from deadreckon.agents.sequencer.forwarding import Forwarder
from deadreckon.agents.sequencer.inputs import Inputs
from deadreckon.streams.log import Group


class PartitionRunner:
    def __init__(self, context: PartitionContext, group: Group, forwarder: Forwarder) -> None:
        self.context = context
        self.inputs = Inputs(context, group, context.layout.inputs, context.partition)
        self.decider_agent = DeciderAgent(context, self.inputs, on_stepped=self.inputs.has_news.set)
        self.sequencer_agent = SequencerAgent(self.inputs, forwarder, self.decider_agent)

    @property
    def decider(self) -> Decider | None:
        return self.decider_agent.decider

    @property
    def ready(self) -> bool:
        """Restored, caught up, and in touch with Kafka."""
        return not self.unready_reason

    @property
    def unready_reason(self) -> str:
        if self.inputs.flowing:
            return "is out of touch with Kafka" if self.inputs.absent else ""
        if self.decider is None:
            return "is loading its models and catching up with the journal"
        return "is finding its place in the input topics, and having the group confirm it"

    def stop(self) -> None:
        self.sequencer_agent.stop()
        self.decider_agent.stop()

    async def run(self) -> None:
        try:
            decider = await self.decider_agent.start()
            sequencer = await self.sequencer_agent.start(decider)
            async with asyncio.TaskGroup() as loops:
                loops.create_task(self.decider_agent.run(decider))
                loops.create_task(self.sequencer_agent.run(sequencer))
            await self.decider_agent.save_last(decider)
        finally:
            self.inputs.close()
