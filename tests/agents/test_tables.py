import pytest
from faust.types import TP

from deadreckon.agents.tables.disk import Damaged
from deadreckon.streams.log import Message
from tests.agents.memory import Bench
from tests.agents.rocks import deliver, open_tables

ROWS = [("east", ("pods", f"pod/{number:04}"), b"%d" % number * 50) for number in range(300)]


@pytest.fixture
async def opened(tmp_path):
    tables, app = open_tables(Bench(), tmp_path)
    await tables.write(ROWS)
    await tables.write_checkpoint(b"checkpoint")
    return tables, app


def flip_a_bit_on_disk(app):
    app.disk.database(0).flush()
    (file,) = app.disk.path(0).glob("*.sst")
    with file.open("r+b") as opened:
        opened.seek(file.stat().st_size // 3)
        byte = opened.read(1)[0]
        opened.seek(-1, 1)
        opened.write(bytes([byte ^ 1]))


async def test_rows_are_read_as_of_the_call_and_without_the_marker(opened):
    tables, _ = opened
    reading = tables.rows()
    await tables.write([("east", ("pods", "pod/0000"), None), ("east", ("rooms", "a\0é"), b"new")])
    assert list(reading) == ROWS
    assert list(tables.rows()) == [*ROWS[1:], ("east", ("rooms", "a\0é"), b"new")]


async def test_faust_can_read_a_table_but_not_write_it(opened):
    _, app = opened
    pods = app.tables["pods"].data
    assert (len(pods), pods[b"east\0pod/0001"], b"east\0other" in pods) == (len(ROWS), ROWS[1][2], False)
    with pytest.raises(TypeError, match="only a checkpoint"):
        pods[b"key"] = b"value"


async def test_a_database_that_fails_its_checksum_in_use_is_dropped_and_can_be_written_again(opened):
    tables, app = opened
    flip_a_bit_on_disk(app)
    with pytest.raises(Damaged, match="checksum mismatch"):
        list(tables.rows())
    assert (list(tables.rows()), tables.checkpoint()) == ([], None)
    await tables.write(ROWS)
    assert list(tables.rows()) == ROWS


async def test_a_database_that_fails_its_checksum_on_opening_is_left_for_the_changelog_to_fill(opened):
    tables, app = opened
    flip_a_bit_on_disk(app)
    assert app.tables["pods"].persisted_offset(TP("table-pods", 0)) == len(ROWS) - 1
    app.disk.close()
    assert app.tables["pods"].persisted_offset(TP("table-pods", 0)) is None
    assert list(tables.rows()) == []


async def test_a_reader_that_meets_a_bad_checksum_drops_the_database_and_gets_nothing_more(opened):
    tables, app = opened
    flip_a_bit_on_disk(app)
    pinned = app.disk.pin(0)
    with pytest.raises(Damaged, match="checksum mismatch"):
        pinned.read(b"", b"", 2**30)
    with pytest.raises(Damaged, match="closed"):
        pinned.read(b"", b"", 2**30)
    await tables.write(ROWS)
    assert list(tables.rows()) == ROWS


async def test_a_standby_does_not_judge_rows_that_may_be_ahead_of_its_checkpoint(tmp_path):
    bench = Bench()
    tables, app = open_tables(bench, tmp_path)
    checkpoints = [Message(b"\0marker", b"%d" % number) for number in range(3)]
    await bench.append("table-revision", 0, checkpoints[:2])
    deliver(app, "revision", 0, *checkpoints[0][:2])
    assert [await tables.settled(), await tables.settled()] == [False, False], "a later checkpoint is on its way"
    deliver(app, "revision", 1, *checkpoints[1][:2])
    assert await tables.settled()

    deliver(app, "nodes", 0, b"east\0Node/a", b"{}")
    assert not await tables.settled(), "the next is being written"
    assert await tables.settled(), "nothing has followed, so its writer may have died"
    deliver(app, "nodes", 1, b"east\0Node/b", b"{}")
    await bench.append("table-revision", 0, checkpoints[2:])
    deliver(app, "revision", 2, *checkpoints[2][:2])
    assert await tables.settled(), "a busy cluster is still looked at"
