"""PodDisruptionBudgets."""

from deadreckon.schemas.base import Int64, Json, Schema
from deadreckon.schemas.kinds.kind import Kind
from deadreckon.schemas.kinds.metadata import Int32, KubeObject, ObjectFact, identity_of
from deadreckon.schemas.kinds.selectors import LabelSelector, Selector, selector_of


class BudgetSpec(Schema):
    selector: LabelSelector | None = None


class BudgetStatus(Schema):
    disruptions_allowed: Int32 = 0
    observed_generation: Int64 | None = None


class PodDisruptionBudget(KubeObject):
    spec: BudgetSpec = BudgetSpec.model_construct()
    status: BudgetStatus = BudgetStatus.model_construct()


class BudgetFact(ObjectFact):
    namespace: str
    selector: Selector | None
    allowed: int


def _fact(budget: PodDisruptionBudget, _: Json) -> BudgetFact:
    namespace = budget.metadata.namespace or "default"
    observed = budget.status.observed_generation
    # The Eviction API allows nothing while the status lags the spec.
    stale = observed is not None and observed < budget.metadata.generation
    return {
        **identity_of(budget.metadata, namespace),
        "namespace": namespace,
        "selector": selector_of(budget.spec.selector),
        "allowed": 0 if stale else budget.status.disruptions_allowed,
    }


BUDGET = Kind(
    name="PodDisruptionBudget",
    word="pdb",
    api_versions=("policy/v1", "policy/v1beta1"),
    plural="poddisruptionbudgets",
    model=PodDisruptionBudget,
    fact=BudgetFact,
    to_fact=_fact,
    # It covers every pod of its namespace, and allows nothing.
    stand_ins=lambda _: [{"spec": {"selector": {}}}],
)
