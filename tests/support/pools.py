"""Stories about pools: declaring one, and playing its provider."""

from tests.support.story import event, node, observed

ZONE = "topology.kubernetes.io/zone"
# name: CPUs, price. Each has 4 GiB a CPU.
TYPES = {"s": (2, 0.08), "m": (4, 0.15), "l": (8, 0.31), "xl": (16, 0.66)}


def kind(name, cpu, price, has=None, **fields):
    return {
        "name": name,
        "price": price,
        "allocatable": {"cpu": cpu, "memory": f"{4 * cpu}Gi", **(has or {})},
        **fields,
    }


def pool(name="main", types=None, zones=("a",), **fields):
    types = types or [kind(each, *size) for each, size in TYPES.items()]
    return event("pool.declared", name=name, types=types, zones=list(zones), **fields)


def node_pool(name="main", **spec):
    """The manifest of the same."""
    spec = {key: value for key, value in pool(**spec)["data"].items() if key != "name"}
    return {"apiVersion": "deadreckon.io/v1alpha1", "kind": "NodePool", "metadata": {"name": name}, "spec": spec}


def daemon_set(name, cpu, **spec):
    containers = [{"name": "app", "resources": {"requests": {"cpu": cpu}}, "ports": spec.pop("ports", [])}]
    template = {"spec": {"containers": containers, **spec}}
    return observed("daemonset", name, uid=f"DaemonSet/{name}", spec={"template": template})


def bought(story):
    """The first `node.create` of each launch, in order."""
    firsts = {}
    for command in story.sent("node.create"):
        firsts.setdefault(command.launch, command)
    return list(firsts.values())


def types_bought(story):
    return sorted(each.data["type"] for each in bought(story))


def joins(create, name=None, cpu=None, has=None, **fields):
    """The Node of a `node.create`, by default of one of TYPES and ready."""
    cpu = cpu or TYPES[create.data["type"]][0]
    fields.setdefault("taints", create.taints)
    return node(
        name or create.launch, cpu, labels=create.labels, has={"memory": f"{4 * cpu}Gi", **(has or {})}, **fields
    )


def pool_node(name, type_, zone="a", pool="main", labels=None, **fields):
    """One that was bought before the story began."""
    own = {"deadreckon.io/pool": pool, "deadreckon.io/launch": f"{pool}-{name}", ZONE: zone}
    labels = {**own, "node.kubernetes.io/instance-type": type_, **(labels or {})}
    cpu = TYPES[type_][0]
    return node(name, cpu, labels=labels, has={"memory": f"{4 * cpu}Gi"}, **fields)
