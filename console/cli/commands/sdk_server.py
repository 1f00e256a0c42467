"""`deadreckon sdk-server`: the sidecar. To stay small it avoids `running`, which loads uvloop and the settings."""

import asyncio
import os
import signal

from deadreckon.cluster.sdk.environment import SidecarEnvironment, read_environment
from deadreckon.cluster.sdk.sidecar import run_sidecar
from deadreckon.console.logs import configure_logs


def command() -> None:
    """Serve Agones' SDK to the game server in this pod, on loopback.

    It is set up by the variables that the actuator gives it in a fleet with `sdk: agones`. AGONES_SDK_GRPC_PORT and
    AGONES_SDK_HTTP_PORT default to 9357 and 9358. After SIGTERM it serves on until the server has finished.
    """
    configure_logs()
    asyncio.run(_serve(read_environment(os.environ)))


async def _serve(environment: SidecarEnvironment) -> None:
    stop = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
    await run_sidecar(environment, stop)
