import asyncio
import contextlib

from deadreckon.console.api.listening import serve_routes
from deadreckon.console.web.desk import Desk
from deadreckon.console.web.routes import routes_to
from deadreckon.console.web.tapes import Recording
from deadreckon.schemas.base import SECOND
from deadreckon.schemas.intake import admit
from deadreckon.schemas.journal import Entry
from deadreckon.streams.history import History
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


@contextlib.asynccontextmanager
async def viewing(history):
    with contextlib.closing(Recording(history)) as recording:
        url = asyncio.get_running_loop().create_future()
        routes = routes_to(Desk(recording, history.cluster).ask)
        server = asyncio.create_task(serve_routes("127.0.0.1:0", routes, on_listening=url.set_result))
        try:
            yield await url
        finally:
            server.cancel()
            await asyncio.wait([server])
