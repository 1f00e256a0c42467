"""Pods as a real API server stores them, with its defaults, and what the launcher makes of them."""

import asyncio
import base64
import itertools
import subprocess
from dataclasses import replace

import pytest

from deadreckon.cluster.launcher import guest
from deadreckon.cluster.launcher.admission import PodAdmission, RefusedPod
from deadreckon.cluster.launcher.environment import HostFacts
from deadreckon.cluster.launcher.guest import IP_PLACEHOLDER
from deadreckon.cluster.launcher.host_folders import HostFolders
from deadreckon.cluster.launcher.machines import Vm
from deadreckon.cluster.launcher.records import Progress, VmPlan
from deadreckon.cluster.launcher.tart import with_shares
from deadreckon.schemas.base import BadInput
from tests.cluster.launcher.test_launcher import api as api
from tests.support import manifests

pytestmark = pytest.mark.integration

PLAN = VmPlan("u", "default/build", 0, main=["vm"], exec=["env"], ip=["ip"])
OTHER = {"name": "other", "image": "other"}
_numbers = itertools.count()


def stored(kube, spec=None, **container):
    pod = manifests.pod("build", labels={"branch": "main"}, **(spec or {}))
    pod["spec"]["containers"][0] |= {"command": ["make"], **container}
    return kube.call("POST", "/api/v1/namespaces/default/pods?dryRun=All", pod)


@pytest.fixture
def source(kube):
    """The name of both a Secret and a ConfigMap."""
    name = f"admission-{next(_numbers)}"
    data = {"TOKEN": base64.b64encode(b"made-up $(COLOR)").decode()}
    for plural, held in (("secrets", data), ("configmaps", {"COLOR": "red", "odd.name": "x"})):
        kube.call("POST", f"/api/v1/namespaces/default/{plural}", {"metadata": {"name": name}, "data": held})
    return name


def variable(variable_name, kind, **reference):
    return {"name": variable_name, "valueFrom": {kind: reference}}


async def test_the_environment_is_resolved_as_the_kubelet_does(kube, api, source):
    pod = stored(
        kube,
        command=["make", "$(COLOR)", "$$(COLOR)"],
        args=["$(UNSET)", "$(CI_TOKEN2", "$(SHADOWED)"],
        resources={"requests": {"cpu": "1500m"}},
        envFrom=[
            {"secretRef": {"name": source}, "prefix": "CI_"},
            {"configMapRef": {"name": "absent", "optional": True}},
        ],
        env=[
            {"name": "EARLY", "value": "$(COLOR)"},
            variable("COLOR", "configMapKeyRef", name=source, key="COLOR"),
            {"name": "HEADER", "value": "Bearer $(CI_TOKEN)"},
            variable("SHADOWED", "secretKeyRef", name=source, key="TOKEN"),
            {"name": "SHADOWED"},
            variable("NO_KEY", "secretKeyRef", name=source, key="absent", optional=True),
            variable("POD", "fieldRef", fieldPath="metadata.name"),
            variable("BRANCH", "fieldRef", fieldPath="metadata.labels['branch']"),
            variable("IP", "fieldRef", fieldPath="status.podIP"),
            variable("CORES", "resourceFieldRef", resource="requests.cpu"),
            variable("MIB", "resourceFieldRef", resource="limits.memory", divisor="1Mi"),
        ],
    )
    job = (await PodAdmission(api, HostFacts({"memory": "2Gi"})).admit(pod, PLAN)).job
    assert job.command == ["make", "red", "$(COLOR)", "$(UNSET)", "$(CI_TOKEN2", ""]
    assert job.environment == {
        "CI_TOKEN": "made-up $(COLOR)",
        "EARLY": "$(COLOR)",
        "COLOR": "red",
        "HEADER": "Bearer made-up $(COLOR)",
        "SHADOWED": "",
        "POD": "build",
        "BRANCH": "main",
        "IP": IP_PLACEHOLDER,
        "CORES": "2",
        "MIB": "2048",
    }
    assert set(job.secrets) == {"made-up $(COLOR)"}
    assert "made-up" not in repr(job)


async def test_an_environment_that_cannot_be_had_fails_the_pod_by_name(kube, api, source):
    token = variable("TOKEN", "secretKeyRef", name=source, key="TOKEN")
    doubling = [{"name": "A", "value": "x" * 1024}, *[{"name": "A", "value": "$(A)$(A)"}] * 40]
    cases = {
        "env[A]: there is no Secret 'absent'": {"env": [variable("A", "secretKeyRef", name="absent", key="a")]},
        f"env[A]: Secret '{source}' has no key 'a'": {"env": [variable("A", "secretKeyRef", name=source, key="a")]},
        "envFrom[0]: the VM's shell cannot set a variable named 'odd.name'": {
            "envFrom": [{"configMapRef": {"name": source}}]
        },
        "args[0]: $(URL) would put a Secret in an argument list": {
            "env": [token, {"name": "URL", "value": "$(TOKEN)@host"}],
            "args": ["$(URL)"],
        },
        "env[A]: the value has a NUL byte": {"env": [{"name": "A", "value": "\0"}]},
        "env[A]: it expands to more than 1 MiB": {"env": doubling},
        "env[A]: status.podIP needs a launcher with --ip": {
            "env": [variable("A", "fieldRef", fieldPath="status.podIP")]
        },
    }
    for said, container in cases.items():
        refused = await PodAdmission(api).admit(stored(kube, **container), replace(PLAN, ip=[]))
        assert (refused.reason, refused.message[: len(said)]) == ("CreateContainerConfigError", said)


