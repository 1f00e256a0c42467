"""`deadreckon view`. There is no decider here to slow down, so the page's replay runs in this process."""

from contextlib import closing

from deadreckon.console.cli import options
from deadreckon.console.cli.running import run
from deadreckon.console.cli.source import with_history
from deadreckon.console.http.listening import parse_listen, serve_routes
from deadreckon.console.page.queries import PageQueries
from deadreckon.console.page.routes import routes_to
from deadreckon.history.history import History
from deadreckon.history.travel.sources import HistoryCopy


@with_history
def command(history: History, listen: options.Listen = options.DEFAULT_LISTEN) -> None:
    """Serve the web page over a history, as it is now, until stopped."""
    parse_listen(listen)
    with closing(HistoryCopy(history)) as recording:
        routes = routes_to(PageQueries(recording, history.cluster).ask)
        run(serve_routes(listen, routes, on_listening=lambda url: print(f"Web page: {url}", flush=True)))
