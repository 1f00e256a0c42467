"""Ask about a story. Every question is also a test that explaining leaves the model as it was."""

from deadreckon.core.explain.answer import Subject
from deadreckon.core.explain.decisions import reconcile
from deadreckon.core.explain.inquiry import Inquiry
from deadreckon.core.model import Model
from deadreckon.schemas.stored.entry import Entry


def why(story, subject):
    inquiry, model = Inquiry(Subject.parse(subject)), Model("test", plugins=story.plugins)
    inquiry.trace(model)
    ids = []
    for entry in story.entries:
        commands = model.step(Entry.decode(entry.encode(), entry.offset))
        inquiry.evidence.note(entry, reconcile(commands, commands, True))
        ids += [(command.id, command.data) for command in commands]
    assert ids == [(sent.id, sent.data) for sent in story.commands]
    answer = inquiry.answer(model).to_json()
    assert fingerprint(model) == fingerprint(story.model)
    return answer


def fingerprint(model):
    """Its rows, and the ledger that trials work on."""
    ledger = model.state.ledger
    free = {name: ledger.free()[ledger.row("cpu"), slot] for name, slot in ledger.grid.slots.items()}
    loads = sorted((owner.full_name, profile.key, node) for owner, (profile, node, _) in ledger.loads.items())
    nodes = {
        name: (fact["labels"], fact["allocatable"], len(fact["taints"])) for name, fact in ledger.grid.facts.items()
    }
    return dict(model.rows()), free, loads, nodes, ledger.closed


def steps(answer):
    return {remedy["change"]: remedy["steps"] for remedy in answer["remedies"]}


def in_the_way(answer):
    return [(pod["pod"], pod["standing"]) for group in answer["blockers"] for pod in group["pods"]]


def said(answer):
    """Everything in its sections."""
    return repr(answer["sections"])