async def test_what_the_launcher_cannot_do_is_named(kube, api):
    probe = {"exec": {"command": ["true"]}}
    of_pod = {
        "initContainers": [OTHER],
        "hostNetwork": True,
        "hostname": "builder",
        "hostAliases": [{"ip": "192.0.2.1", "hostnames": ["a"]}],
        "securityContext": {"runAsUser": 0},
        "automountServiceAccountToken": True,
        "readinessGates": [{"conditionType": "example.com/ready"}],
        "dnsConfig": {"searches": ["example.com"]},
    }
    of_container = {
        "livenessProbe": probe,
        "lifecycle": {"preStop": probe},
        "securityContext": {"runAsUser": 0},
        "tty": True,
        "imagePullPolicy": "Never",
        "terminationMessagePath": "/result",
    }
    volumes = [{"name": "scratch", "emptyDir": {}}]
    pod = stored(kube, {**of_pod, "volumes": volumes}, **of_container, ports=[{"containerPort": 22}])
    pod["spec"] |= {"fromALaterRelease": 1, "hostUsers": False, "containers": [*pod["spec"]["containers"], OTHER]}
    refused = await PodAdmission(api).admit(pod, PLAN)
    assert set(refused.message.removeprefix("the launcher does not support ").split(", ")) == {
        *(f"spec.{key}" for key in (*of_pod, "volumes[scratch].emptyDir", "fromALaterRelease", "hostUsers")),
        *(f"spec.containers[0].{key}" for key in (*of_container, "ports[0].hostPort")),
        "spec.containers[1]",
    }


async def test_no_pod_gets_a_vm_in_which_its_program_would_not_run(kube, api):
    admit = PodAdmission(api).admit
    assert "needs a launcher with --exec" in (await admit(stored(kube), replace(PLAN, exec=[]))).message
    assert "args without a command" in (await admit(stored(kube, command=None, args=["a"]), PLAN)).message
    assert "spec.initContainers" in (await admit(stored(kube, {"initContainers": [OTHER]}, command=None), PLAN)).message
    assert (await admit(stored(kube, {"hostname": "a"}, command=None), PLAN)).plan == PLAN


async def test_kubernetes_own_additions_fail_no_job(kube, api):
    pod = stored(kube, {"hostname": "build-0", "annotations": {"batch.kubernetes.io/job-completion-index": "0"}})
    assert pod["spec"]["volumes"][0]["name"].startswith("kube-api-access-")
    assert (await PodAdmission(api).admit(pod, PLAN)).job.command == ["make"]


async def test_only_allowed_host_folders_are_shared(kube, api, tmp_path):
    cache, tools, private = (tmp_path / name for name in ("cache", "tools", "cache-private"))
    for folder in (cache, tools, private):
        folder.mkdir()
    (cache / "link").symlink_to(private)
    allowed = HostFolders([cache], [tools])

    async def admit(path, kind="", folders=with_shares(allowed), **mount):  # noqa: B008
        volumes = [{"name": "v", "hostPath": {"path": str(path), "type": kind}}]
        pod = stored(kube, {"volumes": volumes}, volumeMounts=[{"name": "v", "mountPath": "/tmp/v", **mount}])
        outcome = await PodAdmission(api, folders=folders).admit(pod, PLAN)
        return outcome.message if isinstance(outcome, RefusedPod) else (outcome.plan.share_arguments, outcome.job.links)

    links = {"/tmp/v": "/Volumes/My Shared Files/v"}
    assert await admit(cache, "DirectoryOrCreate", subPath="new") == ([f"--dir=v:{cache}/new"], links)
    assert await admit(tools, readOnly=True) == ([f"--dir=v:{tools}:ro"], links)
    assert await admit(cache, folders=allowed, mountPath=str(cache)) == ([], {})
    assert "must be the folder's own path" in await admit(cache, folders=allowed)
    assert "only be mounted with readOnly" in await admit(tools)
    assert "not under a --host-folder" in await admit(private)
    assert "not under a --host-folder" in await admit(cache, subPath="link")
    assert "should be an absolute path" in await admit(f"{cache}/a:tag=b", "DirectoryOrCreate")
    assert "is not a folder" in await admit(cache / "absent")
    assert "not type File" in await admit(cache, "File")


async def test_a_further_command_gets_the_pods_environment(kube, api, source):
    pod = stored(kube, envFrom=[{"secretRef": {"name": source}}])
    script = await PodAdmission(api).script_for(Vm(PLAN, Progress("running", started=1)), pod, ["printenv", "TOKEN"])
    call = guest.call(PLAN.exec, "", script)
    done = await asyncio.to_thread(subprocess.run, call.arguments, input=call.preamble, capture_output=True)
    assert done.stdout == b"made-up $(COLOR)\n"
    with pytest.raises(BadInput, match="not running"):
        await PodAdmission(api).script_for(Vm(PLAN, Progress("preparing")), pod, ["true"])


async def test_the_stderr_of_a_job_with_secrets_is_quoted_only_on_request(kube, api, source):
    async def is_quoted(kind, **fields):
        return (await PodAdmission(api).admit(stored(kube, env=[kind], **fields), PLAN)).job.quotes_stderr

    secret = variable("TOKEN", "secretKeyRef", name=source, key="TOKEN")
    assert await is_quoted(variable("COLOR", "configMapKeyRef", name=source, key="COLOR"))
    assert not await is_quoted(secret)
    assert await is_quoted(secret, terminationMessagePolicy="FallbackToLogsOnError")
