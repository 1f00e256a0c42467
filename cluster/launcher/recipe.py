"""The operator's commands, and how a pod's values go into them: as arguments, never through a shell."""

import re
import shlex
import signal
from collections.abc import Sequence
from dataclasses import dataclass

from deadreckon.cluster.launcher.guest import IP_PLACEHOLDER
from deadreckon.cluster.launcher.records import VmPlan
from deadreckon.schemas.base import BadInput, quoted
from deadreckon.schemas.concerns.launches import VmLaunch

PLACEHOLDERS = ("name", "pod", "namespace", "uid", "image", "cpu", "millicpu", "memory", "memoryBytes")

# `{{word}}` is a literal `{word}`, and `${word}` belongs to whatever program gets it.
_PLACEHOLDER = re.compile(r"\{(\{[A-Za-z_]+\})\}|(?<!\$)\{([A-Za-z_]+)\}")
# Every Kubernetes name and image reference fits. No option, response file, space or shell syntax does.
_HARMLESS = re.compile(r"(?!.*\.\.)[A-Za-z0-9][A-Za-z0-9._:/@+-]{0,1023}")


@dataclass(frozen=True)
class Recipe:
    main: Sequence[str]
    prepare: Sequence[Sequence[str]] = ()
    cleanup: Sequence[Sequence[str]] = ()
    step_seconds: float = 1800
    settle_seconds: float = 2
    exec: Sequence[str] = ()
    exec_tty: Sequence[str] = ()
    ip: Sequence[str] = ()
    boot_seconds: float = 300
    stop_signal: int = signal.SIGTERM
    error_pattern: str = ""
    gone_pattern: str = ""
    # These follow the prepare commands, for a pod that requests the resource.
    set_cpu: Sequence[str] = ()
    set_memory: Sequence[str] = ()

    def __post_init__(self) -> None:
        for command in self.commands:
            if not command:
                raise BadInput("", "a command is empty")
            for position, argument in enumerate(command):
                for word in filter(None, (match[2] for match in _PLACEHOLDER.finditer(argument))):
                    if word == "ip":
                        if (command is not self.exec and command is not self.exec_tty) or not self.ip:
                            raise BadInput("", "{ip} can be used only in --exec, and needs --ip")
                    elif word not in PLACEHOLDERS:
                        known = ", ".join(f"{{{each}}}" for each in PLACEHOLDERS)
                        raise BadInput("", f"{{{word}}} is not a placeholder; use {known}, or double the braces")
                    if position == 0:
                        raise BadInput("", f"{quoted(argument)} would let a pod choose the program to run")

    @property
    def commands(self) -> list[Sequence[str]]:
        optional = filter(None, (self.set_cpu, self.set_memory, self.exec, self.exec_tty, self.ip))
        return [*self.prepare, self.main, *self.cleanup, *optional]

    def plan(self, launch: VmLaunch, now: float) -> VmPlan:
        """A plan that runs nothing, and says why, if a value that the commands use is missing or unsafe."""
        values = {
            # Pods' names repeat, across namespaces and over time, and one pod's clean-up must not hit another's VM.
            "name": f"{launch.name}-{launch.uid[:8]}",
            "pod": launch.name,
            "namespace": launch.namespace,
            "uid": launch.uid,
            "image": launch.image,
            "cpu": max(1, -(-launch.cpu // 1000)),
            "millicpu": launch.cpu or 1000,
            "memory": -(-launch.memory // 2**20),
            "memoryBytes": launch.memory,
        }

        def value_of(match: re.Match[str]) -> str:
            if match[1]:
                return match[1]
            if match[2] == "ip":
                return IP_PLACEHOLDER
            if not (value := values[match[2]]):
                raise BadInput(match[0], "the pod gives no value for it")
            if not _HARMLESS.fullmatch(str(value)):
                raise BadInput(match[0], f"{quoted(value)} could be taken for an option, a path or shell syntax")
            return str(value)

        def filled(command: Sequence[str]) -> list[str]:
            return [_PLACEHOLDER.sub(value_of, argument) for argument in command]

        pod = f"{launch.namespace}/{launch.name}"
        sizing = filter(None, (self.set_cpu if launch.cpu else (), self.set_memory if launch.memory else ()))
        try:
            return VmPlan(
                launch.uid,
                pod,
                now,
                launch.grace_seconds,
                prepare=[*map(filled, (*self.prepare, *sizing))],
                main=filled(self.main),
                cleanup=[*map(filled, self.cleanup)],
                step_seconds=self.step_seconds,
                settle_seconds=self.settle_seconds,
                exec=filled(self.exec),
                exec_tty=filled(self.exec_tty),
                ip=filled(self.ip),
                boot_seconds=self.boot_seconds,
                stop_signal=self.stop_signal,
                error_pattern=self.error_pattern,
                gone_pattern=self.gone_pattern,
            )
        except BadInput as error:
            return VmPlan(launch.uid, pod, now, refusal=str(error))


def split_command(option: str, text: str) -> list[str]:
    """Into words as a shell would, before any value goes in."""
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise BadInput(option, f"{quoted(text)}: {str(error).lower()}") from None
    if operator := next((word for word in words if word in ("&&", "||", "|", ";", ">", ">>", "<")), None):
        raise BadInput(option, f"no shell runs this, so {operator} means nothing; repeat {option} for each command")
    return words
