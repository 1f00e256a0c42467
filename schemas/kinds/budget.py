"""PodDisruptionBudgets."""

from typing import Annotated, NotRequired

from deadreckon.schemas.base import Int64, Json, Schema
from deadreckon.schemas.kinds.kind import Kind
from deadreckon.schemas.kinds.metadata import Int32, KubeObject, ObjectFact, identity_of
from deadreckon.schemas.kinds.selectors import LabelSelector, Selector, selector_of
from deadreckon.schemas.stored.fields import Since


class BudgetSpec(Schema):
    selector: LabelSelector | None = None
    # Each is a count or a percentage.
    min_available: str = ""
    max_unavailable: str = ""
    unhealthy_pod_eviction_policy: str = ""


class BudgetStatus(Schema):
    disruptions_allowed: Int32 = 0
    current_healthy: Int32 = 0
    desired_healthy: Int32 = 0
    expected_pods: Int32 = 0
    observed_generation: Int64 | None = None


class PodDisruptionBudget(KubeObject):
    spec: BudgetSpec = BudgetSpec.model_construct()
    status: BudgetStatus = BudgetStatus.model_construct()


class BudgetFact(ObjectFact):
    namespace: str
    selector: Selector | None
    allowed: int
    # It would allow no eviction even if all its pods were ready.
    allowsNothing: NotRequired[Annotated[bool, Since(3)]]
    # The Eviction API lets a pod that is not ready go without spending `allowed`.
    freesUnready: NotRequired[Annotated[bool, Since(3)]]


def _fact(budget: PodDisruptionBudget, _: Json) -> BudgetFact:
    namespace = budget.metadata.namespace or "default"
    spec, status = budget.spec, budget.status
    observed = status.observed_generation
    # The Eviction API allows nothing while the status lags the spec.
    stale = observed is not None and observed < budget.metadata.generation
    identity = identity_of(budget.metadata, namespace)
    fact: BudgetFact = {
        "name": identity["name"],
        "uid": identity["uid"],
        "version": identity["version"],
        "namespace": namespace,
        "selector": selector_of(spec.selector),
        "allowed": 0 if stale else status.disruptions_allowed,
    }
    needs_every_pod = not stale and status.desired_healthy >= status.expected_pods > 0
    if needs_every_pod or spec.max_unavailable in ("0", "0%") or spec.min_available == "100%":
        fact["allowsNothing"] = True
    if spec.unhealthy_pod_eviction_policy == "AlwaysAllow" or status.current_healthy >= status.desired_healthy > 0:
        fact["freesUnready"] = True
    return fact


BUDGET = Kind(
    name="PodDisruptionBudget",
    word="pdb",
    api_versions=("policy/v1", "policy/v1beta1"),
    plural="poddisruptionbudgets",
    model=PodDisruptionBudget,
    fact=BudgetFact,
    to_fact=_fact,
    # It covers every pod of its namespace, and allows nothing.
    stand_in=lambda _: {"spec": {"selector": {}}},
)
