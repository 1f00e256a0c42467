"""The routes that read a cluster's current state from this worker's tables.

They share an event loop with the decider. So an answer is one page at most, one is made at a time, and each is followed
by a pause that leaves most of the time to deciding.
"""

import asyncio
import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from aiohttp import web

from deadreckon.agents.tables.disk import Damaged
from deadreckon.agents.tables.whole import NoSuchCluster, NotHere, NotReadable
from deadreckon.console.http.bodies import HttpError, json_response
from deadreckon.console.http.endpoint import Endpoint
from deadreckon.console.http.state_bodies import (
    CheckpointPlace,
    ClusterAnswer,
    HostLaunches,
    LaunchesAnswer,
    NodeAnswer,
    NodeLaunchesAnswer,
    NodeLaunchState,
    NodesAnswer,
    NodeState,
    PagedQuery,
    PodsAnswer,
    PodState,
    PoolsAnswer,
    PoolState,
    StateAnswer,
    TablesQuery,
)
from deadreckon.schemas.base import BadInput, Json, format_time, quoted
from deadreckon.schemas.stored.rows import PodRow
from deadreckon.schemas.stored.versions import TooNew

# `deadreckon schema` reads the route table, and should not wait for Faust to load.
if TYPE_CHECKING:
    from deadreckon.agents.app import ClusterTables
    from deadreckon.agents.runtime.worker import Worker

MAX_READS_WAITING = 64
# The next answer waits this many times as long as the last one took.
_REST = 3
# The two parts of the list of pods, which start its `next`.
_OFF_NODE, _BOUND = "pod/", "bound/"


class StateReads:
    def __init__(self, worker: "Worker", cluster: str) -> None:
        self._worker, self._cluster = worker, cluster
        self._turn = asyncio.Lock()
        self._waiting = 0
        self._rest_until = 0.0

    async def cluster(self, _: web.Request, query: TablesQuery) -> web.Response:
        return await self._read(query, self._cluster_answer)

    def _cluster_answer(self, tables: "ClusterTables", common: Json) -> ClusterAnswer:
        row = tables.revision.cluster()
        fields = {**common, "logic": row.logic, "mode": "shadow" if row.shadow else "live", "paused": row.paused}
        if model := self._worker.model(common["cluster"]):
            # By the clock: while Kafka is away no entry comes to move the model's time.
            liveness, now = model.state.liveness, time.time_ns() // 1000
            fields["stale"] = liveness.staleness(now) is not None
            fields["silent"] = [silence.to_json() for silence in liveness.silences(now)]
        return ClusterAnswer.model_validate(fields)

    async def nodes(self, _: web.Request, query: PagedQuery) -> web.Response:
        return await self._read(query, partial(_nodes, query.start))

    async def node(self, request: web.Request, query: TablesQuery) -> web.Response:
        return await self._read(query, partial(_node, request.match_info["node"]))

    async def pods(self, _: web.Request, query: PagedQuery) -> web.Response:
        if query.start and not query.start.startswith((_OFF_NODE, _BOUND)):
            raise BadInput("start", "should be the `next` of a page of pods")
        return await self._read(query, partial(_pods, query.start))

    async def launches(self, _: web.Request, query: PagedQuery) -> web.Response:
        return await self._read(query, partial(_launches, query.start))

    async def pools(self, _: web.Request, query: PagedQuery) -> web.Response:
        return await self._read(query, partial(_pools, query.start))

    async def node_launches(self, _: web.Request, query: PagedQuery) -> web.Response:
        return await self._read(query, partial(_node_launches, query.start))

    async def _read(self, query: TablesQuery, answer: Callable[["ClusterTables", Json], StateAnswer]) -> web.Response:
        if self._waiting >= MAX_READS_WAITING:
            raise HttpError(429, f"{MAX_READS_WAITING} reads of the tables are waiting already, which is the limit")
        self._waiting += 1
        try:
            async with self._turn:
                await asyncio.sleep(max(0, self._rest_until - time.monotonic()))
                began = time.thread_time()
                try:
                    return self._answer(query.cluster or self._cluster, answer)
                finally:
                    self._rest_until = time.monotonic() + _REST * (time.thread_time() - began)
        finally:
            self._waiting -= 1

    def _answer(self, cluster: str, answer: Callable[["ClusterTables", Json], StateAnswer]) -> web.Response:
        try:
            tables = self._worker.tables(cluster)
            row, model = tables.revision.cluster(), self._worker.model(cluster)
            common = {
                "cluster": cluster,
                "revision": row.revision,
                "checkpoint": CheckpointPlace(offset=row.offset, time=format_time(row.time)),
                "decidedOffset": model.offset if model else None,
                "workerReady": self._worker.ready,
            }
            return json_response(answer(tables, common).to_json())
        except NotHere as error:
            raise HttpError(421, str(error)) from None
        except NoSuchCluster as error:
            raise HttpError(404, str(error)) from None
        except (NotReadable, TooNew) as error:
            raise HttpError(503, str(error)) from None
        except Damaged:
            raise HttpError(503, "this worker's copy of the tables has failed, and is being rebuilt") from None


