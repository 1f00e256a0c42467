"""`make cluster`: the tests' API server and kubelet stand-in, left running for the tutorial."""

import contextlib
import signal

from tests.support.kube_servers import KubeServers
from tests.support.kubelet import Kubelet
from tests.support.programs import ROOT


def main() -> None:
    with contextlib.suppress(KeyboardInterrupt), KubeServers() as plane, Kubelet(plane):
        print("An empty cluster runs until Ctrl-C. In each other terminal, run:\n")
        print(f'export KUBECONFIG={plane.kubeconfig} PATH="{ROOT}/.venv/bin:{ROOT}/.tools/bin:$PATH"', flush=True)
        signal.pause()


if __name__ == "__main__":
    main()
