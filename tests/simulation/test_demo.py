import json
import re
import shlex
import signal
import socket
import subprocess
import urllib.request

import psutil
import pytest

from tests.support.programs import DEADRECKON, deadreckon, eventually, is_alive


def start(tmp_path, *arguments):
    environment = {**psutil.Process().environ(), "TMPDIR": str(tmp_path)}
    command = [DEADRECKON, "demo", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=environment)


def read_until(demo, pattern):
    printed = ""
    for line in demo.stdout:
        printed += line
        if found := re.search(pattern, printed):
            return found
    pytest.fail(f"the demo ended without printing {pattern}:\n{printed}")


def finish(demo, children, tmp_path):
    printed = demo.communicate(timeout=120)[0]
    assert demo.returncode == 0, printed
    assert "Traceback" not in printed
    assert [child for child in children if is_alive(child)] == []
    assert list(tmp_path.glob("deadreckon-demo-*")) == []
    return printed


@pytest.mark.integration
def test_the_demo_shows_every_concern_on_a_busy_port_and_stops_on_ctrl_c(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        listen = f"127.0.0.1:{busy.getsockname()[1]}"
        demo = start(tmp_path, "--listen", listen, "--save", tmp_path / "my demo.jsonl")
        try:
            url = read_until(demo, r"Web page: (\S+)")[1]
            assert listen not in url
            assert urllib.request.urlopen(f"{url}/healthz").status == 200
            some = "[1-9][0-9]*"
            shown = ("binds", "launches", "released", "of v2", "allocations", "evictions", "nodes removed")
            shown += ("bought", "sold out", "replaced")
            read_until(demo, "(?s)" + ".*".join(f"{some} {what}" for what in shown))
            assert sum(host["launched"] for host in json.load(urllib.request.urlopen(f"{url}/state/launches"))["hosts"])
            children = psutil.Process(demo.pid).children(recursive=True)
            assert children
            demo.send_signal(signal.SIGINT)
            printed = finish(demo, children, tmp_path)
        finally:
            demo.kill()
    why, whatif = (shlex.split(line)[1:] for line in printed.splitlines() if line.startswith("  deadreckon "))
    assert deadreckon(*whatif).returncode == 1
    assert "cpu" in deadreckon(*why).stdout


@pytest.mark.integration
def test_the_demo_stops_cleanly_when_terminated_while_kafka_starts(tmp_path):
    demo = start(tmp_path, "--listen", "127.0.0.1:0")
    try:
        children = eventually(lambda: psutil.Process(demo.pid).children(recursive=True), "Kafka is being started")
        demo.terminate()
        finish(demo, children, tmp_path)
    finally:
        demo.kill()


def test_a_file_that_cannot_be_saved_is_refused_before_anything_starts(tmp_path):
    done = deadreckon("demo", "--save", tmp_path / "missing" / "demo.jsonl")
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
