"""`deadreckon send`: events from files to their topics."""

import sys
from typing import Annotated

import typer

from deadreckon.console.cli import options
from deadreckon.console.cli.progress import Counter
from deadreckon.console.cli.publishing import check_sendable, publish
from deadreckon.console.cli.running import finish
from deadreckon.history.files import EventReader
from deadreckon.schemas.base import BadInput, Json
from deadreckon.schemas.fleet_objects import MANIFEST_SOURCE
from deadreckon.schemas.intake import Admitted, trimmed_event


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
    events, reader = [], EventReader(cluster)
    with Counter("events read") as counter:
        for path in files:
            for number, (event, admitted) in enumerate(reader.events_at(path), start=1):
                if event.get("source") == MANIFEST_SOURCE:
                    # Its env values would reach Kafka, and it would displace the Fleet that is applied in Kubernetes.
                    reader.notes.add("Fleet manifests are not sent: apply them with kubectl, or write fleet.declared.")
                    continue
                try:
                    events.append((admitted.cluster, event_to_send(event, admitted)))
                except BadInput as error:
                    raise BadInput("", f"{path}, event {number}: {error}") from None
                counter.add(1)
    for note in reader.notes.sentences():
        print(note, file=sys.stderr)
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


def event_to_send(event: Json, admitted: Admitted) -> Json:
    outgoing = trimmed_event(event, admitted)
    check_sendable(outgoing)
    return outgoing
