"""The compose file and the launchd agent. Neither is started here: that takes a Docker engine, and a Mac."""

import json
import plistlib
import re
import subprocess
import tomllib

import yaml

from deadreckon.schemas.stored.versions import FORMAT, LOGIC
from tests.deploy.command_line import check_accepted
from tests.support.programs import ROOT, program


def test_the_compose_file_is_valid_publishes_on_loopback_and_runs_real_commands(tmp_path):
    command = [
        program("docker-compose"),
        "-f",
        ROOT / "deploy" / "compose.yaml",
        "--profile=*",
        "config",
        "--format=json",
    ]
    services = json.loads(subprocess.check_output(command, env={"HOME": str(tmp_path)}))["services"]
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", ())} == {"127.0.0.1"}
    for name in ("worker", "watcher", "actuator"):
        check_accepted(services[name]["command"], services[name]["environment"])
        assert (ROOT / services[name]["build"]["context"] / services[name]["build"]["dockerfile"]).is_file()


def test_the_compose_file_gives_a_real_command_for_raising_the_logic():
    [words] = re.findall(r"exec worker deadreckon (.+)", (ROOT / "deploy" / "compose.yaml").read_text())
    assert check_accepted(words.split(), {"DEADRECKON_BROKER": "127.0.0.1:1"})["all_clusters"]


def test_the_launchd_agent_is_a_valid_launcher_command():
    agent = plistlib.loads((ROOT / "deploy" / "launchd" / "io.deadreckon.launcher.plist").read_bytes())
    given = check_accepted(agent["ProgramArguments"][1:], agent["EnvironmentVariables"])
    assert (given["tart"], given["slots"], agent["AbandonProcessGroup"]) == (True, 2, True)


def test_the_package_the_chart_and_the_upgrade_guide_name_one_release():
    release = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    chart = yaml.safe_load((ROOT / "deploy" / "helm" / "deadreckon" / "Chart.yaml").read_text())
    assert chart["version"] == chart["appVersion"] == release
    rows = re.findall(r"^\| ([\d.]+) \| (\d+) \| (\d+) \|", (ROOT / "docs" / "upgrading.md").read_text(), re.M)
    assert rows[-1] == (release, str(LOGIC), str(FORMAT))
    assert len({name for name, _, _ in rows}) == len(rows)
