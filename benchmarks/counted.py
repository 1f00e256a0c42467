"""The command line, counting its Kafka requests: `python -m benchmarks.counted FILE ARGUMENT ...`.

At SIGUSR1 it writes the counts to FILE, with the names of its threads.
"""

import os
import runpy
import signal
import sys
import threading
import time
from collections import Counter
from pathlib import Path
from typing import Any

import orjson
from aiokafka.conn import AIOKafkaConnection

from deadreckon.streams.connection import DEFAULT_PREFIX


def ask(pid: int, file: Path) -> tuple[dict[str, int], dict[str, str]]:
    """The requests so far, and each thread's name by its id."""
    file.unlink(missing_ok=True)
    os.kill(pid, signal.SIGUSR1)
    deadline = time.monotonic() + 30
    while not file.exists():
        assert time.monotonic() < deadline, "the process does not answer"
        time.sleep(0.01)
    requests, threads = orjson.loads(file.read_bytes())
    return requests, threads


def _describe(request: Any) -> str:
    topics = vars(request).get("_topics") or ()
    names = sorted(each[0].removeprefix(DEFAULT_PREFIX) for each in topics if isinstance(each, tuple | list))
    about = f"{len(names)} topics" if names[3:] else ", ".join(names)
    return f"{type(request).__name__.removesuffix('Request')} {about}"


def main() -> None:
    file, requests, send = Path(sys.argv.pop(1)), Counter[str](), AIOKafkaConnection.send

    def send_counted(connection: AIOKafkaConnection, request: object, expect_response: bool = True) -> Any:
        requests[_describe(request)] += 1
        return send(connection, request, expect_response)  # type: ignore[no-untyped-call]

    def write(*_: object) -> None:
        threads = {str(each.native_id): each.name for each in threading.enumerate()}
        file.with_suffix(".new").write_bytes(orjson.dumps([requests, threads]))
        file.with_suffix(".new").replace(file)

    AIOKafkaConnection.send = send_counted  # type: ignore[method-assign]
    signal.signal(signal.SIGUSR1, write)
    runpy.run_module("deadreckon.console", run_name="__main__")


if __name__ == "__main__":
    main()
