"""The Faust app: two agents, and the six tables that hold each cluster's model.

A Faust agent is one task for all partitions, and one partition's append or restore must not hold up the others. So
each agent passes a record on to its loop for that partition: `sequencer/agent.py` and `decider/agent.py`.
"""

from dataclasses import dataclass, fields
from pathlib import Path

import faust

from deadreckon.agents.runtime.context import WorkerContext
from deadreckon.agents.runtime.worker_app import WorkerApp, records
from deadreckon.agents.sequencer.forwarding import Forwarder
from deadreckon.agents.tables.views import LaunchesView, NodesView, PermitsView, PodsView, RevisionView, RoomsView
from deadreckon.agents.tables.whole import WholeCheckpoint
from deadreckon.streams.connection import Connection
from deadreckon.streams.topics import input_topics


@dataclass(frozen=True)
class ClusterTables:
    """Each field declares the Faust table of that name, and reads one cluster's rows in it at one checkpoint."""

    # The modeler's state: what was observed, and what is assumed.
    nodes: NodesView
    pods: PodsView
    # VM slots and launch counts, by host.
    launches: LaunchesView
    permits: PermitsView
    rooms: RoomsView
    revision: RevisionView

    @classmethod
    def at(cls, checkpoint: WholeCheckpoint) -> "ClusterTables":
        return cls(
            NodesView(checkpoint),
            PodsView(checkpoint),
            LaunchesView(checkpoint),
            PermitsView(checkpoint),
            RoomsView(checkpoint),
            RevisionView(checkpoint),
        )


def create_app(
    connection: Connection, context: WorkerContext, forwarder: Forwarder, folder: Path, standbys: int
) -> WorkerApp:
    app = WorkerApp(connection, context, forwarder, folder, standbys)
    for table in fields(ClusterTables):
        app.declare_table(table.name)

    @app.agent(app.raw_topic(*input_topics(connection)), name="sequencer")
    async def sequencer(events: faust.StreamT[bytes]) -> None:
        """Puts events in one order by appending them to the journal, and hands each entry straight to the decider."""
        async for record in records(events):
            if agent := app.assignment.sequencer_for(record):
                await agent.offer(record)

    @app.agent(app.raw_topic(connection.topic("journal")), name="decider")
    async def decider(journal: faust.StreamT[bytes]) -> None:
        """Steps the models through the journal, publishes their commands, and checkpoints them to the tables."""
        async for record in records(journal):
            if agent := app.assignment.decider_for(record):
                agent.offer(record)

    return app
