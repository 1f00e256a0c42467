"""`deadreckon check` and the routes of checks, against one real worker. The command runs in this process."""

import asyncio
import contextlib
import json
import threading
from urllib.parse import urlencode

import pytest
import typer
from typer.testing import CliRunner

from deadreckon.console.cli import running, verdicts
from deadreckon.console.cli.commands import check
from deadreckon.console.http import gateway
from deadreckon.schemas.base import BadInput
from deadreckon.streams.journal import read_entries
from deadreckon.streams.topics import ensure_topics
from tests.console.cli.test_writing_commands import NO_LISTS, node, pod, site as site
from tests.console.http.serving import api
from tests.support.kafka import environment
from tests.support.programs import eventually

APP = typer.Typer(add_completion=False)
APP.command()(check.command)
integration = pytest.mark.integration


@pytest.fixture(autouse=True)
def in_this_process(monkeypatch):
    monkeypatch.setattr(running, "configure_logs", lambda: None)
    monkeypatch.setattr(verdicts, "RECEIPT_SECONDS", 60)
    monkeypatch.setattr(gateway, "RECEIPT_SECONDS", 60)


def run(connection, cluster, line):
    done = CliRunner().invoke(
        APP, [*line.split(), "--cluster", cluster], env=environment(connection), catch_exceptions=False
    )
    return done.exit_code, done.stdout


def held(name, version, checks="smoke"):
    labels = {"app.kubernetes.io/name": "web", "app.kubernetes.io/version": version}
    return pod(name, labels=labels, annotations={"deadreckon.io/checks": checks})


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("smoke --workload web --version 1", "give CHECK and STATUS"),
        ("--wait 0 --workload web --version 1", "give CHECK and STATUS"),
        ("smoke succeeded --workload web", "--version: is required"),
        ("smoke ok --workload web --version 1", "status: should be"),
        ("smoke failed --workload web --version 1 --limit 3", "--limit: is only for `check list`"),
        ("--wait 5 --workload web --version 1 --sequence 2", "--sequence: is only for a verdict"),
        ("list --wait 5", "--wait: is not for `check list`"),
        ("smoke failed --workload web --version 1 --strict", "--strict: needs --wait"),
        ("list --state stuck", "state: should be"),
    ],
)
def test_a_wrong_line_is_refused_by_name_before_kafka_is_asked(line, problem):
    with pytest.raises(BadInput, match=problem):
        CliRunner().invoke(APP, [*line.split(), "--broker", "127.0.0.1:1"], catch_exceptions=False)


