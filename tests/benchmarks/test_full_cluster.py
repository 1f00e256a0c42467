from benchmarks import full_cluster
from benchmarks.synthetic import Driver
from deadreckon.core.concerns.gangs.concern import Gangs


def test_the_cluster_whose_memory_is_measured_uses_every_concern():
    driver = Driver()
    commands = driver.step([*full_cluster.equipment(50), *map(full_cluster.node, range(50))])
    commands += driver.step(full_cluster.pods(1000, 50))
    commands += driver.step(full_cluster.newcomers(1000))
    commands += driver.step(after=30)
    sent = {command.type for command in commands}
    assert {"volume.provision", "node.create"} <= sent
    assert any(kind.startswith("resourceclaim.") for kind in sent)
    assert "object.warn" not in sent
    assert len(driver.model.concern(Gangs).roster.gangs) == 5
