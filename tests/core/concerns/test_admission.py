import pytest

from tests.core.explain.asking import why
from tests.support.story import Story, gone, node, pod


def failed(reason="OutOfcpu", name="first", **fields):
    made = pod(name, on="bad", phase="Failed", **fields)
    made["data"]["status"]["reason"] = reason
    return made


def cluster(**options):
    return Story(node("bad", labels={"fast": "yes"}), node("good", 4), pod("x", 2, on="good"), **options)


@pytest.mark.parametrize("reason", ["OutOfcpu", "OutOfexample.com/gpu", "UnexpectedAdmissionError", "Evicted"])
def test_a_node_that_refuses_a_pod_comes_after_every_other_that_fits(reason):
    fast = {"weight": 100, "preference": {"matchExpressions": [{"key": "fast", "operator": "Exists"}]}}
    likes = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [fast]}}
    story = cluster().at(1, pod("first")).at(2, failed(reason), *(pod(name, affinity=likes) for name in "abc"))
    assert story.placed == {"first": "bad", "a": "good", "b": "good", "c": "bad"}


def test_it_lasts_as_long_as_the_policy_says_from_the_latest_refusal():
    story = cluster(placement={"refusalSeconds": 20}).at(1, failed()).at(10, failed(name="second")).at(11, failed())
    assert story.at(29, pod("a")).at(30, pod("b")).placed == {"a": "good", "b": "bad"}


def test_why_says_so():
    story = cluster().at(1, failed()).at(2, pod("a"))
    assert "bad is offered last: its kubelet refused default/first (OutOfcpu)" in str(why(story, "pod/a"))
    assert "offered last for another" in str(why(story, "node/bad"))


@pytest.mark.parametrize(
    "events",
    [
        lambda: [failed("DeadlineExceeded")],
        lambda: [pod("first", on="bad"), failed("Evicted")],
        lambda: [failed(schedulerName="other")],
        lambda: [failed(created=-3600)],
        lambda: [failed(), gone(node("bad")), node("bad", uid="another machine")],
    ],
)
def test_other_failures_do_not_count(events):
    assert cluster().at(1, *events()).at(2, pod("a")).placed == {"a": "bad"}


def test_under_logic_2_nothing_counts():
    assert cluster(logic=2).at(1, failed()).at(2, pod("a")).placed == {"a": "bad"}


def test_it_is_the_last_node_to_preempt_on_too():
    story = cluster().at(1, failed(), pod("lowest", 8, on="bad", priority=-5), pod("vip", 4, priority=9))
    assert list(story.firsts("pod.evict")) == ["x"]
