import asyncio
import json
import shlex

import psutil
import pytest

from deadreckon.cluster.actuator.calls import Unsettled
from deadreckon.cluster.providers.hook import ProviderHook
from deadreckon.cluster.providers.provider import LaunchRefused, StartedMachine, UnwantedMachine
from deadreckon.schemas import names
from deadreckon.schemas.base import BadInput
from deadreckon.schemas.pools.commands import MachinesList, NodeCreate
from tests.cluster.support import until

POOL = {"pool": "general", "provider": {"parameters": {"image": "i-1"}}, "reason": "a test"}
LIST = MachinesList(**POOL, asked="2026-01-01T00:00:00Z")
ORDER = NodeCreate(
    **POOL,
    launch="l1",
    type="a b; $(c)",
    zone="a",
    capacity_type="spot",
    price=0.1,
    expires=LIST.asked,
    labels={
        "deadreckon.io/launch": "l1",
        "node.kubernetes.io/instance-type": "t",
        "topology.kubernetes.io/zone": "a",
        "node-role.kubernetes.io/batch": "",
        "team.node-restriction.kubernetes.io/x": "y",
    },
    taints=[{"key": "gpu", "effect": "NoSchedule"}],
)


def hook(script, cluster="east", **options):
    return ProviderHook(shlex.join(["sh", "-c", script, "hook"]), cluster, **options)


def printing(answer):
    return f"printf %s {shlex.quote(json.dumps(answer))}"


async def test_a_request_comes_as_json_and_as_variables_with_none_of_our_secrets(tmp_path, monkeypatch):
    monkeypatch.setenv("DEADRECKON_TOKEN", "secret")
    monkeypatch.chdir(tmp_path)
    script = f'cat > "$1.json"; env > "$1.env"; {printing({"machine": "m", "providerID": "cloud://m"})}'

    def seen(verb):
        lines = (tmp_path / f"{verb}.env").read_text().splitlines()
        variables = dict(line.split("=", 1) for line in lines if line.startswith(("HOOK_", "DEADRECKON_")))
        return json.loads((tmp_path / f"{verb}.json").read_text()), variables

    assert await hook(script).create(None, ORDER) == StartedMachine("m", "cloud://m")
    request, variables = seen("create")
    assert variables == {
        "HOOK_CLUSTER": "east",
        "HOOK_POOL": "general",
        "HOOK_LAUNCH": "l1",
        "HOOK_TYPE": "a b; $(c)",
        "HOOK_ZONE": "a",
        "HOOK_CAPACITY_TYPE": "spot",
        "HOOK_IDEMPOTENCY_KEY": request["idempotencyKey"],
        "HOOK_KUBELET_LABELS": f"deadreckon.io/launch=l1,{names.INSTANCE_TYPE}=t,{names.ZONE}=a",
        "HOOK_KUBELET_TAINTS": "gpu=:NoSchedule",
    }
    assert (request["labels"], request["taints"], request["price"]) == (ORDER.labels, ORDER.taints, 0.1)
    for cluster in ("east", "west"):
        await hook(script, cluster).create(None, ORDER)
        assert (seen("create")[0]["idempotencyKey"] == request["idempotencyKey"]) == (cluster == "east")

    node = {"metadata": {"name": "n"}, "spec": {"providerID": "cloud://m"}}
    await hook(script).delete(None, UnwantedMachine("general", "l1", POOL["provider"], node))
    request, variables = seen("delete")
    named = {"cluster": "east", "pool": "general", "launch": "l1", "node": "n", "providerID": "cloud://m"}
    assert request == {**named, "parameters": {"image": "i-1"}}
    assert variables["HOOK_PROVIDER_ID"] == "cloud://m"


async def test_it_can_refuse_and_list():
    with pytest.raises(LaunchRefused, match="sold out") as refusal:
        await hook(printing({"refused": {"code": "NoCapacity", "message": "sold out"}})).create(None, ORDER)
    assert refusal.value.code == "NoCapacity"
    machines = [{"launch": "l1", "capacityType": "spot"}]
    assert [each.to_json() for each in await hook(printing({"machines": machines})).list(None, LIST)] == machines


