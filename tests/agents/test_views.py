"""Reading the tables, on RocksDB, while a worker in virtual time writes them."""

import itertools
import tempfile
from asyncio import sleep
from pathlib import Path

import pytest

from deadreckon.agents.app import ClusterTables
from deadreckon.agents.tables import whole
from deadreckon.agents.tables.disk import Damaged
from deadreckon.agents.tables.partition import PartitionTables
from deadreckon.schemas.base import SECOND
from deadreckon.schemas.stored.rows import TABLES, decode_row
from tests.agents.events import pod
from tests.agents.memory import Bench, in_memory
from tests.agents.rocks import deliver, open_tables
from tests.corpus.files import RECORDINGS, read_records


def on_disk(test):
    async def run(bench):
        with tempfile.TemporaryDirectory() as folder:
            tables, app = open_tables(bench, Path(folder))
            bench.found()
            await test(bench, tables, app)
            app.disk.close()

    return in_memory(run)


def every(read):
    rows, start = {}, ""
    while start is not None:
        page = read(start)
        assert not rows.keys() & page.rows.keys()
        rows, start = rows | page.rows, page.next
    return rows


def pods_until(offset, bench):
    events = (event for entry in bench.entries() if entry.offset <= offset for event in entry.events)
    return {event["data"]["uid"] for event in events if event["type"] == "pod.observed"}


def pods_on_disk(tables):
    return {key.removeprefix("pod/") for _, (_, key), _ in tables.rows() if key.startswith("pod/")}


@on_disk
async def test_a_reader_gets_the_last_whole_checkpoint_while_the_next_is_being_written(bench, tables, app):
    worker, looks = bench.worker(tables=tables, checkpoint_every=SECOND, slice_bytes=1), []

    def look(_):
        if "east" in tables.published:
            read = ClusterTables.at(tables.published["east"])
            looks.append((read.revision.cluster().offset, set(every(read.pods.off_node)), pods_on_disk(tables)))

    bench.before_write = look
    for batch in ("abc", "def", "ghi"):
        bench.send(*map(pod, batch))
        await sleep(3)
    await worker.stop()
    assert [read for _, read, _ in looks] == [pods_until(offset, bench) for offset, _, _ in looks]
    assert {len(stored) for _, read, stored in looks if read == set("abc")} == {3, 4, 5, 6}


@on_disk
async def test_a_checkpoint_that_a_crash_cut_short_is_never_read(bench, tables, app):
    worker = bench.worker(tables=tables, checkpoint_every=SECOND, slice_bytes=1)
    await sleep(3)
    bench.before_write = lambda _: worker.kill() if pods_on_disk(tables) else None
    bench.send(*map(pod, "abc"))
    await sleep(3)
    assert len(pods_on_disk(tables)) == 1

    successor, readable = PartitionTables(app, app.disk, bench, 0), []
    bench.before_write = lambda what: readable.append((what, "east" in successor.published))
    worker = bench.worker(tables=successor)
    await sleep(3)
    assert ("table-pods", False) in readable
    assert ("table-pods", True) not in readable
    assert set(every(ClusterTables.at(successor.published["east"]).pods.off_node)) == set("abc")
    await worker.stop()


@pytest.mark.parametrize("change", ["a zombie's row", "the database is dropped"])
def test_tables_that_change_under_a_decider_stop_it_before_they_are_read(change):
    @on_disk
    async def run(bench, tables, app):
        worker = bench.worker(tables=tables, checkpoint_every=SECOND)
        await sleep(3)
        before = tables.published
        if change == "a zombie's row":
            deliver(app, "pods", 99, b"east\0pod/stale", b"{}")
        else:
            app.disk.discard(0)
        await sleep(3)
        with pytest.RaisesGroup(Damaged, flatten_subgroups=True):
            worker.cluster()
        with pytest.raises(Damaged):
            tables.publish(["east"])
        assert tables.published is before

    run()


async def test_each_view_pages_through_its_own_rows_of_one_cluster(tmp_path, monkeypatch):
    monkeypatch.setattr(whole, "PAGE_BYTES", 1)
    tables, app = open_tables(Bench(), tmp_path)
    assert tuple(app.tables) == TABLES
    for topic, message in itertools.chain(*(read_records(each / "topics.jsonl.gz") for each in RECORDINGS)):
        if topic.startswith("table-") and message.value:
            app.tables[topic.removeprefix("table-")].data.put(0, [message[:2]])
    tables.publish(["east", "eas"])
    read = ClusterTables.at(tables.published["east"])

    def stored(section):
        rows = ((key.partition("/"), value) for cluster, (_, key), value in tables.rows() if cluster == "east")
        return {key: decode_row(section, value) for (found, _, key), value in rows if found == section}

    for section, view in {
        "Node": read.nodes.nodes,
        "pod": read.pods.off_node,
        "bound": read.pods.bound,
        "host": read.launches.hosts,
        "verdicts": read.permits.verdicts,
        "fleet": read.rooms.fleets,
        "room": read.rooms.rooms,
    }.items():
        assert len(view().rows) == 1
        assert every(view) == stored(section)
    name, host = next(iter(stored("host").items()))
    assert (read.launches.host(name), read.nodes.node(name)) == (host, stored("Node")[name])
    assert (read.launches.host(name[:-1]), read.pods.bound_to("absent")) == (None, [])
    assert read.revision.cluster() == stored("cluster")[""]
    assert every(ClusterTables.at(tables.published["eas"]).nodes.nodes) == {}
