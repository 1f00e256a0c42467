"""From a pod to what runs in its VM, or to the reason why nothing may."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from deadreckon.cluster.client.api import KubeApi
from deadreckon.cluster.launcher import guest, pod_spec
from deadreckon.cluster.launcher.environment import (
    MOST_CHARACTERS,
    Environment,
    EnvironmentReader,
    HostFacts,
    without_nul,
)
from deadreckon.cluster.launcher.host_folders import HostFolders
from deadreckon.cluster.launcher.machines import Vm
from deadreckon.cluster.launcher.records import UNSUPPORTED, VmPlan
from deadreckon.schemas.base import BadInput, Json


@dataclass(frozen=True)
class AdmittedPod:
    plan: VmPlan
    job: guest.GuestJob | None = None


@dataclass(frozen=True)
class RefusedPod:
    reason: str
    message: str


class PodAdmission:
    def __init__(self, api: KubeApi, host: HostFacts | None = None, folders: HostFolders | None = None) -> None:
        self._api = api
        self._host = host or HostFacts()
        self._folders = folders or HostFolders()

    async def admit(self, pod: Json, plan: VmPlan) -> AdmittedPod | RefusedPod:
        """Raises TryAgain or ConnectionLost while the API server cannot answer."""
        container = pod["spec"]["containers"][0]
        has_job = bool(container.get("command"))
        if fields := pod_spec.unsupported_fields(pod) if has_job else pod_spec.programs_that_cannot_run(pod):
            return RefusedPod(UNSUPPORTED, f"the launcher does not support {', '.join(fields)}")
        if not has_job:
            return AdmittedPod(plan)
        if not plan.exec:
            return RefusedPod(UNSUPPORTED, f"{pod_spec.CONTAINER}.command needs a launcher with --exec")
        try:
            environment = await self._environment(pod, plan)
            command = [word for key in ("command", "args") for word in _expanded(key, container, environment)]
            working_dir = without_nul("workingDir", container.get("workingDir", ""))
            shares = self._folders.shares_of(pod, on_host=plan.exec == ["env"])
        except BadInput as error:
            return RefusedPod("CreateContainerConfigError", str(error))
        plan = replace(plan, has_job=True, share_arguments=shares.arguments, shared=shares.host_paths)
        # More people may read a pod than its log, and masking misses a Secret that is encoded or cut.
        quotes = not environment.secrets or container.get("terminationMessagePolicy") == "FallbackToLogsOnError"
        job = guest.GuestJob(command, environment.values, working_dir, shares.links, environment.secrets, quotes)
        return AdmittedPod(plan, job)

    async def script_for(self, vm: Vm, pod: Json, command: Sequence[str]) -> str:
        """What runs a further command in a pod's VM, with the pod's working folder and its environment as of now.

        Raises BadInput with a message for the user, or TryAgain or ConnectionLost while the API server cannot answer.
        """
        if not vm.plan.exec:
            raise BadInput("", "this pod's VM was started by a launcher without --exec")
        if vm.progress.phase != "running" or vm.progress.started is None or vm.progress.finished is not None:
            raise BadInput("", "this pod's VM is not running")
        if not vm.progress.ip and any(guest.IP_PLACEHOLDER in word for word in (*vm.plan.exec, *vm.plan.exec_tty)):
            raise BadInput("", "this pod's VM has no IP address yet")
        if not command:
            raise BadInput("", "there is no command to run")
        job = guest.GuestJob(
            [without_nul("command", word) for word in command],
            (await self._environment(pod, vm.plan)).values,
            without_nul("workingDir", pod["spec"]["containers"][0].get("workingDir", "")),
        )
        return guest.command_script(job, vm.progress.ip)

    async def _environment(self, pod: Json, plan: VmPlan) -> Environment:
        return await EnvironmentReader(pod, self._api, self._host, has_ip=bool(plan.ip)).read()


def _expanded(key: str, container: Json, environment: Environment) -> list[str]:
    words = []
    for index, text in enumerate(container.get(key, ())):
        word, secrets = environment.expand(f"{key}[{index}]", text)
        if secrets:
            problem = f"$({secrets[0]}) would put a Secret in an argument list; let the program read ${secrets[0]}"
            raise BadInput(f"{key}[{index}]", problem)
        words.append(word)
        if sum(map(len, words)) > MOST_CHARACTERS:
            raise BadInput(key, "it expands to more than 1 MiB")
    return words
