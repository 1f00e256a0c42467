"""Running a program in a VM through the operator's `--exec` command, with nothing of the pod in its arguments.

The arguments are always the same, and start a shell that reads one line of script from stdin. `read` takes no byte
beyond its line, so whatever follows on stdin is the program's. The guest needs only a POSIX /bin/sh.
"""

import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field

# Stands for the VM's address until that is known. No argument or variable can hold a NUL of its own.
IP_PLACEHOLDER = "\0ip\0"
# What a shell reports for a program that it found and could not run.
CANNOT_RUN = 126

_READ_A_LINE = 'IFS= read -r deadreckon && eval "$deadreckon"'
# ssh joins its arguments for the login shell, which then runs `/bin/sh -c :` and reads the first line itself.
_SHELL = ["/bin/sh", "-c", f": ; {_READ_A_LINE}"]
_FIRST_LINE = f"exec /bin/sh -c {shlex.quote(_READ_A_LINE)}"
_LONGEST_REPORT = 64


@dataclass(frozen=True)
class GuestCall:
    """Start `arguments` on the host, without a terminal, and write `preamble` to its stdin before anything else."""

    arguments: list[str]
    preamble: bytes = field(repr=False)


@dataclass(frozen=True)
class GuestJob:
    """What a pod runs. It holds the values of Secrets, so it is kept in memory only."""

    command: list[str]
    environment: dict[str, str] = field(default_factory=dict, repr=False)
    working_dir: str = ""
    # Symbolic links to make in the guest: a mount path, and where the shared folder appears.
    links: dict[str, str] = field(default_factory=dict)
    secrets: list[str] = field(default_factory=list, repr=False)
    # Whether the end of its stderr goes into the pod's status.
    quotes_stderr: bool = True


def call(exec_command: Sequence[str], ip: str, script: str) -> GuestCall:
    arguments = [word.replace(IP_PLACEHOLDER, ip) for word in exec_command]
    return GuestCall([*arguments, *_SHELL], f"{_FIRST_LINE}\n{script}\n".encode())


def command_script(job: GuestJob, ip: str) -> str:
    """The shell becomes the command, which keeps its stdin."""
    return f'{_setting_up(job, ip)}; exec "$@"'


def reporting_script(job: GuestJob, ip: str, token: str) -> str:
    """The shell reports the command's pid and exit code, which `Reports` takes out of the output again.

    The exit code of `--exec` cannot tell a red build from a lost connection. The shell then waits for the end of its
    stdin, so that no output is still on its way when the connection closes.
    """

    def report(what: str, value: str) -> str:
        return f'printf "\\036{token} {what} %s\\n" {value}'

    start = shlex.quote(f'{report("pid", "$$")}; exec "$@"')
    run = f'(exec 2>&3 3>&- </dev/null; {_setting_up(job, ip)}; exec /bin/sh -c {start} sh "$@")'
    ended = report("exit", "$code")
    # The trap outlives a job's `kill 0`. The shell's own stderr would only say "Terminated".
    return f"trap : HUP INT TERM; exec 3>&2 2>/dev/null; {run}; code=$?; {ended}; {ended} >&3; read -r _; exit $code"


def _setting_up(job: GuestJob, ip: str) -> str:
    def word(text: str) -> str:
        return _one_line(text.replace(IP_PLACEHOLDER, ip))

    steps = []
    for path, target in job.links.items():
        link, shared = shlex.quote(path), shlex.quote(target)
        steps.append(
            # The guest may answer before it has mounted its shares.
            f"for _ in 1 2 3 4 5 6 7 8 9 10; do [ -d {shared} ] || sleep 1; done; "
            f"if [ ! -d {shared} ]; then printf 'the shared folder %s is not there\\n' {shared} >&2; false; "
            f"elif [ {link} -ef {shared} ]; then :; "
            f"elif [ -e {link} ]; then printf 'the mount path %s exists already\\n' {link} >&2; false; "
            f"else mkdir -p {shlex.quote(os.path.dirname(path))} && ln -s {shared} {link}; fi"
        )
    if job.working_dir:
        steps.append(f'set -- {word(job.working_dir)} && mkdir -p -- "${{1%.}}" && cd -- "${{1%.}}"')
    steps += [f'set -- {word(value)} && export {name}="${{1%.}}"' for name, value in job.environment.items()]
    words = map(word, job.command)
    # The loop takes each word's dot off.
    steps.append(f'set -- {" ".join(words)}; for deadreckon do shift; set -- "$@" "${{deadreckon%.}}"; done')
    return "; ".join(f"{step} || exit {CANNOT_RUN}" for step in steps)


def _one_line(text: str) -> str:
    """A shell word in printable ASCII for the text and a dot, which keeps `$(...)` from dropping final newlines."""
    if text.isascii() and text.isprintable():
        return shlex.quote(f"{text}.")
    data = text.encode(errors="surrogateescape")
    escaped = re.sub(rb"[^A-Za-z0-9 +/=_.,:]", lambda match: b"\\%03o" % match[0][0], data).decode()
    # printf is built into the shell, so this is no process's argument.
    return f"\"$(printf '{escaped}.')\""


class Reports:
    """Takes the reports of `reporting_script` out of one stream of a job's output."""

    def __init__(self, token: str) -> None:
        self.pid: int | None = None
        self.exit_code: int | None = None
        self._start = f"\x1e{token} ".encode()
        self._pattern = re.compile(re.escape(self._start) + rb"(pid|exit) ([0-9]{1,10})\r?\n")
        self._held = b""

    def without_reports(self, data: bytes) -> bytes:
        data = self._pattern.sub(self._note, self._held + data)
        before, mark, after = data.rpartition(b"\x1e")
        end = mark + after
        unfinished = mark and self._start.startswith(end[: len(self._start)]) and len(end) < _LONGEST_REPORT
        self._held = end if unfinished else b""
        return before if unfinished else data

    def _note(self, match: re.Match[bytes]) -> bytes:
        if match[1] == b"exit":
            self.exit_code = int(match[2]) % 256
        elif self.pid is None:
            self.pid = int(match[2])
        return b""
