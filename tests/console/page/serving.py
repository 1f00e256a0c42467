import asyncio
import contextlib
from dataclasses import replace

from deadreckon.console.http.listening import serve_routes
from deadreckon.console.page.queries import PageQueries
from deadreckon.console.page.routes import routes_to
from deadreckon.history.history import History
from deadreckon.history.replay import replay
from deadreckon.history.travel.sources import HistoryCopy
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
