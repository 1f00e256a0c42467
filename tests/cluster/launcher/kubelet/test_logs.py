"""Choosing from a log what `kubectl logs` asks for."""

from contextlib import closing

import pytest

from deadreckon.cluster.launcher import output
from deadreckon.cluster.launcher.kubelet.logs import LogRequest, read_log

WRITES = [b"one\n\ntw", b"o", b"\nthree\nfo", b"ur"]


async def read(path, has_ended=lambda: True, **asked):
    with closing(output.LogReader(path)) as reader:
        pieces = [piece async for piece in read_log(reader, LogRequest(**asked), has_ended)]
    assert all(pieces)
    return b"".join(pieces)


@pytest.fixture
def path(tmp_path):
    for data in WRITES:
        output.append_entries(tmp_path / "pod.log", "stdout", data)
    return tmp_path / "pod.log"


@pytest.mark.parametrize("batch_bytes", [1, 100, 2**18])
@pytest.mark.parametrize("end", [b"", b"\n"])
async def test_a_tail_counts_whole_lines_however_they_were_written_and_read(path, monkeypatch, batch_bytes, end):
    monkeypatch.setattr(output, "_READ_BYTES", batch_bytes)
    output.append_entries(path, "stdout", end)
    lines = b"".join([*WRITES, end]).splitlines(keepends=True)
    for count in range(len(lines) + 2):
        assert await read(path, tail_lines=count) == b"".join(lines[max(0, len(lines) - count) :])


async def test_a_timestamp_begins_each_line_and_no_continuation(path):
    stamped = [line.split(b" ") for line in (await read(path, timestamps=True)).split(b"\n")]
    assert [text for _, text in stamped] == [b"one", b"", b"two", b"three", b"four"]
    assert await read(path, since=stamped[3][0].decode()) == b"\nthree\nfour"


async def test_a_limit_ends_a_followed_log_whose_pod_still_runs(path):
    assert await read(path, lambda: False, follow=True, limit_bytes=6) == b"one\n\nt"


async def test_a_follower_gets_what_is_written_just_before_the_end(path):
    last = [b" and last\n"]

    def has_ended():
        output.append_entries(path, "stderr", last.pop() if last else b"")
        return True

    assert await read(path, has_ended, follow=True, tail_lines=1) == b"four and last\n"
