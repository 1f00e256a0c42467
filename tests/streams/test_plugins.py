"""Plug-ins found through real entry points, by replays and by a worker."""

import asyncio
import json
import sys
import tomllib

import pytest

from deadreckon.agents.decider.fold import Fold
from deadreckon.console.cli.commands import whatif
from deadreckon.console.cli.publishing import publish, publish_and_confirm
from deadreckon.history.replay import read_history, replay
from deadreckon.history.travel.playback import Playback
from deadreckon.history.travel.sources import Origin
from deadreckon.schemas.intake import admit
from deadreckon.schemas.policy import Policy
from deadreckon.schemas.scheduler_profiles import PLUGIN_GROUP, PluginUnavailable, PluginUse
from deadreckon.schemas.stored.entry import Entry
from deadreckon.schemas.stored.versions import LOGIC
from deadreckon.streams.journal import read_commands
from deadreckon.streams.log import Record
from deadreckon.streams.plugins import installed_plugin
from deadreckon.streams.topics import ensure_topics
from tests.support.kafka import environment, running_worker
from tests.support.programs import ROOT, deadreckon, eventually, output
from tests.support.story import event, node, pod

EXAMPLE = ROOT / "examples" / "plugin_rule"
SECOND_VERSION = """
from deadreckon.api import Plugin
class Anywhere(Plugin):
    def score(self, pod, node):
        return 0
"""


def install(folder, package, source, **entry_points):
    """As pip leaves a package of one module. Returns the folder, for the path."""
    (metadata := folder / f"{package}-1.0.dist-info").mkdir(parents=True)
    (metadata / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n")
    lines = (f"{name} = {target}\n" for name, target in entry_points.items())
    (metadata / "entry_points.txt").write_text(f"[{PLUGIN_GROUP}]\n{''.join(lines)}")
    (folder / f"{package}.py").write_text(source)
    return str(folder)


def install_example(folder):
    entry_points = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]["entry-points"][PLUGIN_GROUP]
    return install(folder, "deadreckon_tiers", (EXAMPLE / "deadreckon_tiers.py").read_text(), **entry_points)


def tiers(version, **placement):
    return {"placement": {"plugins": [{"name": "tiers", "version": version, "package": "acme-rules"}], **placement}}


def test_only_the_named_plugin_is_imported_and_one_that_is_broken_or_ambiguous_is_named(tmp_path, monkeypatch):
    install(tmp_path, "fine_plugin", SECOND_VERSION, **{"fine-v1": "fine_plugin:Anywhere", "twice-v1": "fine_plugin:X"})
    install(
        tmp_path, "broken_plugin", "import nowhere", **{"broken-v1": "broken_plugin:X", "twice-v1": "broken_plugin"}
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert installed_plugin(PluginUse(name="fine", version=1)) is sys.modules.pop("fine_plugin").Anywhere
    for name, version, message in [
        ("broken", 1, "of broken_plugin, cannot be imported: ModuleNotFoundError"),
        ("twice", 1, "is in broken_plugin and fine_plugin; uninstall one"),
        ("fine", 2, r"not installed \(only fine-v1\); install the package with the entry point fine-v2"),
    ]:
        with pytest.raises(PluginUnavailable, match=message):
            installed_plugin(PluginUse(name=name, version=version))


def test_a_history_replays_with_both_versions_that_it_used_and_is_refused_without_either(tmp_path):
    first = install_example(tmp_path / "first")
    second = install(tmp_path / "second", "tiers_two", SECOND_VERSION, **{"tiers-v2": "tiers_two:Anywhere"})
    events = [event("policy.changed", **tiers(1)), node("a"), pod("p", labels={"tier": "gold"})]
    events.append(event("policy.changed", **tiers(2)) | {"time": "2030-01-01T00:00:09Z"})
    events[0]["time"] = "2030-01-01T00:00:00Z"
    (source := tmp_path / "events.json").write_text(json.dumps(events))
    replayed = output("replay", source, "--json", env={"PYTHONPATH": f"{first}:{second}"})
    assert [json.loads(line)["type"] for line in replayed.splitlines()] == ["pod.unschedulable", "pod.bind"]
    refused = deadreckon("why", "pod/p", source, env={"PYTHONPATH": second})
    assert (refused.returncode, refused.stderr) == (
        2,
        "deadreckon: the policy names the plug-in tiers version 1, which is not installed (only tiers-v2); "
        "install acme-rules with the entry point tiers-v1 in the group deadreckon.plugins\n",
    )
    (plain := tmp_path / "plain.yaml").write_text("placement: {strategy: pack}")
    with pytest.raises(PluginUnavailable, match=r"history's own policy.*tiers-v1.*replay --policy` runs only the new"):
        whatif.command.__wrapped__(read_history([source]), str(plain))
    assert [each.type for _, caused in replay(read_history([source]).under(Policy())) for each in caused] == [
        "pod.bind"
    ]
    page = Playback("default", Origin(None, 0))
    page.step(next(read_history([source]).entries()))
    assert "cannot be replayed: the policy names the plug-in tiers version 1" in page.halted


def test_a_decider_without_the_plugin_halts_by_name_and_one_with_it_decides(tmp_path, monkeypatch):
    facts = [admit(each).fact for each in (event("policy.changed", **tiers(1)), node("a"), pod("p"))]
    record = Record("journal", 0, 0, b"east", Entry("east", 0, 0, facts, logic=LOGIC).encode())
    lacking = Fold(LOGIC)
    assert lacking.apply(record) == []
    assert lacking.clusters["east"].halted.startswith(
        "the entry at journal offset 0 failed: the policy names the plug-in"
    )
    monkeypatch.syspath_prepend(install_example(tmp_path))
    assert [each.type for each in Fold(LOGIC).apply(record)] == ["pod.bind"]


@pytest.mark.integration
def test_a_worker_refuses_a_policy_that_it_cannot_follow_and_keeps_the_one_in_force(kafka, tmp_path):
    connection = kafka.connection(partitions=1)
    plain, gold = environment(connection), {"labels": {"tier": "gold"}}
    equipped = plain | {"PYTHONPATH": install_example(tmp_path / "site")}

    async def binds():
        return [each.data["node"] async for each in read_commands(connection, "default") if each.type == "pod.bind"]

    asyncio.run(ensure_topics(connection))
    with running_worker(tmp_path, equipped):
        first = {"type": "policy.changed", "data": tiers(1, requireLists=False)}
        asyncio.run(publish_and_confirm(connection, "default", first, "applied", 120))
        refused = deadreckon("policy", "apply", "-", stdin=json.dumps(tiers(2)), env=plain)
        assert refused.returncode == 2
        assert "nothing has changed: the policy names the plug-in tiers version 2, which is not" in refused.stderr
        asyncio.run(
            publish(connection, [("default", each) for each in (node("a"), node("b", **gold), pod("p", **gold))])
        )
        assert eventually(lambda: asyncio.run(binds()), "the bind") == ["b"]
    assert json.loads(output("policy", "get", "--stated", "--json", env=plain)) == first["data"]
    assert output("verify", env=equipped).startswith("Verified")
