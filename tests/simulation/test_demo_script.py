import asyncio

import pytest

from deadreckon.agents.runtime.context import Tuning
from deadreckon.schemas.base import SECOND, parse_time
from deadreckon.schemas.stored.versions import LOGIC
from deadreckon.simulation.cluster.api import SimulatedApi
from deadreckon.simulation.cluster.cluster import SimulatedCluster
from deadreckon.simulation.demo.script import POLICY, DemoScript
from deadreckon.simulation.faults.kafka import MemoryKafka, MemorySink, command_in
from deadreckon.simulation.faults.loop import VirtualLoop
from deadreckon.simulation.faults.roles import SimulatedRoles, Wiring


@pytest.mark.parametrize("seed", range(1, 4))
def test_the_script_soon_drains_and_removes_a_node_and_replaces_a_bought_one_by_a_cheaper(seed, caplog):
    loop, violations, commands = VirtualLoop(), [], []

    async def first_round():
        began = parse_time("2026-01-01T00:00:00Z")
        cluster = SimulatedCluster(
            seed, lambda: began + round(loop.time() * SECOND), lambda event: loop.create_task(sink.send([event]))
        )
        kafka, script = MemoryKafka(cluster), DemoScript(cluster)
        sink = MemorySink(kafka)
        kafka.observe("commands", lambda record: cluster.later(0.01, cluster.hear, command_in(record)))
        script.set_stage()
        await sink.send([{"type": "policy.changed", "data": POLICY}])
        SimulatedRoles(Wiring(loop, cluster, kafka, SimulatedApi(cluster), violations.append, Tuning(), False), LOGIC)
        script.play_round()
        await asyncio.sleep(30)
        commands.extend(map(command_in, kafka.records["commands", 0]))

    loop.run(first_round(), until=lambda: bool(violations))
    assert violations == []
    assert "cannot write" not in caplog.text
    assert any(each.type == "pod.bind" and each.data["name"].startswith("train") for each in commands)
    assert any(each.type == "room.allocate" and each.data.get("backfill") for each in commands)
    evicted_from = {each.data["node"] for each in commands if each.type == "pod.evict" and each.data.get("plan")}
    assert evicted_from & {each.data["node"] for each in commands if each.type == "node.remove"}
    orders = [each.data for each in commands if each.type == "node.create"]
    assert sorted(each["type"] for each in orders) == 3 * ["medium"] + 2 * ["small"]
    replaced = orders[-1]["reason"].removeprefix("to replace ")
    assert replaced in evicted_from & {each.data["node"] for each in commands if each.type == "node.remove"}
