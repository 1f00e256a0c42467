import pytest

from tests.core.explain.asking import why
from tests.support.story import Story, gone, node, pod


def daemon(name="agent", cpu=1, pin="n1", **fields):
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [pin]}]}
    pinned = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}}
    return pod(name, cpu, affinity=pinned, **{"owner": f"DaemonSet/{name}", "schedulerName": "other", **fields})


def backlog(**options):
    return Story(pod("a", 2), pod("b", 2), **options)


def test_a_pending_daemon_keeps_its_space_on_a_node_that_joins():
    story = backlog().at(1, daemon()).at(2, node("n1", 4)).at(5000)
    assert (story.placed, story.cpu("n1")) == ({"a": "n1"}, 3000)
    assert "Space is kept for it there" in str(why(story, "pod/agent"))
    assert story.at(5001, daemon(on="n1")).cpu("n1") == 3000


def test_under_logic_2_it_does_not():
    assert len(backlog(logic=2).at(1, daemon(), node("n1", 4)).placed) == 2


@pytest.mark.parametrize("ending", [lambda: gone(daemon()), lambda: daemon(terminating=True), lambda: daemon(cpu=0)])
def test_its_space_is_given_back(ending):
    assert backlog().at(1, daemon(), node("n1", 4)).at(9, ending()).firsts("pod.bind") == {"a": 1, "b": 9}


@pytest.mark.parametrize(
    "unfit",
    [
        {"cpu": 5},
        {"nodeSelector": {"gpu": "yes"}},
        {"ports": [{"containerPort": 80, "hostPort": 80}]},
        {"schedulingGates": [{"name": "theirs"}]},
        {"owner": "Job/agent"},
        {"pin": "n2"},
    ],
)
def test_a_pod_that_can_never_run_there_keeps_nothing(unfit):
    resident = daemon("proxy", 0, on="n1", ports=[{"containerPort": 80, "hostPort": 80}])
    assert len(backlog().at(1, resident, daemon(**unfit), node("n1", 4)).placed) == 2


def test_a_daemon_gathers_space_on_a_full_node_but_not_for_ever():
    full = node("n1", 4), pod("x", 2, on="n1"), pod("y", 2, on="n1"), daemon(cpu=3), pod("a", 2)
    assert Story(*full).at(5, gone(pod("x"))).at(9, gone(pod("y"))).at(900).placed == {}
    assert Story(*full).at(5, gone(pod("x"))).at(900).firsts("pod.bind") == {"a": 605}


def test_of_two_daemons_that_do_not_both_fit_the_more_important_counts():
    assert Story(node("n1", 4), daemon("a", 2), daemon("z", 3, priority=5)).cpu("n1") == 3000


def test_a_daemon_of_ours_is_counted_once_and_is_not_overtaken():
    story = backlog().at(1, daemon(cpu=2, schedulerName="deadreckon", priority=-1), node("n1", 4)).at(100)
    assert (story.placed, story.cpu("n1")) == ({"a": "n1", "agent": "n1"}, 4000)


def test_a_daemon_of_ours_takes_space_as_soon_as_it_is_freed():
    story = Story(node("n1", 4), pod("x", 4, on="n1"), daemon(cpu=3, schedulerName="deadreckon"))
    assert story.at(7, gone(pod("x"))).firsts("pod.bind") == {"agent": 7}


def test_a_daemon_of_ours_evicts_no_more_than_it_needs():
    pods = (pod(f"x{n}", on="n1") for n in range(4))
    story = Story(node("n1", 4), *pods, daemon(schedulerName="deadreckon", priority=9)).at(40)
    assert (len(story.firsts("pod.evict")), story.cpu("n1")) == (1, 5000)
