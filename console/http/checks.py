"""The routes of pre-deployment checks: reporting a verdict, and listing verdicts with the pods that wait for them."""

from dataclasses import dataclass, replace

from aiohttp import web
from pydantic import ConfigDict, Field

from deadreckon.console.http.bodies import Accepted, json_response
from deadreckon.console.http.endpoint import Endpoint
from deadreckon.console.http.gateway import Gateway
from deadreckon.console.http.scopes import MEANINGS, SCOPE, SUCCESS, name_in, scoped, write_endpoint
from deadreckon.console.page.questions import REPLAY_FAILURES, Ask
from deadreckon.schemas.base import BadInput, quoted
from deadreckon.schemas.check_listing import CheckFilter, ChecksPage
from deadreckon.schemas.concerns.permits import RECEIPT_FIELDS, CheckReported, CheckSubject, VerdictOutcome

CHECKS = "/checks"


class VerdictBody(CheckReported):
    # Earlier releases took unknown fields, so they are named in the answer and not refused.
    model_config = ConfigDict(extra="allow")


class VerdictAccepted(Accepted):
    """`outcome` to `message` are as in `check.receipt`, and absent if no worker answered in time."""

    outcome: VerdictOutcome | None = None
    waiting: int | None = None
    similar: list[CheckSubject] | None = None
    message: str | None = None
    ignored: list[str] | None = Field(None, description="The body's unknown fields, if it has any.")


class ChecksQuery(CheckFilter):
    cluster: str | None = Field(None, min_length=1, max_length=253, description="Default: the server's own.")
    start: str = Field("", max_length=10_000, description="The `next` of the page before. Default: the first page.")
    limit: int = Field(100, ge=1, le=1000, description="The most versions on a page.")


@dataclass(frozen=True)
class CheckWrites:
    gateway: Gateway
    cluster: str

    async def report(self, request: web.Request, report: VerdictBody) -> web.Response:
        namespace = name_in(request, "namespace", report.namespace)
        if "namespace" in report.model_fields_set and namespace != report.namespace:
            raise BadInput("namespace", f"is {quoted(report.namespace)} in the body but {quoted(namespace)} in the URL")
        cluster = name_in(request, "cluster", self.cluster)
        ignored = sorted(report.model_extra or ())
        known = report.model_dump(mode="json", exclude_none=True, exclude=set(ignored))
        receipt = await self.gateway.report_check(cluster, {**known, "namespace": namespace})
        answer = {field: receipt.data[field] for field in RECEIPT_FIELDS} if receipt else {}
        return json_response(SUCCESS | answer | ({"ignored": ignored} if ignored else {}))


@dataclass(frozen=True)
class CheckReads:
    """From the page's replay of the journal and not from the tables, so that any worker can answer, and as of now."""

    ask: Ask

    async def page(self, request: web.Request, query: ChecksQuery) -> web.Response:
        in_path = {part: name_in(request, part) for part in request.match_info}
        status, body = await self.ask("checks", query.to_json() | in_path)
        return web.Response(body=body, status=status, content_type="application/json")


_REPORT = write_endpoint(
    "POST",
    CHECKS,
    CheckWrites,
    CheckWrites.report,
    "Report a check's verdict.",
    body=VerdictBody,
    answer=VerdictAccepted,
)
_LIST = Endpoint(
    "GET",
    CHECKS,
    CheckReads,
    CheckReads.page,
    "A page of versions, with their verdicts and the pods that wait for them.",
    ChecksQuery,
    meanings=MEANINGS,
    answer=ChecksPage,
    failures=REPLAY_FAILURES | {404: "There is no such cluster."},
)
ENDPOINTS = [*scoped(_REPORT, SCOPE), _LIST, replace(_LIST, path=SCOPE + CHECKS)]
