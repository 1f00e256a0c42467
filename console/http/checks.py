"""The routes of pre-deployment checks: reporting a verdict, and listing verdicts with the pods that wait for them."""

from dataclasses import dataclass, replace

from aiohttp import web
from pydantic import Field

from deadreckon.console.http.bodies import Accepted, json_response
from deadreckon.console.http.endpoint import Endpoint
from deadreckon.console.http.gateway import Gateway
from deadreckon.console.http.scopes import MEANINGS, SCOPE, SUCCESS, name_in, scoped, write_endpoint
from deadreckon.console.page.questions import REPLAY_FAILURES, Ask
from deadreckon.schemas.base import BadInput, quoted
from deadreckon.schemas.check_listing import CheckFilter, ChecksPage
from deadreckon.schemas.concerns.permits import RECEIPT_FIELDS, CheckReported, CheckSubject, VerdictOutcome

CHECKS = "/checks"


class VerdictAccepted(Accepted):
    """All but `success` are as in `check.receipt`, and absent if no worker answered in time."""

    outcome: VerdictOutcome | None = None
    waiting: int | None = None
    similar: list[CheckSubject] | None = None
    message: str | None = None


class ChecksQuery(CheckFilter):
    cluster: str | None = Field(None, min_length=1, max_length=253, description="Default: the server's own.")
    start: str = Field("", max_length=10_000, description="The `next` of the page before. Default: the first page.")
    limit: int = Field(100, ge=1, le=1000, description="The most versions on a page.")


@dataclass(frozen=True)
class CheckWrites:
    gateway: Gateway
    cluster: str

    async def report(self, request: web.Request, report: CheckReported) -> web.Response:
        namespace = name_in(request, "namespace", report.namespace)
        if "namespace" in report.model_fields_set and namespace != report.namespace:
            raise BadInput("namespace", f"is {quoted(report.namespace)} in the body but {quoted(namespace)} in the URL")
        cluster = name_in(request, "cluster", self.cluster)
        receipt = await self.gateway.report_check(cluster, {**report.to_json(), "namespace": namespace})
        return json_response(SUCCESS | ({field: receipt.data[field] for field in RECEIPT_FIELDS} if receipt else {}))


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
    body=CheckReported,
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
