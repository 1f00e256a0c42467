"""Types a page's commands as they are written. Only the ports differ, so that nothing of the user's is reached."""

import contextlib
import os
import shlex
import signal
import subprocess
from pathlib import Path

from platformdirs import user_cache_path

from tests.e2e.deployment import http_request
from tests.support.kube_servers import die_with_parent
from tests.support.programs import DEADRECKON, eventually, free_port


class Newcomer:
    def __init__(self, home):
        self.home = home
        self.page, self.broker_port = f"127.0.0.1:{free_port()}", str(free_port())
        self.env = {
            **os.environ,
            "PATH": os.pathsep.join([str(Path(DEADRECKON).parent), os.environ["PATH"]]),
            "XDG_CACHE_HOME": str(user_cache_path()),
            "DEADRECKON_DATA_DIR": str(home / "data"),
            "DEADRECKON_LISTEN": self.page,
        }

    def _words(self, line):
        return shlex.split(line.replace("9092", self.broker_port).replace("~", str(self.home)), comments=True)

    def types(self, line, status=0):
        done = subprocess.run(self._words(line), cwd=self.home, env=self.env, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return done.stdout

    @contextlib.contextmanager
    def leaves_running(self, line, until):
        with subprocess.Popen(self._words(line), cwd=self.home, env=self.env, preexec_fn=die_with_parent) as process:
            try:
                eventually(lambda: http_request("GET", f"http://{self.page}{until}")[0] == 200, line)
                yield
            finally:
                process.send_signal(signal.SIGINT)
        assert process.returncode == 0
