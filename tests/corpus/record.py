"""Record what this release stores, for every later one to open: python -m tests.corpus.record [FOLDER]

By default it adds a folder named after the format and the logic. It refuses to replace one.
"""

import asyncio
import io
import shutil
import sys
import tempfile
from pathlib import Path

import orjson

from deadreckon.cluster.launcher.records import Progress, VmFolder, VmPlan
from deadreckon.history.exports import write_export
from deadreckon.history.history import History, Start
from deadreckon.schemas.base import SECOND
from deadreckon.schemas.policy import Policy
from deadreckon.schemas.stored.versions import FORMAT, LOGIC
from deadreckon.simulation.cluster.claim_workload import NEEDS
from deadreckon.simulation.faults.run import Run
from deadreckon.simulation.faults.scenario import FIRST_SEED_WITH_NEEDS, Scenario
from deadreckon.streams.snapshots import newest_first, read_rows
from tests.agents.memory import in_memory
from tests.agents.rocks import open_tables
from tests.corpus import claim_story, pool_story, story
from tests.corpus.files import CORPUS, left_out, write_gzipped, write_records

FOLDER = Path(sys.argv[1]) if sys.argv[1:] else CORPUS / f"format-{FORMAT}-logic-{LOGIC}"
STORIES = {"east": story.east, "west": story.west, "north": pool_story.north, "south": claim_story.south}
# The first so many seeds of the simulation that have several concerns, and stay on one logic.
SIMULATED = 12
# And of those whose logic is raised on the way.
UPGRADED = 3
# And of the further ones that have a pool.
WITH_A_POOL = 3
# And of those whose pods need volumes, devices and gangs, all three.
WITH_NEEDS = 3


def export(name, history):
    write_export(history, out := io.BytesIO())
    write_gzipped(FOLDER / f"{name}.export.jsonl.gz", out.getvalue())


@in_memory
async def record_story(bench):
    bench.observe(None, (written := []).append)
    with tempfile.TemporaryDirectory() as folder:
        tables, app = open_tables(bench, Path(folder))
        worker = bench.worker(tables=tables, checkpoint_every=SECOND, snapshot_every=15 * SECOND)
        await asyncio.gather(*(tell(story.Teller(bench, name)) for name, tell in STORIES.items()))
        worker.kill()
        app.disk.close()
    write_records(FOLDER / "topics.jsonl.gz", [each for each in written if each.topic not in bench.layout.inputs])
    for name in STORIES:
        export(name, History(name, bench.entries(name).__iter__, bench.commands(cluster=name).__iter__))
    snapshots = [each async for each in newest_first(bench, bench.layout, 0)]
    middle = snapshots[len(snapshots) // 2]
    rows, stored = await read_rows(bench, bench.layout, 0, middle, "east"), middle.checkpoint.clusters["east"]
    entries, commands = (
        [each for each in found() if each.offset >= stored.position] for found in (bench.entries, bench.commands)
    )
    start = Start(stored.position - 1, stored.time, lambda: rows)
    export("east-from-a-snapshot", History("east", entries.__iter__, commands.__iter__, start))


def record_simulation():
    scenarios = [Scenario.of(seed) for seed in range(1000)]
    suitable = [each for each in scenarios if len(each.concerns) > 2 and not {"upgrades", "amnesia"} & {*each.faults}]
    upgraded = [each for each in scenarios if "upgrades" in each.faults]
    buying = [each for each in suitable[SIMULATED:] if "provisioning" in each.concerns]
    later = (Scenario.of(FIRST_SEED_WITH_NEEDS + number) for number in range(100))
    needing = [each for each in later if each.needs == NEEDS and not {"upgrades", "amnesia"} & {*each.faults}]
    for scenario in (*suitable[:SIMULATED], *upgraded[:UPGRADED], *buying[:WITH_A_POOL], *needing[:WITH_NEEDS]):
        run = Run(scenario)
        assert run.execute().violation is None
        export(f"seed-{scenario.seed}", run.history())


def record_launcher():
    (FOLDER / "launcher").mkdir()
    vm = VmFolder(FOLDER / "launcher" / "vm")
    vm.save_plan(VmPlan("uid-1", "ci/build", 1.5, 30, [["clone"]], ["run"], [["delete"]], 600, 2))
    vm.save_progress(Progress("ended", 1, None, "", 2.5, 9.5, 143, True, "it was stopped"))
    vm.request_stop(30)
    vm.mark_reported(10.5)


if __name__ == "__main__":
    FOLDER.mkdir()
    record_story()
    if missing := left_out(FOLDER):
        shutil.rmtree(FOLDER)
        raise SystemExit(f"the stories in tests/corpus must also lead to {missing}")
    record_simulation()
    record_launcher()
    (FOLDER / "default-policy.json").write_bytes(orjson.dumps(Policy().to_json(), option=orjson.OPT_INDENT_2) + b"\n")
    print(f"wrote {FOLDER}")
