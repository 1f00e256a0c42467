"""`deadreckon why`."""

from typing import Annotated

import typer

from deadreckon.console.cli import options
from deadreckon.console.cli.answers import print_answer
from deadreckon.console.cli.source import collect_garbage_rarely, with_history
from deadreckon.core.explain.answer import Subject
from deadreckon.history.history import History
from deadreckon.history.why import explain


def _checked(context: typer.Context, text: str) -> str:
    """A mistake is named before a long history is read."""
    Subject.parse(text, context.params.get("namespace"))
    return text


Name = Annotated[
    str,
    typer.Argument(
        metavar="KIND/[NAMESPACE/]NAME",
        callback=_checked,
        help="A pod, deployment, statefulset, job, replicaset, daemonset, podgroup, node, pool, launch, room, fleet "
        "or request.",
    ),
]
Namespace = Annotated[
    str | None,
    typer.Option("--namespace", "-n", metavar="NAME", is_eager=True, help="Its namespace, if that is not default."),
]


@with_history
def command(history: History, subject: Name, as_json: options.JsonOutput = False, namespace: Namespace = None) -> None:
    """Explain a pod, workload, node, pool, launch, room, fleet or request at the end of a history, or at --until."""
    collect_garbage_rarely()
    parsed = Subject.parse(subject, namespace)
    print_answer(explain(history, parsed), str(parsed), as_json)
