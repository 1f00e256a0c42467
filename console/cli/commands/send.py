"""`deadreckon send`: events from files to their topics."""

import sys
from typing import Annotated

import orjson
import typer

from deadreckon.console.cli import options
from deadreckon.console.cli.progress import Counter
from deadreckon.console.cli.publishing import publish
from deadreckon.console.cli.running import finish
from deadreckon.history.files import read_events
from deadreckon.schemas.base import BadInput, Json, format_time
from deadreckon.schemas.events import EVENTS
from deadreckon.schemas.intake import Admitted
from deadreckon.schemas.objects import trim
from deadreckon.streams.limits import MAX_EVENT_BYTES
from deadreckon.streams.records import check_nesting


def command(
    files: Annotated[
        list[str], typer.Argument(metavar="FILE...", help="Events or kubectl output; - is standard input.")
    ],
    broker: options.Broker,
    cluster: options.Cluster = options.DEFAULT_CLUSTER,
    prefix: options.Prefix = options.DEFAULT_PREFIX,
) -> None:
    """Produce events to their topics. Nothing is sent unless every file is valid.

    --cluster is for events that name none. Kubernetes objects are trimmed to the fields that deadreckon reads.
    """
    connection = options.connect(broker, prefix, wait=False)
    events = []
    with Counter("events read") as counter:
        for path in files:
            for number, (event, admitted) in enumerate(read_events(path, cluster), start=1):
                try:
                    events.append((admitted.cluster, _to_send(event, admitted)))
                except BadInput as error:
                    raise BadInput("", f"{path}, event {number}: {error}") from None
                counter.add(1)
    sent = 0
    with Counter(f"of {len(events):,} events sent") as counter:

        def count(more: int) -> None:
            nonlocal sent
            sent += more
            counter.add(more)

        try:
            finish(publish(connection, events, count))
        finally:
            if 0 < sent < len(events):
                print(f"Stopped after {sent:,} of {len(events):,} events.", file=sys.stderr)
    print(f"Sent {sent:,} event{'' if sent == 1 else 's'}.")


def _to_send(event: Json, admitted: Admitted) -> Json:
    kind = EVENTS[event["type"]].kind
    outgoing = {"type": event["type"], "data": trim(kind, event["data"]) if kind else admitted.fact["data"]}
    if admitted.time is not None:
        outgoing["time"] = format_time(admitted.time)
    # It may travel in an array, which is one level more.
    check_nesting([outgoing])
    if (size := len(orjson.dumps(outgoing))) > MAX_EVENT_BYTES:
        raise BadInput("", f"{size} bytes is above the limit of {MAX_EVENT_BYTES}")
    return outgoing
