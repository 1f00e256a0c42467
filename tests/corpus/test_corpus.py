"""What a release stored must open in this one, whole, and its decisions must replay as they were made."""

import importlib
import os
from collections import defaultdict

import orjson
import pytest

from deadreckon.agents.decider.decider import Decider
from deadreckon.agents.runtime.context import WorkerContext
from deadreckon.cluster.launcher.records import VmFolder
from deadreckon.history.replay import read_history
from deadreckon.history.verification import verify
from deadreckon.schemas.stored.rows import SECTIONS, decode_row, encode_row
from deadreckon.schemas.stored.versions import FORMAT, LOGIC
from tests.agents.memory import Bench
from tests.agents.rocks import open_tables
from tests.corpus.files import CORPUS, RECORDINGS, left_out, read_records
from tests.corpus.python_names import shape_of
from tests.support.programs import ROOT

TOPICS = [*(folder / "topics.jsonl.gz" for folder in RECORDINGS), *(ROOT / "tests/agents/recorded").iterdir()]


def each_of(paths):
    return pytest.mark.parametrize("path", sorted(paths), ids=lambda path: f"{path.parent.name}/{path.name}")


def test_this_release_has_a_recording_of_every_command_and_row_section():
    folder = CORPUS / f"format-{FORMAT}-logic-{LOGIC}"
    assert folder.exists(), "once the new logic is complete, run python -m tests.corpus.record"
    assert left_out(folder) == []


@each_of(CORPUS.glob("*/*.export.jsonl.gz"))
def test_an_export_verifies_in_full(path):
    history = read_history([path])
    verdict = verify(history)
    assert (verdict.differences, verdict.undecided, verdict.expired) == ([], 0, 0)
    assert verdict.entries == len(list(history.entries()))
    assert verdict.matched == len({command.id for command in history.commands()})


async def taken_over(records, keep, folder):
    """The commands that a worker publishes when it finds the whole journal, and the other records that are kept."""
    bench = Bench()
    tables, app = open_tables(bench, folder)
    stores = {table.changelog_topic_name: table.data for table in app.tables.values()}
    for number, (topic, message) in enumerate(records):
        if topic == "journal" or (topic == "snapshots" and keep(number, topic)):
            bench.store(topic, 0, message)
        elif topic in stores and keep(number, topic):
            stores[topic].put(0, [message[:2]])
    if any(keep(number, topic) for number, (topic, _) in enumerate(records)):
        # So that it cannot fall back on the first entries.
        bench.expire("journal", 1)
    context = WorkerContext(bench.layout, bench, bench.now)
    decider = await Decider.restore(context.for_partition(0, tables))
    app.disk.close()
    assert {(cluster.halted, cluster.saved.lost) for cluster in decider.fold.clusters.values()} == {("", "")}
    assert context.counters.rebuilds == 0 or not any(keep(0, topic) for topic in stores)
    return by_cluster(record.value for record in bench.records["commands", 0])


def by_cluster(stored):
    commands = defaultdict(list)
    for command in map(orjson.loads, stored):
        commands[command["cluster"]].append(command)
    return commands


def recorded_from(position, records):
    stored = (message.value for topic, message in records if topic == "commands")
    return by_cluster(each for each in stored if int(orjson.loads(each)["id"].split("/")[1]) >= position)


@each_of(TOPICS)
async def test_a_journal_alone_leads_to_the_recorded_commands(path, tmp_path):
    records = list(read_records(path))
    assert await taken_over(records, lambda *_: False, tmp_path) == recorded_from(0, records)


@each_of(TOPICS)
@pytest.mark.parametrize(("source", "last_key"), [("table-", b"\0marker"), ("snapshots", b"\0closing")])
async def test_a_worker_goes_on_from_checkpoints_and_snapshots(path, source, last_key, tmp_path):
    records = list(read_records(path))
    ends = [number for number, (_, message) in enumerate(records) if message.key == last_key]
    # Each takeover replays the rest of the journal, so all of them take minutes.
    stride = 1 if os.environ.get("EVERY_CHECKPOINT") else max(len(ends) // 5, 1)
    # The oldest recording has its records topic by topic, so only the last of its checkpoints is whole.
    for end in ends[::stride] if path.suffix == ".gz" else ends[-1:]:
        cut = end if path.suffix == ".gz" else len(records)

        def keep(number, topic, cut=cut):
            return number <= cut and topic.startswith(source)

        position = orjson.loads(records[end][1].value)["position"]
        assert await taken_over(records, keep, tmp_path / str(end)) == recorded_from(position, records)
    assert ends


def test_a_row_is_written_for_the_first_release_with_no_field_that_it_lacks():
    sections = set()
    for topic, message in read_records(CORPUS / "format-1-logic-1" / "topics.jsonl.gz"):
        section = message.key.decode().partition("\0")[2].partition("/")[0]
        if topic.startswith("table-") and message.value and section in SECTIONS:
            written = encode_row(decode_row(section, message.value), section, 1)
            assert orjson.loads(written) == orjson.loads(message.value)
            sections.add(section)
    assert {"cluster", "drain"} < sections


@each_of(CORPUS.glob("*/launcher/vm"))
def test_a_launchers_record_opens(path):
    vm = VmFolder(path)
    for opened, name in ((vm.plan(), "plan"), (vm.progress(), "progress")):
        assert vars(opened).items() >= orjson.loads((path / f"{name}.json").read_bytes()).items()
    assert (vm.requested_grace(), vm.reported_at()) == (30, 10.5)


@each_of(CORPUS.glob("*/python-names.jsonl"))
def test_released_python_names_keep_their_paths_and_parameters(path):
    for module, name, released in map(orjson.loads, path.read_bytes().splitlines()):
        shape = shape_of(getattr(importlib.import_module(module), name))
        for member, parameters in released.items():
            now = shape[member]
            # A parameter may become optional, and a new one must be.
            kept = [each.removesuffix("=") if each.removesuffix("=") in parameters else each for each in now]
            positional = [each for each in parameters if not each.startswith("*")]
            assert kept[: len(positional)] == positional, f"{module}.{name} {member}"
            assert set(kept) >= set(parameters), f"{module}.{name} {member}"
            assert all(added.endswith("=") for added in set(kept) - set(parameters)), f"{module}.{name} {member}"
