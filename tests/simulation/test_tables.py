"""The simulated tables must fail as the real ones do, or the simulation tries crashes that cannot happen."""

import asyncio

import pytest

from deadreckon.simulation.cluster.world import World
from deadreckon.simulation.faults.kafka import MemoryKafka
from deadreckon.simulation.faults.loop import Process, VirtualLoop
from deadreckon.simulation.kafka.tables import MemoryDisk, MemoryTables
from tests.agents.memory import Bench, in_memory
from tests.agents.rocks import open_tables

ROWS = [("east", ("pods", f"pod/{name}"), name.encode()) for name in "abc"]


@pytest.mark.parametrize("kind", ["real", "simulated"])
async def test_the_disk_gets_rows_only_after_the_changelog(kind, tmp_path):
    bench, seen = Bench(), []
    tables = open_tables(bench, tmp_path)[0] if kind == "real" else MemoryTables(bench, [], MemoryDisk())
    bench.before_write = lambda _: seen.append((list(tables.rows()), tables.checkpoint()))
    await tables.write(ROWS[:1])
    await tables.write_checkpoint(b"checkpoint")
    assert seen == [([], None), (ROWS[:1], None)]
    assert tables.checkpoint() == b"checkpoint"


@pytest.mark.parametrize("landed", range(len(ROWS) + 1))
def test_a_writer_that_is_killed_leaves_its_disk_behind_the_changelog_and_recovery_catches_up(landed):
    loop, writer, changelog, disk = VirtualLoop(), Process("writer"), [], MemoryDisk()

    def kill(_):
        loop.kill(writer)
        return landed

    async def main():
        kafka = MemoryKafka(World(1, lambda: 0, print))
        kafka.before_write = kill
        tables = MemoryTables(kafka, changelog, disk)
        loop.spawn(writer, tables.write(ROWS))
        await asyncio.sleep(1)
        assert (changelog, disk) == (ROWS[:landed], MemoryDisk())
        tables.recover()
        assert (list(tables.rows()), disk.position) == (ROWS[:landed], landed)

    loop.run(main())


@in_memory
async def test_a_disk_takes_the_offset_of_its_own_write_whoever_wrote_before_it(bench):
    changelog, disk = [], MemoryDisk()
    await MemoryTables(bench, changelog, MemoryDisk()).write(ROWS[:1])
    await MemoryTables(bench, changelog, disk).write(ROWS[1:])
    assert (len(disk.rows), disk.position) == (2, 3)