def _nodes(start: str, tables: "ClusterTables", common: Json) -> NodesAnswer:
    page = tables.nodes.nodes(start)
    return NodesAnswer(**common, nodes=[NodeState.of(row) for row in page.rows.values()], next=page.next)


def _node(name: str, tables: "ClusterTables", common: Json) -> NodeAnswer:
    node, host = tables.nodes.node(name), tables.launches.host(name)
    if node is None:
        raise HttpError(404, f"there is no node {quoted(name)} as of journal offset {common['checkpoint'].offset}")
    return NodeAnswer.model_validate(
        {
            **common,
            "node": NodeState.of(node),
            "boundPods": [PodState.of(row) for row in tables.pods.bound_to(name)],
            "launches": HostLaunches.of(name, host) if host else None,
        }
    )


def _pods(start: str, tables: "ClusterTables", common: Json) -> PodsAnswer:
    rows: list[PodRow] = []
    if not start.startswith(_BOUND):
        off_node = tables.pods.off_node(start.removeprefix(_OFF_NODE))
        rows += off_node.rows.values()
        start = _BOUND if off_node.next is None else _OFF_NODE + off_node.next
    if start.startswith(_BOUND):
        bound = tables.pods.bound(start.removeprefix(_BOUND))
        rows += [pod for node in bound.rows.values() for pod in node.pods]
        start = "" if bound.next is None else _BOUND + bound.next
    return PodsAnswer(**common, pods=[PodState.of(row) for row in rows], next=start or None)


def _launches(start: str, tables: "ClusterTables", common: Json) -> LaunchesAnswer:
    page = tables.launches.hosts(start)
    return LaunchesAnswer(**common, hosts=[HostLaunches.of(*each) for each in page.rows.items()], next=page.next)


def _pools(start: str, tables: "ClusterTables", common: Json) -> PoolsAnswer:
    page = tables.nodes.pools(start)
    return PoolsAnswer(**common, pools=[PoolState.of(row) for row in page.rows.values()], next=page.next)


def _node_launches(start: str, tables: "ClusterTables", common: Json) -> NodeLaunchesAnswer:
    page = tables.nodes.launches(start)
    launches = [NodeLaunchState.of(*each) for each in page.rows.items()]
    return NodeLaunchesAnswer(**common, launches=launches, next=page.next)


_FAILURES = {
    400: "The query is invalid; the message names the field.",
    404: "There is no such cluster, or no such node.",
    421: "This worker does not have the cluster, or only stands by for it. Ask another.",
    429: "Too many reads are waiting.",
    503: "The worker is starting or restoring, or has no whole checkpoint of the cluster yet.",
}
_NODE = {"node": "The node's name."}

ENDPOINTS = [
    Endpoint("GET", path, StateReads, handler, summary, query, meanings=_NODE, answer=answer, failures=_FAILURES)
    for path, handler, query, answer, summary in (
        ("/state", StateReads.cluster, TablesQuery, ClusterAnswer, "The revision, and how fresh the tables are."),
        ("/state/nodes", StateReads.nodes, PagedQuery, NodesAnswer, "A page of nodes, by name."),
        ("/state/nodes/{node}", StateReads.node, TablesQuery, NodeAnswer, "A node, its bound pods and its launches."),
        ("/state/pods", StateReads.pods, PagedQuery, PodsAnswer, "A page of pods, the bound ones last."),
        ("/state/launches", StateReads.launches, PagedQuery, LaunchesAnswer, "A page of VM hosts' launch counts."),
        ("/state/pools", StateReads.pools, PagedQuery, PoolsAnswer, "A page of node pools, by name."),
        ("/state/node-launches", StateReads.node_launches, PagedQuery, NodeLaunchesAnswer, "A page of coming nodes."),
    )
]
