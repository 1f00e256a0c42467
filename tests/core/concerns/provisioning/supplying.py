"""What the stories of plans, launches and audits share."""

from deadreckon.core.buying.market import Market
from deadreckon.core.concerns.provisioning.concern import Provisioning
from tests.support.pools import ZONE, bought, joins
from tests.support.story import event, pod

HOST = "kubernetes.io/hostname"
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


def replicas(app, count, cpu=1, **spec):
    return [pod(f"{app}-{n}", cpu, labels={"app": app}, owner=f"ReplicaSet/{app}", **spec) for n in range(count)]


def of_app(app, key=HOST):
    return {"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}}


def apart(app, key=HOST):
    return {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [of_app(app, key)]}}}


def near(app, key=HOST):
    return {"affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [of_app(app, key)]}}}


def spread(app, key=ZONE, when="DoNotSchedule", skew=1):
    return {"topologySpreadConstraints": [{"maxSkew": skew, "whenUnsatisfiable": when, **of_app(app, key)}]}


def all_join(story, second=20):
    return story.at(second, *map(joins, bought(story)))


def why_not(story, name):
    return story.model.concern(Provisioning).market.planner.why_not(story.model.state.pods[name])
