"""`deadreckon check`: report a pre-deployment check's verdict, wait for a release, or list verdicts."""

import contextlib
import logging
import shlex
import time
from collections.abc import Iterator
from typing import Annotated

import orjson
import typer

from deadreckon.console.cli import options
from deadreckon.console.cli.current import model_now
from deadreckon.console.cli.publishing import event_from_flags
from deadreckon.console.cli.running import finish
from deadreckon.console.cli.tables import table_lines
from deadreckon.console.cli.verdicts import follow_checks, send_verdict
from deadreckon.console.logs import printable
from deadreckon.core import words
from deadreckon.core.concerns.permits.concern import Permits
from deadreckon.schemas.base import BadInput, Json, validate
from deadreckon.schemas.check_listing import CheckFilter, ChecksPage, VersionChecks, VersionName
from deadreckon.schemas.concerns.permits import RECEIPT_FIELDS
from deadreckon.streams.connection import Connection

log = logging.getLogger(__name__)

_NO_WORKER = 1
_HAS_WARNINGS = 6
_EXIT_CODES = {"released": 0, "rejected": 3, "waiting": 4, "unused": 5}


# It is no group of subcommands, because `check list succeeded` reports a check named "list".
def command(
    broker: options.Broker,
    check: Annotated[str | None, typer.Argument(metavar="[CHECK]", help="Its name, as the pods list it.")] = None,
    status: Annotated[
        str | None,
        typer.Argument(
            metavar="[STATUS]",
            help="succeeded, failed or pending.",
            autocompletion=lambda: ["succeeded", "failed", "pending"],
        ),
    ] = None,
    workload: Annotated[str | None, typer.Option(metavar="NAME", help="The pods' workload.")] = None,
    version: Annotated[str | None, typer.Option(metavar="TEXT", help="The version that was checked.")] = None,
    namespace: Annotated[
        str | None, typer.Option("--namespace", "-n", metavar="NAME", help="Default: `default`; for list, all.")
    ] = None,
    message: Annotated[str | None, typer.Option(metavar="TEXT", help="Shown on the pods if it failed.")] = None,
    sequence: Annotated[int | None, typer.Option(help="A verdict with a lower one does not replace this.")] = None,
    wait: Annotated[
        float | None, typer.Option(min=0, max=10**9, metavar="SECONDS", help="Wait this long for the release.")
    ] = None,
    strict: Annotated[bool, typer.Option("--strict", help="With --wait: fail if the release has warnings.")] = False,
    of_check: Annotated[
        str | None, typer.Option("--check", metavar="NAME", help="List versions with this check.")
    ] = None,
    state: Annotated[
        str | None,
        typer.Option(
            metavar="TEXT",
            help="List those that are waiting, rejected, released or unused.",
            autocompletion=lambda: list(_EXIT_CODES),
        ),
    ] = None,
    limit: Annotated[int | None, typer.Option(min=1, metavar="COUNT", help="List at most this many.")] = None,
    start: Annotated[str | None, typer.Option(metavar="TEXT", help="List from where the page before ended.")] = None,
    as_json: options.JsonOutput = False,
    cluster: options.Cluster = options.DEFAULT_CLUSTER,
    prefix: options.Prefix = options.DEFAULT_PREFIX,
) -> None:
    """Report a check's verdict on one version of a workload, wait for that version's release, or list verdicts.

    \b
      check CHECK STATUS --workload NAME --version TEXT [--wait SECONDS]
      check --wait SECONDS --workload NAME --version TEXT
      check list

    A verdict succeeds once Kafka has stored it. With --wait the exit code is 0 if the pods are released, 3 if a check
    has failed or timed out, and after SECONDS 4 if pods still wait, 5 if there is no pod, 1 if no worker runs. With
    --strict it is 6 if they are released with a warning, as for an image that was not checked.
    """
    subject = {"namespace": namespace, "workload": workload, "version": version}
    of_verdict = {"--message": message, "--sequence": sequence}
    if strict and not wait:
        raise BadInput("--strict", "needs --wait SECONDS")
    if check == "list" and status is None:
        _refuse("is not for `check list`", of_verdict | {"--wait": wait})
        wanted = validate(CheckFilter, {**subject, "check": of_check, "state": state})
        listing = model_now(broker, cluster, prefix).concern(Permits).listing
        page = listing.page(wanted, start or "", limit, now=time.time_ns() // 1000)
        print(_json(page.to_json()) if as_json else "\n".join(_page_lines(page)))
        return
    _refuse("is only for `check list`", {"--check": of_check, "--state": state, "--limit": limit, "--start": start})
    if check is None and wait:
        _refuse("is only for a verdict", of_verdict)
    elif status is None:
        raise BadInput("", "give CHECK and STATUS, or `list`, or --wait SECONDS; see `deadreckon check --help`")
    for flag, value in (("--workload", workload), ("--version", version)):
        if value is None:
            raise BadInput(flag, "is required")
    subject["namespace"] = "default" if namespace is None else namespace
    verdict = {**subject, "check": check, "status": status, "message": message, "sequence": sequence}
    event = None if check is None else event_from_flags("check.reported", verdict)
    wanted = validate(CheckFilter, subject)
    connection = options.connect(broker, prefix, wait=False)
    raise typer.Exit(finish(_report_and_wait(connection, cluster, event, wanted, wait or 0, strict, as_json)))


def _refuse(problem: str, flags: Json) -> None:
    for flag, value in flags.items():
        if value is not None:
            raise BadInput(flag, problem)


def _json(body: Json) -> str:
    return orjson.dumps(body, option=orjson.OPT_INDENT_2).decode()


async def _report_and_wait(
    connection: Connection,
    cluster: str,
    event: Json | None,
    wanted: CheckFilter,
    wait: float,
    strict: bool,
    as_json: bool,
) -> int:
    """Returns the exit code."""
    named = f"{wanted.namespace}/{wanted.workload} version {wanted.version}"
    result = await _report(connection, cluster, event, named, as_json) if event else {}
    # Whatever became of it: a failure that was dropped or misspelt must not turn a pipeline green.
    has_failed = event is not None and event["data"]["status"] == "failed"
    code, lines = 0, []
    if wait and (page := await _settled(connection, cluster, wanted, wait, has_failed)):
        result["state"] = page.versions[0].state if page.versions else "unused"
        result["versions"] = [each.to_json() for each in page.versions]
        state = "rejected" if has_failed else result["state"]
        code, lines = _EXIT_CODES[state], list(_release_lines(page, state, named, wait))
        if strict and state == "released" and page.versions[0].warnings:
            code = _HAS_WARNINGS
    elif wait:
        problem = "no worker has answered for cluster %s in %g s, so %s is not known to be released"
        log.error(f"{problem}; is one running, and are --cluster and --prefix right?", cluster, wait, named)
        code = _NO_WORKER
    for line in [_json(result)] if as_json else lines:
        print(line)
    return code


async def _report(connection: Connection, cluster: str, event: Json, named: str, as_json: bool) -> Json:
    """What its receipt adds, if one comes."""
    receipt = await send_verdict(connection, cluster, event)
    if not as_json:
        verdict = f"{event['data']['check']} as {event['data']['status']} for {named}"
        is_dropped = receipt is not None and receipt["outcome"] in ("outdated", "refused")
        print(printable(f"Reported {verdict}{', but it was dropped' if is_dropped else ''}."), flush=True)
    # A pipeline reports `pending` before it deploys, so no pod waits for that yet.
    expected = ("awaited", "unawaited") if event["data"]["status"] == "pending" else ("awaited",)
    if receipt and receipt["outcome"] not in expected:
        log.warning("%s", receipt["message"])
    return {field: receipt[field] for field in RECEIPT_FIELDS} if receipt else {}


async def _settled(
    connection: Connection, cluster: str, wanted: CheckFilter, seconds: float, looks_once: bool
) -> ChecksPage | None:
    """The version once it is released or rejected, or as last seen. None if no worker answers."""
    page = None
    async with contextlib.aclosing(follow_checks(connection, cluster, wanted, seconds)) as pages:
        async for page in pages:
            if looks_once or any(each.state in ("released", "rejected") for each in page.versions):
                break
    return page


def _release_lines(page: ChecksPage, state: str, named: str, seconds: float) -> Iterator[str]:
    if state == "released":
        yield printable(f"Released: {named}, {words.counted(page.versions[0].pods, 'pod')}.")
        yield from _warning_lines(page)
        return
    if state == "unused":
        yield printable(f"No pod of {named} that names checks came within {seconds:g} s.")
    else:
        yield printable(f"Rejected: {named}." if state == "rejected" else f"Not released in {seconds:g} s: {named}.")
    if page.versions or page.not_acting or page.similar:
        yield ""
        yield from _page_lines(page)


def _name_of(found: VersionName) -> str:
    return f"{found.namespace}/{found.workload} version {found.version}"


def _warning_lines(page: ChecksPage) -> list[str]:
    return [printable(f"Warning for {_name_of(each)}: {text}.") for each in page.versions for text in each.warnings]


def _page_lines(page: ChecksPage) -> Iterator[str]:
    if page.not_acting:
        yield printable(f"No pod is released at present: {page.not_acting}.")
    if page.similar:
        yield printable(f"There are pods of {'; '.join(map(_name_of, page.similar))}.")
    if not page.versions:
        yield "No such version has verdicts, or pods that name checks."
        return
    heads = ["NAMESPACE", "WORKLOAD", "VERSION", "STATE", "PODS", "CHECK", "STATUS", "WAITING", "SEQUENCE", "MESSAGE"]
    yield from table_lines(heads, [row for each in page.versions for row in _check_rows(each)])
    if held := [row for each in page.versions for row in _pod_rows(each)]:
        yield ""
        yield from table_lines(["HELD POD", "STAGE", "DEADLINE", "MESSAGE"], held)
    if warnings := _warning_lines(page):
        yield ""
        yield from warnings
    if page.next:
        yield ""
        yield printable(f"For more, add --start {shlex.quote(page.next)}")


def _check_rows(found: VersionChecks) -> Iterator[list[str]]:
    version = [found.namespace, found.workload, found.version, found.state, str(found.pods)]
    for each in found.checks:
        sequence = "" if each.sequence is None else str(each.sequence)
        yield [*version, each.check, each.status, str(each.waiting), sequence, each.message]
    if not found.checks:
        yield [*version, "", "", "", "", ""]


def _pod_rows(found: VersionChecks) -> Iterator[list[str]]:
    for pod in found.held_pods:
        yield [f"{found.namespace}/{pod.name}", pod.stage, pod.deadline or "", pod.message]
    if hidden := found.held - len(found.held_pods):
        yield [f"and {hidden:,} more", "", "", ""]
