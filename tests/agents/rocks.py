"""The worker's own tables on RocksDB, with their changelogs in memory and no Faust running."""

from types import SimpleNamespace

from deadreckon.agents.app import create_app
from deadreckon.agents.runtime.context import WorkerContext
from deadreckon.agents.sequencer.forwarding import Forwarder
from deadreckon.agents.tables.partition import PartitionTables
from deadreckon.streams.connection import Connection


def open_tables(bench, folder):
    """Partition 0, and the app."""
    context = WorkerContext(bench.layout, bench, bench.now)
    app = create_app(Connection("localhost", prefix=""), context, Forwarder(context), folder, standbys=0)
    return PartitionTables(app, app.disk, bench, 0), app


def deliver(app, table, offset, key, value):
    """As Faust does with a record of the table's changelog."""
    message = SimpleNamespace(partition=0, offset=offset, key=key, value=value)
    app.tables[table].data.apply_changelog_batch([SimpleNamespace(message=message)], None, None)
