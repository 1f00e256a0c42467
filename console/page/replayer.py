"""The process that replays for the page, so that the decider never does: `python -m deadreckon.console.page.replayer`.

Its first line of input is its settings, and each later one a question. Each answer is a line with the question's
number, a status and a length, then that many bytes. It ends when its input does, which the kernel sees to however its
parent dies, and when it outgrows its memory. It holds nothing that needs cleaning up.
"""

import asyncio
import contextlib
import gc
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import orjson
import psutil

OUT_OF_MEMORY = 3
_NICENESS = 10


def main() -> None:
    # Ctrl-C is for the parent.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.nice(_NICENESS)
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
    if line := sys.stdin.buffer.readline():
        settings = orjson.loads(line)
        threading.Thread(target=_watch_memory, args=(settings["memory"],), daemon=True).start()
        asyncio.run(_serve(settings))


def _watch_memory(limit: int) -> None:
    process = psutil.Process()
    while process.memory_info().rss <= limit:
        time.sleep(0.1)
    os._exit(OUT_OF_MEMORY)


def _read_questions(take: Callable[[bytes], object]) -> None:
    """On a thread, so that the end of input is noticed in the middle of a long replay too."""
    for line in sys.stdin.buffer:
        take(line)
    os._exit(0)


async def _serve(settings: dict[str, Any]) -> None:
    loop, questions = asyncio.get_running_loop(), asyncio.Queue[bytes]()
    reader = threading.Thread(
        target=_read_questions, args=(lambda line: loop.call_soon_threadsafe(questions.put_nowait, line),), daemon=True
    )
    reader.start()
    # Imported only now, at low priority.
    from pydantic import TypeAdapter

    from deadreckon.console.logs import conceal, configure_logs
    from deadreckon.console.page.queries import PageQueries
    from deadreckon.core.model import GC_THRESHOLDS
    from deadreckon.history.travel.kafka_sources import KafkaCatalog
    from deadreckon.streams.connection import Connection
    from deadreckon.streams.kafka_log import KafkaLog

    configure_logs()
    gc.set_threshold(*GC_THRESHOLDS)
    connection = TypeAdapter(Connection).validate_python(settings["connection"] | {"extra_topics": ()})
    conceal(connection.password or "")
    answers = open(os.dup(1), "wb")  # noqa: ASYNC230, SIM115 - for the life of the process
    # Whatever a library prints must not get among the answers.
    os.dup2(2, 1)

    async def answer(line: bytes) -> None:
        number, question, query = orjson.loads(line)
        status, body = await queries.ask(question, query)
        answers.write(b"%d %d %d\n" % (number, status, len(body)) + body)
        answers.flush()

    async with KafkaLog(connection) as log, asyncio.TaskGroup() as tasks:
        queries = PageQueries(KafkaCatalog(connection, log), settings["cluster"])
        # The parent bounds how many are open.
        while True:
            tasks.create_task(answer(await questions.get()))


if __name__ == "__main__":
    main()
