from contextlib import closing

from deadreckon.cluster.launcher import output
from deadreckon.cluster.launcher.output import LogReader, append_entries
from tests.cluster.launcher.vms import logged


def test_a_follower_misses_nothing_at_a_rotation_and_the_end_is_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(output, "MOST_FILE_BYTES", 200)
    path, followed = tmp_path / "pod.log", b""
    lines = [b"line %d \xff\r\n" % number for number in range(42)]
    with closing(LogReader(path)) as reader:
        assert reader.read() == []
        for number, line in enumerate(lines, 1):
            append_entries(path, "stdout", line[:3])
            append_entries(path, "stdout", line[3:])
            while number % 3 == 0 and (entries := reader.read()):
                followed += b"".join(entry.text for entry in entries)
    assert followed == b"".join(lines)
    kept = logged(path)["stdout"]
    assert followed.endswith(kept)
    assert lines[-2] in kept
    assert sum(each.stat().st_size for each in tmp_path.iterdir()) < 550


def test_a_reader_is_told_where_output_was_dropped(tmp_path, monkeypatch):
    monkeypatch.setattr(output, "MOST_FILE_BYTES", 200)
    path = tmp_path / "pod.log"

    def fill_files(*names):
        for name in names:
            append_entries(path, "stdout", name.encode() * 200 + b"\n")

    def first_words(reader):
        return [entry.text[:10].decode() for entries in iter(reader.read, []) for entry in entries]

    with closing(LogReader(path)) as slow, closing(LogReader(path)) as late:
        fill_files("a")
        assert first_words(slow) == ["a" * 10]
        fill_files("b", "c", "d")
        assert first_words(slow) == ["b" * 10, "deadreckon", "d" * 10]
        assert first_words(late) == ["deadreckon", "d" * 10]
