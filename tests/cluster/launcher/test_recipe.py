import pytest

from deadreckon.cluster.launcher.recipe import Recipe, split_command
from deadreckon.schemas.base import BadInput
from deadreckon.schemas.concerns.launches import VmLaunch


def launch(name="build", **changes):
    pod = {"namespace": "ci", "name": name, "uid": f"{name}-7c1e9a40", "node": "mac-1", "reason": "a slot is free"}
    vm = {"launcher": True, "graceSeconds": 30, "image": "images.test/macos:15@sha256:ab", "cpu": 2500, "memory": 2**33}
    return VmLaunch.model_validate({**pod, **vm, **changes})


def test_values_go_in_as_whole_arguments():
    prepare = split_command("--prepare", "tart set 'my {pod}' --cpu {cpu} --memory={memory}")
    plan = Recipe(["tart", "run", "{image}", "{namespace}", "{millicpu}", "{memoryBytes}"], [prepare]).plan(launch(), 0)
    assert plan.prepare == [["tart", "set", "my build", "--cpu", "3", "--memory=8192"]]
    assert plan.main == ["tart", "run", "images.test/macos:15@sha256:ab", "ci", "2500", "8589934592"]


def test_two_pods_of_one_name_get_two_vm_names():
    recipe = Recipe(["run", "{name}"])
    assert [recipe.plan(launch(uid=uid), 0).main[1] for uid in ("aaaaaaaa-1", "bbbbbbbb-1")] == [
        "build-aaaaaaaa",
        "build-bbbbbbbb",
    ]


@pytest.mark.parametrize(
    "image", ["--dir=x", "-v", "@args", "a b", "a;b", "$(x)", "/disk", "a/../b", "a\n", "{uid}", ""]
)
def test_a_value_that_could_mean_more_than_itself_runs_nothing(image):
    plan = Recipe(["run", "{name}"], cleanup=[["forget", "{image}"]]).plan(launch(image=image), 0)
    assert plan.refusal.startswith("{image}: ")
    assert (plan.main, plan.cleanup) == ([], [])


def test_a_value_that_no_command_uses_is_not_judged():
    assert Recipe(["run", "{pod}"]).plan(launch(image="-x", memory=0), 0).main == ["run", "build"]


def test_other_braces_are_left_alone():
    assert Recipe(["run", "{{name}}", "${HOME}", '{"a": 1}', "{}"]).plan(launch(), 0).main[1:] == [
        "{name}",
        "${HOME}",
        '{"a": 1}',
        "{}",
    ]


@pytest.mark.parametrize(
    ("make", "said"),
    [
        (lambda: Recipe(["run", "{nmae}"]), "{nmae} is not a placeholder"),
        (lambda: Recipe(["{image}"]), "choose the program"),
        (lambda: Recipe(["run"], [[]]), "empty"),
        (lambda: split_command("--prepare", "a && b"), "repeat --prepare"),
        (lambda: split_command("--prepare", "a 'b"), "no closing quotation"),
    ],
)
def test_a_bad_command_is_refused_at_the_start(make, said):
    with pytest.raises(BadInput, match=said):
        make()
