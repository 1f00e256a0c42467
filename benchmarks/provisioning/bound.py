"""A price that no plan can beat. Needs the extra `benchmarks`."""

import numpy as np
from scipy import sparse
from scipy.optimize import LinearConstraint, milp

from benchmarks.provisioning.inputs import PodMix, TypeCatalogue

# Of the solver's search. Wherever it stops, its bound holds.
_MOST_BRANCHES = 300


def lower_bound(catalogue: TypeCatalogue, mix: PodMix) -> float:
    """Buy whole nodes, but let the nodes of one type pool their capacity, split pods, and ignore zones.

    Every lawful plan is a solution of this program, so none costs less than its optimum.
    """
    daemon = (mix.daemon.cpu_m, mix.daemon.memory_mib, 1)
    capacity = np.array([(each.cpu_m, each.memory_mib, each.pods) for each in catalogue.types]) - daemon
    price = np.array([each.price for each in catalogue.types])
    kept: list[int] = []
    for index in np.argsort(price, kind="stable"):
        if (capacity[index] > 0).all() and not (capacity[kept] >= capacity[index]).all(axis=1).any():
            kept.append(index)
    capacity, price = capacity[kept], price[kept]
    needs = np.array([(group.cpu_m, group.memory_mib, 1) for group in mix.groups])
    replicas = np.array([group.replicas for group in mix.groups])
    per_node = np.minimum(
        (capacity[:, None] // needs).min(axis=2), np.where([g.host_anti_affinity for g in mix.groups], 1, replicas)
    )

    # The variables: the nodes of each type, then the pods of each type and group.
    types, groups = per_node.shape
    each_type = sparse.eye(types)
    pooled = [[-sparse.diags(1.0 * capacity[:, r]), sparse.kron(each_type, needs[None, :, r])] for r in range(3)]
    spread_out = sparse.diags(1.0 * per_node.ravel()) @ sparse.kron(each_type, np.ones((groups, 1)))
    fitting = sparse.bmat([*pooled, [-spread_out, sparse.eye(types * groups)]])
    all_placed = sparse.hstack([np.zeros((groups, types)), sparse.kron(np.ones((1, types)), sparse.eye(groups))])
    result = milp(
        np.concatenate([price, np.zeros(types * groups)]),
        constraints=[LinearConstraint(fitting, ub=0), LinearConstraint(all_placed, lb=replicas, ub=replicas)],
        integrality=np.arange(types * (1 + groups)) < types,
        options={"node_limit": _MOST_BRANCHES},
    )
    return float(result.mip_dual_bound)
