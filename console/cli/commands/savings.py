"""`deadreckon savings`."""

from deadreckon.console.cli import options
from deadreckon.console.cli.answers import print_answer
from deadreckon.console.cli.disputes import checked_final_model
from deadreckon.console.cli.progress import Counter
from deadreckon.console.cli.source import PolicyFile, with_history
from deadreckon.history.files import read_policy
from deadreckon.history.history import History
from deadreckon.history.savings import savings
from deadreckon.schemas.base import BadInput, quoted


@with_history(need="end")
def command(history: History, as_json: options.JsonOutput = False, policy: PolicyFile = None) -> None:
    """Report what consolidation would save if it ran to the end, on unlabelled nodes too. Nothing is changed."""
    other_policy = None if policy is None else read_policy(policy)
    model = checked_final_model(history)
    state = model.state
    if not (state.nodes or state.cluster.live):
        raise BadInput("", "the source has no nodes; try `kubectl get nodes,pods,pdb,pvc,pv -A -o json`")
    if not (state.nodes or state.lists.complete("Node")):
        raise BadInput(
            "", f"the nodes of cluster {quoted(model.cluster)} have not been listed; is its watcher running?"
        )
    with Counter("nodes tried") as counter:
        answer = savings(model.cluster, model.rows(), counter.add, other_policy)
    print_answer(answer, "Savings", as_json)
