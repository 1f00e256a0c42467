"""What earlier releases stored must open in this one. `python -m tests.agents.record` adds a recording."""

from base64 import b64decode

import orjson
import pytest

from deadreckon.core.summary import gauges
from deadreckon.schemas.journal import FORMAT, LOGIC
from deadreckon.streams.deciding import Decider
from deadreckon.streams.log import Message
from deadreckon.streams.station import Site
from tests.agents.record import RECORDED
from tests.agents.rocks import open_tables
from tests.streams.memory import Bench

# Later logic may decide otherwise, but it must have seen the same things.
OBSERVED = ("nodes", "vm_slots", "vm_held", "vm_waiting", "permits_waiting")


def test_this_release_has_a_recording():
    assert (RECORDED / f"format-{FORMAT}-logic-{LOGIC}.jsonl").exists()


@pytest.mark.parametrize("source", ["tables", "snapshots", "journal"])
@pytest.mark.parametrize("path", sorted(RECORDED.glob("*.jsonl")), ids=lambda path: path.stem)
async def test_a_recording_opens_from_each_of_its_parts(path, source, tmp_path):
    expected, *lines = map(orjson.loads, path.read_bytes().splitlines())
    bench, recorded_commands = Bench(), []
    tables, app = open_tables(bench, tmp_path)
    stores = {table.changelog_topic_name: table.data for table in app.tables.values()}
    for line in lines:
        topic, key = line["topic"], line["key"].encode()
        value = b64decode(line["base64"]) if "base64" in line else line["text"] and line["text"].encode()
        if topic == "commands":
            recorded_commands.append(orjson.loads(value))
        elif topic in ("journal", source):
            bench.store(topic, 0, Message(key, value))
        elif topic in stores and source == "tables":
            stores[topic].put(0, [(key, value)])
    if source != "journal":
        bench.expire("journal", 1)

    decider = await Decider.restore(Site(bench.layout, bench, bench.now).station(0, tables))
    cluster = decider.fold.clusters["east"]
    assert (cluster.halted, cluster.mark.lost) == ("", "")
    found = gauges(cluster.model)
    assert [found[name] for name in OBSERVED] == [expected["gauges"][name] for name in OBSERVED]
    if expected["logic"] == LOGIC:
        published = [command.to_json() for command in bench.commands()]
        wanted = recorded_commands if source == "journal" else recorded_commands[-len(published) :]
        assert published == wanted, "decisions changed, so raise LOGIC and record again"
        assert found.items() >= expected["gauges"].items()
