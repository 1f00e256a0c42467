"""What the stories of launches and audits share."""

from deadreckon.core.buying.market import Market
from tests.support.story import event

NOT_READY = {"conditions": [{"type": "Ready", "status": "False"}]}


def market(story):
    return story.model.concern(Market)


def stages(story):
    return {launch: row.stage for launch, row in market(story).purchases.rows.items()}


def left(story, measure):
    """Of the first stated limit on it."""
    return next(each.left for each in market(story).supply.allowances() if each.measure == measure)


def warnings(story, code):
    return [each.message for each in story.sent("object.warn", code=code) if each.kind == "NodePool"]


def created(create, **fields):
    return event("node.created", launch=create.launch, **fields)


def failed(create, code="Abandoned", **fields):
    return event("node.failed", launch=create.launch, code=code, **fields)


def machines(story, *listed, pool="main"):
    """The answer to the newest request. A machine is its launch id, or its fields."""
    found = [{"launch": each} if isinstance(each, str) else each for each in listed]
    return event("machines.listed", pool=pool, asked=story.sent("machines.list", pool=pool)[-1].asked, machines=found)


def audited(story, *seconds, listing=()):
    for second in seconds:
        story.at(second).at(second, machines(story, *listing))
    return story