@pytest.mark.parametrize(
    ("verb", "script", "problem"),
    [
        ("create", "true", "did not print one JSON object"),
        ("create", printing({}), "should have either `machine` or `refused`"),
        ("create", printing({"machine": "m", "refused": {"code": "X"}}), "should have either"),
        ("create", printing({"machine": "m", "providerId": "x"}), "providerId: is not a known field"),
        ("create", printing({"refused": {"code": "NoCapacity"}}) + "; exit 3", "exited with status 3$"),
        ("create", printing({"error": "denied"}) + "; exit 1", "exited with status 1: denied"),
        ("create", "kill -9 $$", "was ended by signal 9"),
        ("delete", printing({"error": "denied"}), "reported an error: denied"),
        ("list", printing({}), "machines: is required"),
        ("list", printing([]), "should be an object"),
        ("list", printing({"machines": [{"machine": "m"}]}), r"machines\[0\].launch: is required"),
        ("list", "head -c 9000000 /dev/zero; exec sleep 600", "printed more than 8 MiB"),
    ],
)
async def test_anything_else_leaves_the_outcome_unknown(verb, script, problem):
    subject = {"create": ORDER, "list": LIST, "delete": UnwantedMachine("general", "l1", {})}[verb]
    with pytest.raises(Unsettled, match=f"the provider hook's {verb} .*{problem}"):
        await getattr(hook(script), verb)(None, subject)


@pytest.mark.parametrize(
    "script",
    [
        'echo "refused $CLOUD_KEY and hunter-from-a-file" >&2; exit 1',
        'echo "$CLOUD_KEY"',
        printing({"error": "x " * 196 + "hunter-2-key, where the message is cut"}),
        'echo "{\\"refused\\": {\\"code\\": \\"Denied\\", \\"message\\": \\"key $CLOUD_KEY\\"}}"',
        'echo "{\\"refused\\": {\\"code\\": \\"no $CLOUD_KEY\\"}}"',
        printing({"error": f"https://me:hunter@cloud.invalid, Bearer hunter, hunter{'A1' * 20}"}),
    ],
)
async def test_its_credentials_are_not_in_what_is_published(script, monkeypatch, caplog):
    monkeypatch.setenv("CLOUD_KEY", "hunter-2-key")
    with pytest.raises((Unsettled, LaunchRefused)) as failure:
        await hook(script).create(None, ORDER)
    assert "hunter" not in str(failure.value)
    assert len(str(failure.value)) < 500
    assert ("create of l1 wrote: refused $CLOUD_KEY" in caplog.text) == (">&2" in script)


@pytest.mark.parametrize("ending", ["time-out", "shutdown", "success"])
async def test_its_children_end_with_it_unless_it_succeeds(tmp_path, ending):
    def is_alive():
        try:
            return child.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    pid, go = tmp_path / "pid", tmp_path / "go"
    script = f"sleep 600 & echo $! > {pid}; until [ -e {go} ]; do sleep 0.05; done; {printing({'machine': 'm'})}"
    call = asyncio.create_task(hook(script, seconds=2 if ending == "time-out" else 90).create(None, ORDER))
    child = psutil.Process(int(await until(lambda: pid.exists() and pid.read_text(), "the child")))
    if ending == "success":
        go.touch()
        assert (await call).name == "m"
        assert is_alive()
        child.kill()
    elif ending == "time-out":
        with pytest.raises(Unsettled, match="did not finish in 2 s"):
            await call
    else:
        call.cancel()
        await asyncio.wait([call])
    await until(lambda: not is_alive(), "the child ends")


def test_a_hook_that_cannot_run_is_refused_at_the_start():
    with pytest.raises(BadInput, match=r"--provider-hook: '.*' is not a program"):
        ProviderHook("./no-such-program", "east")
