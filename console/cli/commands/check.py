"""`deadreckon check`: report a pre-deployment check's verdict, wait for a release, or list verdicts."""

import asyncio
import contextlib
import logging
import shlex
from collections.abc import Iterator
from typing import Annotated

import orjson
import typer

from deadreckon.console.cli import options
from deadreckon.console.cli.current import model_now
from deadreckon.console.cli.publishing import event_from_flags
from deadreckon.console.cli.running import finish
from deadreckon.console.cli.tables import table_lines
from deadreckon.console.cli.verdicts import follow_checks, send_verdict, until_journalled
from deadreckon.console.logs import printable
from deadreckon.core import words
from deadreckon.core.concerns.permits.concern import Permits
from deadreckon.schemas.base import BadInput, Json, validate
from deadreckon.schemas.check_listing import CheckFilter, ChecksPage, VersionChecks
from deadreckon.schemas.concerns.permits import RECEIPT_FIELDS
from deadreckon.streams.connection import Connection

log = logging.getLogger(__name__)

_NO_WORKER = 1
_EXIT_CODES = {"released": 0, "rejected": 3, "waiting": 4, "unused": 5}


# It is no group of subcommands, because `check list succeeded` reports a check named "list".
def command(
    broker: options.Broker,
    check: Annotated[str | None, typer.Argument(metavar="[CHECK]", help="Its name, as the pods list it.")] = None,
    status: Annotated[str | None, typer.Argument(metavar="[STATUS]", help="succeeded, failed or pending.")] = None,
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
    of_check: Annotated[
        str | None, typer.Option("--check", metavar="NAME", help="List versions with this check.")
    ] = None,
    state: Annotated[
        str | None, typer.Option(metavar="TEXT", help="List those that are waiting, rejected, released or unused.")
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
    has failed or timed out, and after SECONDS 4 if pods still wait, 5 if there is no pod, 1 if no worker runs.
    """
    subject = {"namespace": namespace, "workload": workload, "version": version}
    of_verdict = {"--message": message, "--sequence": sequence}
    if check == "list" and status is None:
        _refuse("is not for `check list`", of_verdict | {"--wait": wait})
        wanted = validate(CheckFilter, {**subject, "check": of_check, "state": state})
        page = model_now(broker, cluster, prefix).concern(Permits).listing.page(wanted, start or "", limit)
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
    raise typer.Exit(finish(_report_and_wait(connection, cluster, event, wanted, wait or 0, as_json)))


def _refuse(problem: str, flags: Json) -> None:
    for flag, value in flags.items():
        if value is not None:
            raise BadInput(flag, problem)


def _json(body: Json) -> str:
    return orjson.dumps(body, option=orjson.OPT_INDENT_2).decode()


async def _report_and_wait(
    connection: Connection, cluster: str, event: Json | None, wanted: CheckFilter, wait: float, as_json: bool
) -> int:
    """Returns the exit code."""
    named = f"{wanted.namespace}/{wanted.workload} version {wanted.version}"
    result: Json = {}
    unread = None
    if event:
        receipt, journal_end = await send_verdict(connection, cluster, event)
        if not as_json:
            print(printable(f"Reported {event['data']['check']} as {event['data']['status']} for {named}."), flush=True)
        if receipt is None:
            unread = event["data"], journal_end
        else:
            result = {field: receipt[field] for field in RECEIPT_FIELDS}
            if receipt["outcome"] != "awaited":
                log.warning("%s", receipt["message"])
    code, lines = 0, []
    if wait and (page := await _settled(connection, cluster, wanted, unread, wait)):
        result["state"] = page.versions[0].state if page.versions else "unused"
        result["versions"] = [each.to_json() for each in page.versions]
        code, lines = _EXIT_CODES[result["state"]], list(_release_lines(page, named, wait))
    elif wait:
        log.error("no worker has read the verdict in %g s, so %s is not known to be released", wait, named)
        code = _NO_WORKER
    for line in [_json(result)] if as_json else lines:
        print(line)
    return code


async def _settled(
    connection: Connection, cluster: str, wanted: CheckFilter, unread: tuple[Json, int] | None, seconds: float
) -> ChecksPage | None:
    """The version once it is released or rejected, or as last seen. None if no worker reads the `unread` verdict."""
    deadline, page = asyncio.get_running_loop().time() + seconds, None
    with contextlib.suppress(TimeoutError):
        # Or else the verdict that this one replaces would decide.
        if unread:
            async with asyncio.timeout_at(deadline):
                await until_journalled(connection, cluster, *unread)
        async with contextlib.aclosing(follow_checks(connection, cluster, wanted)) as pages:
            # However short the wait, it looks once. The connection's patience bounds that.
            page = await anext(pages)
            async with asyncio.timeout_at(deadline):
                while not any(each.state in ("released", "rejected") for each in page.versions):
                    page = await anext(pages)
    return page


def _release_lines(page: ChecksPage, named: str, seconds: float) -> Iterator[str]:
    found = page.versions[0] if page.versions else None
    if found and found.state == "released":
        yield printable(f"Released: {named}, {words.counted(found.pods, 'pod')}.")
        return
    if found is None or found.state == "unused":
        yield printable(f"No pod of {named} came within {seconds:g} s; `deadreckon check list` shows those that wait.")
    else:
        yield printable(
            f"Rejected: {named}." if found.state == "rejected" else f"Not released in {seconds:g} s: {named}."
        )
    if found or page.not_acting:
        yield ""
        yield from _page_lines(page)


def _page_lines(page: ChecksPage) -> Iterator[str]:
    if page.not_acting:
        yield printable(f"No pod is released at present: {page.not_acting}.")
    if not page.versions:
        yield "No such version has verdicts, or pods that name checks."
        return
    heads = ["NAMESPACE", "WORKLOAD", "VERSION", "STATE", "PODS", "CHECK", "STATUS", "WAITING", "SEQUENCE", "MESSAGE"]
    yield from table_lines(heads, [row for each in page.versions for row in _check_rows(each)])
    if held := [row for each in page.versions for row in _pod_rows(each)]:
        yield ""
        yield from table_lines(["HELD POD", "STAGE", "DEADLINE", "MESSAGE"], held)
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
