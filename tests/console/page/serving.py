import asyncio
import contextlib
from dataclasses import replace

from deadreckon.console.http.listening import serve_routes
from deadreckon.console.page.queries import PageQueries
from deadreckon.console.page.routes import routes_to
from deadreckon.history.history import History
from deadreckon.history.replay import replay, starting_model
from deadreckon.history.travel.sources import HistoryCopy, Origin
from deadreckon.schemas.base import SECOND
from deadreckon.schemas.intake import admit
from deadreckon.schemas.stored.entry import Entry
from tests.support.story import EPOCH


def at(second):
    return EPOCH + round(second * SECOND)


def history_of(*moments):
    """Each moment is a second and its events."""
    entries = [
        Entry("test", offset, at(second), [admit(each).fact for each in events])
        for offset, (second, *events) in enumerate(moments)
    ]
    return History("test", lambda: (Entry.decode(entry.encode(), entry.offset) for entry in entries))


def recorded(*moments):
    """As `history_of`, but its commands were sent."""
    history = history_of(*moments)
    return replace(history, commands=[each for _, commands in replay(history) for each in commands].__iter__)


class Snapshotted(HistoryCopy):
    """As a live journal is: the head starts from the last of its snapshots, and the rest must be read back."""

    live = True

    def __init__(self, history, snapshots=4):
        super().__init__(history)
        self._snapshots, model = [], starting_model(history)
        every = sum(1 for _ in history.entries()) // (snapshots + 1) + 1
        for number, (entry, _) in enumerate(replay(history, model), 1):
            if number % every == 0:
                self._snapshots.append(Origin(list(model.rows()), entry.offset + 1, model.time))

    async def origin(self, time):
        earlier = [each for each in self._snapshots if time is not None and each.time <= time]
        return earlier[-1] if earlier else await super().origin(time)


class Growing(HistoryCopy):
    """A live journal, of which the test lets more and more be seen."""

    live = True

    def __init__(self, history, end):
        super().__init__(history)
        self.end = end

    async def entries(self, position):
        async for entry in super().entries(position):
            if entry.offset < self.end:
                yield entry


@contextlib.asynccontextmanager
async def viewing(history):
    with contextlib.closing(HistoryCopy(history)) as recording:
        async with serving(PageQueries(recording, history.cluster)) as url:
            yield url


@contextlib.asynccontextmanager
async def serving(queries):
    url = asyncio.get_running_loop().create_future()
    server = asyncio.create_task(serve_routes("127.0.0.1:0", routes_to(queries.ask), on_listening=url.set_result))
    try:
        yield await url
    finally:
        server.cancel()
        await asyncio.wait([server])
