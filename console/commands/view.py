"""`deadreckon view`. There is no decider here to slow down, so the page's replay runs in this process."""

from contextlib import closing

from deadreckon.console import options
from deadreckon.console.api.listening import parse_listen, serve_routes
from deadreckon.console.running import run
from deadreckon.console.source import with_history
from deadreckon.console.web.desk import Desk
from deadreckon.console.web.routes import routes_to
from deadreckon.console.web.tapes import Recording
from deadreckon.streams.history import History


@with_history
def command(history: History, listen: options.Listen = options.DEFAULT_LISTEN) -> None:
    """Serve the web page over a history, as it is now, until stopped."""
    parse_listen(listen)
    with closing(Recording(history)) as recording:
        routes = routes_to(Desk(recording, history.cluster).ask)
        run(serve_routes(listen, routes, on_listening=lambda url: print(f"Web page: {url}", flush=True)))
