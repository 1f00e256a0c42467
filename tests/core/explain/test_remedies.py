import pytest

from tests.core.explain.asking import steps, why
from tests.support.story import Story, gone, node, pod

PORT = [{"containerPort": 1, "hostPort": 80}]
GPU = "nvidia.com/gpu"


def tainted(name, key, value="", **fields):
    return node(name, taints=[{"key": key, "value": value, "effect": "NoSchedule"}], **fields)


def advice(*cluster, cpu=4, **spec):
    return why(Story(*cluster).at(1, pod("p", cpu, **spec)), "pod/p")


def daemon(cpu, **spec):
    return pod("agent", cpu, on="n", owner="DaemonSet/agent", **spec)


def test_a_new_node_is_large_enough_for_its_daemons_too():
    assert steps(advice(node("n", 5), daemon(2)))["new node"] == ["add a node like n, but with cpu 6 (2 for daemons)"]
    assert steps(advice(node("n", 6), daemon(2), pod("app", on="n")))["new node"] == ["add a node like n"]


def test_a_daemon_that_is_still_pending_counts_for_a_new_node_too():
    terms = [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n"]}]}]
    pinned = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}
    agent = pod("agent", 2, owner="DaemonSet/agent", schedulerName="default-scheduler", affinity=pinned)
    assert steps(advice(node("n", 5), agent))["new node"] == ["add a node like n, but with cpu 6 (2 for daemons)"]


def test_a_port_that_a_daemon_holds_is_freed_neither_by_a_new_node_nor_by_removing_it():
    assert steps(advice(node("n"), daemon(1, ports=PORT), ports=PORT)) == {"pod": ["give up its host ports"]}


@pytest.mark.parametrize(
    "key",
    [
        "node-role.kubernetes.io/control-plane",
        "ToBeDeletedByClusterAutoscaler",
        "karpenter.sh/disrupted",
        "node.kubernetes.io/disk-pressure",
    ],
)
def test_a_taint_of_the_system_is_never_advised_away(key):
    assert list(steps(advice(tainted("n", key)))) == ["new node"]


@pytest.mark.parametrize("key", [GPU, "dedicated", "deadreckon.io/dedicated", "deadreckon.io/disrupted", "team"])
def test_a_reserved_node_comes_after_any_other_change(key):
    assert advice(tainted("n", key))["remedies"][0]["change"] == "new node"
    full = node("full", 4), *(pod(f"a{i}", on="full") for i in range(4))
    assert advice(tainted("n", key), *full)["remedies"][0]["steps"] == ["add a node like full"]
    assert steps(advice(tainted("n", key), *full))["cluster"][0].startswith("remove or move default/a0")


def test_a_pod_that_the_node_is_reserved_for_is_told_to_tolerate_it():
    found = advice(tainted("n", GPU, has={GPU: 1}), wants={GPU: 1})
    assert found["remedies"][0]["steps"] == [f"tolerate {GPU}:NoSchedule"]
    found = advice(tainted("n", "dedicated", "db", labels={"dedicated": "db"}), nodeSelector={"dedicated": "db"})
    assert found["remedies"][0]["steps"] == ["tolerate dedicated=db:NoSchedule"]


def test_a_terminating_pod_is_waited_for_and_not_named():
    cluster = node("n", 4), pod("old", 2, on="n", terminating=True, ports=PORT), pod("app", 2, on="n")
    waiting = "wait for 1 terminating pod to go"
    assert steps(advice(*cluster, cpu=2))["cluster"] == [waiting]
    assert steps(advice(*cluster, cpu=0, ports=PORT))["cluster"] == [waiting]
    assert steps(advice(*cluster))["cluster"] == [waiting, "remove or move default/app"]


def test_space_that_is_kept_for_a_moved_pod_is_not_offered():
    moved = pod("moved", 3, on="old", owner="ReplicaSet/web")
    opted_in = {"deadreckon.io/consolidate": "true"}
    story = Story(node("old", 3, labels=opted_in), node("n", 4), moved).at(61)
    taint = {"key": "deadreckon.io/disrupted", "value": story.sent("node.cordon")[0].plan, "effect": "NoSchedule"}
    story.at(62, node("old", 3, labels=opted_in, taints=[taint])).at(80).at(81, gone(moved)).at(82, pod("p", 4))
    assert story.cpu("n") == 3000
    assert "cluster" not in steps(why(story, "pod/p"))
