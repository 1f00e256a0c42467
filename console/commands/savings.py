"""`deadreckon savings`."""

from deadreckon.console import options
from deadreckon.console.answers import print_answer
from deadreckon.console.progress import Counter
from deadreckon.console.source import with_history
from deadreckon.core.explain.savings import savings
from deadreckon.schemas.base import BadInput
from deadreckon.streams.history import History
from deadreckon.streams.replay import final_model


@with_history(need="end")
def command(history: History, as_json: options.JsonOutput = False) -> None:
    """Report what consolidation would save if it ran to the end, on unlabelled nodes too. Nothing is changed."""
    model = final_model(history)
    if not model.state.nodes:
        raise BadInput("", "the source has no nodes; try `kubectl get nodes,pods,pdb,pvc,pv -A -o json`")
    with Counter("nodes tried") as counter:
        answer = savings(model.cluster, model.rows(), counter.add)
    print_answer(answer, "Savings", as_json)