@integration
def test_a_pipeline_hears_of_near_misses_and_dropped_verdicts_and_waits_for_the_release(site, caplog, monkeypatch):
    def says(line):
        return run(site.connection, "pipeline", line)

    site.send("pipeline", NO_LISTS, node("n1"), held("a", "1", "smoke,list"), held("b", "2"))
    eventually(lambda: len(site.commands("pipeline", "pod.wait")) == 2, "both wait")
    assert says("list succeeded --workload web --version v1") == (
        0,
        "Reported list as succeeded for default/web version v1.\n",
    )
    assert "Pods do wait for list of default/web version 1." in caplog.text

    code, text = says("smoke failed --workload web --version 2 --sequence 5 --message timeout --wait 60")
    assert (code, "Check smoke of web version 2 failed: timeout" in text) == (3, True)
    code, text = says("smoke succeeded --workload web --version 2 --sequence 4 --json")
    assert (code, json.loads(text)["outcome"]) == (0, "outdated")

    first = json.loads(says("list --json --limit 1")[1])
    assert [each["heldPods"][0]["name"] for each in first["versions"]] == ["a"]
    rest = [line.split() for line in says(f"list --start {first['next']}")[1].splitlines()]
    assert [row[2:4] for row in rest[1:3]] == [["2", "rejected"], ["v1", "unused"]]

    assert says("list succeeded --workload web --version 1 --wait 0.1")[0] == 4
    code, text = says("--workload web --version 3 --wait 0.1")
    assert (code, "There are pods of default/web version 2." in text) == (5, True)

    has_looked = threading.Event()

    async def noted(*arguments):
        async with contextlib.aclosing(verdicts.follow_checks(*arguments)) as pages:
            async for page in pages:
                has_looked.set()
                yield page

    monkeypatch.setattr(check, "follow_checks", noted)

    async def release_while_it_waits():
        waiting = asyncio.create_task(asyncio.to_thread(says, "--workload web --version 1 --wait 60"))
        assert await asyncio.to_thread(has_looked.wait, 60)
        async with api(site.connection) as call:
            verdict = {"workload": "web", "version": "1", "check": "smoke", "status": "succeeded"}
            return await call("POST", "/checks?cluster=pipeline", verdict), await waiting

    receipt = {"outcome": "awaited", "waiting": 1, "similar": [], "message": "It applies to 1 waiting pod."}
    assert asyncio.run(release_while_it_waits()) == (
        (200, {"success": True, **receipt}),
        (0, "Released: default/web version 1, 1 pod.\n"),
    )

    def get(path, **query):
        return site.http("GET", f"{path}?{urlencode(query)}")

    status, page = get("/checks", cluster="pipeline", limit=1)
    assert (status, [each["state"] for each in page["versions"]]) == (200, ["released"])
    _, page = get("/clusters/pipeline/namespaces/default/checks", start=page["next"], check="smoke")
    assert ([each["version"] for each in page["versions"]], "next" in page) == (["2"], False)
    assert get("/clusters/pipeline/namespaces/prod/checks")[1]["versions"] == []
    assert get("/checks", cluster="pipeline", status="failed") == (
        400,
        {"success": False, "message": "status: is not a known field"},
    )
    assert get("/checks", cluster="misspelt")[0] == 404


@integration
def test_a_failure_that_is_dropped_or_misspelt_does_not_end_in_success(site, caplog):
    def says(line):
        return run(site.connection, "careless", f"{line} --workload web --version 1")

    assert (says("smoke pending")[0], "No pod waits" in caplog.text) == (0, False)
    site.send("careless", NO_LISTS, node("n1"), held("a", "1"))
    assert says("smoke succeeded --sequence 5 --wait 60 --strict")[0] == 0
    code, text = says("smoke failed --sequence 4 --wait 60")
    assert (code, text.splitlines()[0]) == (
        3,
        "Reported smoke as failed for default/web version 1, but it was dropped.",
    )
    assert says("smok failed --wait 60")[0] == 3
    code, text = says("--wait 60")
    assert (code, "smok failed, but no pod names such a check" in text) == (0, True)
    assert says("--wait 60 --strict")[0] == 6


@integration
def test_a_wait_does_not_believe_a_journal_that_no_worker_continues(site, connection, monkeypatch):
    site.send("stopped", NO_LISTS, node("n1"), held("a", "1"))
    assert run(site.connection, "stopped", "smoke succeeded --workload web --version 1 --wait 60")[0] == 0

    async def copy_journal():
        await ensure_topics(connection)
        async with connection.producer() as producer:
            async for entry in read_entries(site.connection, "stopped"):
                await producer.send_and_wait(connection.topic("journal"), entry.encode(), key=b"stopped")

    asyncio.run(copy_journal())
    monkeypatch.setattr(verdicts, "RECEIPT_SECONDS", 0.1)
    assert run(connection, "stopped", "smoke failed --workload web --version 1")[0] == 0
    assert json.loads(run(connection, "stopped", "list --json")[1])["versions"][0]["state"] == "released"
    assert run(connection, "stopped", "--workload web --version 1 --wait 0.2") == (1, "")


@integration
def test_without_a_worker_a_verdict_succeeds_and_a_wait_does_not(connection, monkeypatch):
    monkeypatch.setattr(verdicts, "RECEIPT_SECONDS", 0.1)
    line = "smoke succeeded --workload web --version 1"
    reported = "Reported smoke as succeeded for default/web version 1.\n"
    assert [run(connection, "east", each) for each in (line, f"{line} --wait 0.2")] == [(0, reported), (1, reported)]
