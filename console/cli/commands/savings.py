"""`deadreckon savings`."""

from deadreckon.console.cli import options
from deadreckon.console.cli.answers import print_answer
from deadreckon.console.cli.disputes import checked_final_model
from deadreckon.console.cli.progress import Counter
from deadreckon.console.cli.source import with_history
from deadreckon.history.history import History
from deadreckon.history.savings import savings
from deadreckon.schemas.base import BadInput


@with_history(need="end")
def command(history: History, as_json: options.JsonOutput = False) -> None:
    """Report what consolidation would save if it ran to the end, on unlabelled nodes too. Nothing is changed."""
    model = checked_final_model(history)
    if not model.state.nodes:
        raise BadInput("", "the source has no nodes; try `kubectl get nodes,pods,pdb,pvc,pv -A -o json`")
    with Counter("nodes tried") as counter:
        answer = savings(model.cluster, model.rows(), counter.add)
    print_answer(answer, "Savings", as_json)
