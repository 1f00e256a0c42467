import orjson
import pytest

from deadreckon.schemas.policy import policy_under
from deadreckon.schemas.stored import upcasters
from deadreckon.schemas.stored.checkpoint import Checkpoint, ClusterCheckpoint
from deadreckon.schemas.stored.entry import Entry
from deadreckon.schemas.stored.keys import canonical, key_of, traits_of
from deadreckon.schemas.stored.rows import decode_row, encode_row
from deadreckon.schemas.stored.upcasters import Migration, downcast, upcast
from deadreckon.schemas.stored.versions import FORMAT, LOGIC, LOGICS, TooNew
from tests.corpus.files import RECORDINGS, read_records


def stored_rows(folder):
    for topic, message in read_records(folder / "topics.jsonl.gz"):
        cluster, _, key = message.key.decode().partition("\0")
        if topic.startswith("table-") and cluster and message.value:
            yield key, message.value


@pytest.mark.parametrize("folder", RECORDINGS, ids=lambda folder: folder.name)
class TestARecording:
    def test_every_row_is_written_back_with_all_that_its_release_wrote(self, folder):
        for key, stored in stored_rows(folder):
            section, before = key.partition("/")[0], orjson.loads(stored)
            after = orjson.loads(encode_row(decode_row(section, stored), section, before["format"]))
            assert after["format"] == before["format"]
            assert after["row"].items() >= before["row"].items()

    def test_the_key_of_each_line_is_still_that_of_one_of_its_pods(self, folder):
        rows = list(stored_rows(folder))
        pods = (decode_row("pod", stored).fact for key, stored in rows if key.startswith("pod/"))
        lines = {key.removeprefix("line/") for key, _ in rows if key.startswith("line/")}
        assert set() < lines <= {key_of(canonical(traits_of(pod))) for pod in pods}

    def test_its_logic_still_has_the_defaults_that_it_had(self, folder):
        recorded = orjson.loads((folder / "default-policy.json").read_bytes())
        now = policy_under(LOGICS[int(folder.name.rpartition("-")[2])], {}).to_json()
        assert {section: {key: now[section][key] for key in keys} for section, keys in recorded.items()} == recorded


def test_the_version_at_which_a_barrier_was_reached_gets_a_field_of_its_own():
    (row,) = {
        (row.barrier, row.barrier_version > 0)
        for key, stored in stored_rows(RECORDINGS[0])
        if b"reached at" in stored and (row := decode_row("cluster", stored))
    }
    assert row == ("", True)


def test_records_go_up_and_down_a_format_at_a_time(monkeypatch):
    def step(to):
        return Migration("entry", to, lambda it: {"path": [*it["path"], to]}, lambda it: {"path": [*it["path"], -to]})

    monkeypatch.setattr(upcasters, "MIGRATIONS", (step(2), step(3)))
    assert upcast("entry", {"path": []}, 1) == {"path": [2, 3]}
    assert upcast("entry", {"path": []}, 2) == {"path": [3]}
    assert downcast("entry", {"path": []}, 1) == {"path": [-3, -2]}
    assert upcast("checkpoint", {"path": []}, 1) == {"path": []}


def test_an_entry_is_written_in_the_format_of_its_logic():
    assert [Entry("east", 0, 0, logic=logic).to_json()["format"] for logic in (1, LOGIC)] == [1, FORMAT]


@pytest.mark.parametrize(("logics", "expected"), [((), 1), ((1, LOGIC), 1), ((LOGIC,), FORMAT)])
def test_a_checkpoint_stays_readable_by_older_workers_while_one_of_its_clusters_is_theirs(logics, expected):
    checkpoint = Checkpoint(5, LOGIC, {str(logic): ClusterCheckpoint(5, 0, logic=logic) for logic in logics})
    assert orjson.loads(checkpoint.encode())["format"] == expected
    assert Checkpoint.decode(checkpoint.encode()) == checkpoint


def test_a_damaged_checkpoint_is_not_taken_for_a_later_one():
    assert [Checkpoint.decode(each) for each in (b'{"format":null}', b"[]", b"{", None)] == [None] * 4
    with pytest.raises(TooNew):
        Checkpoint.decode(b'{"format":%d}' % (FORMAT + 1))
