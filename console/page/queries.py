"""Answers the page's questions by replaying journals. Only the clusters asked about last are kept in memory."""

import asyncio
import gc
import logging
import time

import orjson
from cachetools import LRUCache

from deadreckon.console.page.decisions import decisions_of, page_of_decisions
from deadreckon.console.page.frames import frame_of
from deadreckon.console.page.questions import Decisions
from deadreckon.console.page.search import search
from deadreckon.core.concerns.permits.concern import Permits
from deadreckon.core.explain.answer import Subject
from deadreckon.core.explain.inquiry import Unknown
from deadreckon.history.savings import savings
from deadreckon.history.travel.explaining import NotYetFound, explain
from deadreckon.history.travel.playback import SavedModel
from deadreckon.history.travel.sources import HistoryMoved, JournalCatalog
from deadreckon.history.travel.timeline import Timeline
from deadreckon.schemas.base import BadInput, Json, quoted
from deadreckon.schemas.check_listing import CheckFilter

log = logging.getLogger(__name__)

_CLUSTERS_KEPT = 4


class PageQueries:
    def __init__(self, catalog: JournalCatalog, cluster: str) -> None:
        self._catalog = catalog
        self._cluster = cluster
        self._timelines = LRUCache[str, Timeline](_CLUSTERS_KEPT)
        self._has_had_large = False
        # One at a time, since each needs a copy of a model.
        self._saving = asyncio.Lock()
        self._savings = LRUCache[tuple[str, int, int, int], Json](4)

    async def ask(self, question: str, query: Json) -> tuple[int, bytes]:
        cluster = query.get("cluster") or self._cluster
        try:
            try:
                body = await self._answer(question, cluster, query)
            except HistoryMoved:
                self._timelines.pop(cluster, None)
                body = await self._answer(question, cluster, query)
        except BadInput as error:
            return _failure(404 if isinstance(error, Unknown) else 400, str(error), isinstance(error, NotYetFound))
        except Exception as error:
            log.exception("the page's question %s failed", question)
            # A trial that was cut short may have left a model changed.
            self._timelines.pop(cluster, None)
            return _failure(500, f"this is a bug in deadreckon: {error!r}")
        return 200, orjson.dumps(body)

    async def _answer(self, question: str, cluster: str, query: Json) -> Json:
        if question == "clusters":
            return {"own": self._cluster, "clusters": await self._catalog.clusters()}
        if cluster not in self._timelines:
            source = await self._catalog.source(cluster)
            # Another question may have opened it meanwhile.
            self._timelines.setdefault(cluster, Timeline(source))
            self._reclaim()
        timeline, moment = self._timelines[cluster], query.get("time")
        self._has_had_large |= timeline.is_large
        if question == "state":
            return await self._state(timeline, moment, query["resource"], query.get("have"))
        if question == "why":
            return (await explain(timeline, Subject.parse(query["subject"]), moment, not query.get("quick"))).to_json()
        if question == "checks":
            return await self._checks(timeline, query)
        if question == "search":
            return await search(timeline, query["text"], moment)
        if question == "decisions":
            return await page_of_decisions(timeline, Decisions.model_validate(query, extra="ignore"))
        return await self._saved(timeline, moment, query.get("have"))

    def _reclaim(self) -> None:
        """A model that was let go is a web of cycles, and the collector seldom comes by itself."""
        if self._has_had_large:
            gc.collect()

    async def _state(self, timeline: Timeline, moment: int | None, resource: str, have: int | None) -> Json:
        async with timeline.at(moment, patient=False) as playback:
            model = playback.model
            body = {"cluster": model.cluster, "offset": model.offset, "time": model.time, "live": timeline.source.live}
            body |= {"first": timeline.first, "last": timeline.last, "caughtUp": timeline.caught_up or bool(moment)}
            body |= {"hasRecord": timeline.source.has_record, "tooNew": timeline.too_new, **decisions_of(playback)}
            is_present = timeline.source.live and timeline.caught_up and moment is None and not playback.halted
            body["now"] = now = time.time_ns() // 1000
            body["overdue"] = model.state.liveness.overdue(now) if is_present else ""
            if have == model.offset and moment is None and not playback.halted:
                return body
            return (
                body
                | frame_of(playback, resource, timeline.source.has_record)
                | {"series": timeline.series.with_latest(model)}
            )

    async def _checks(self, timeline: Timeline, query: Json) -> Json:
        wanted = CheckFilter.model_validate(query, extra="ignore")
        async with timeline.at(None) as playback:
            if problem := playback.halted or timeline.too_new:
                raise BadInput("", f"the replay is halted: {problem}")
            if playback.model.offset < 0:
                raise Unknown("", f"the journal has no entries of cluster {quoted(playback.model.cluster)}")
            now = time.time_ns() // 1000 if timeline.source.live else 0
            return playback.model.concern(Permits).listing.page(wanted, query["start"], query["limit"], now).to_json()

    async def _saved(self, timeline: Timeline, moment: int | None, have: int | None) -> Json:
        async with self._saving:
            async with timeline.as_drawn(moment, have) as playback:
                key = playback.model.cluster, playback.model.offset, playback.model.revision, moment or 0
                if found := self._savings.get(key):
                    return found
                copy = SavedModel.of(playback)
            # The copy takes the cursor's place in memory.
            if timeline.is_large:
                timeline.drop_cursor()
            body = (await asyncio.to_thread(savings, key[0], copy.rows())).to_json()
            self._savings[key] = body
            self._reclaim()
            return body


def _failure(status: int, message: str, is_reading_back: bool = False) -> tuple[int, bytes]:
    body = {"success": False, "message": message.encode(errors="replace").decode()}
    return status, orjson.dumps(body | {"readingBack": True} if is_reading_back else body)
