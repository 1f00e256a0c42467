"""The worker's own tables on RocksDB, with their changelogs in memory and no Faust running."""

from deadreckon.agents.app import App
from deadreckon.agents.tables import PartitionTables
from deadreckon.streams.connection import Connection
from deadreckon.streams.forwarding import Forwarder
from deadreckon.streams.station import Site


def open_tables(bench, folder):
    """Partition 0, and the app."""
    site = Site(bench.layout, bench, bench.now)
    app = App(Connection("localhost", prefix=""), site, Forwarder(site), folder, standbys=0)
    return PartitionTables(app, bench, 0), app
