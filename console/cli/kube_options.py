"""Options of the roles that talk to Kubernetes. Importing this is cheap: no client is loaded."""

import functools
from collections.abc import Callable
from typing import Annotated
from urllib.parse import urlsplit

import typer

from deadreckon.cluster.room_credential import room_address
from deadreckon.cluster.sdk.environment import SidecarOptions
from deadreckon.console.settings import read_settings
from deadreckon.schemas.base import BadInput, quoted

Kubeconfig = Annotated[
    str | None,
    typer.Option(
        "--kubeconfig", metavar="FILE", help="Default: $KUBECONFIG, else the pod's ServiceAccount, else ~/.kube/config."
    ),
]
Context = Annotated[str | None, typer.Option("--context", metavar="NAME", help="The kubeconfig's context to use.")]
ApiUrl = Annotated[
    str | None,
    typer.Option(
        "--api-url", envvar="DEADRECKON_API_URL", metavar="URL", help="deadreckon's HTTP API, as game rooms reach it."
    ),
]
RemoveHook = Annotated[
    str | None,
    typer.Option(
        "--remove-hook",
        envvar="DEADRECKON_REMOVE_HOOK",
        metavar="COMMAND",
        help="Takes a drained node's machine away. {node} and {provider_id} are filled in; no shell is used.",
    ),
]
ProviderHookCommand = Annotated[
    str | None,
    typer.Option(
        "--provider-hook",
        envvar="DEADRECKON_PROVIDER_HOOK",
        metavar="COMMAND",
        help="Starts, deletes and lists the machines of node pools. It is run with create, delete or list.",
    ),
]
UseClusterApi = Annotated[
    bool,
    typer.Option(
        "--cluster-api", envvar="DEADRECKON_CLUSTER_API", help="Let node pools scale this cluster's MachineDeployments."
    ),
]
ManagementKubeconfig = Annotated[
    str | None,
    typer.Option(
        "--management-kubeconfig",
        envvar="DEADRECKON_MANAGEMENT_KUBECONFIG",
        metavar="FILE",
        help="As --cluster-api, where the MachineDeployments are in another cluster.",
    ),
]
ProbeListen = Annotated[
    str | None, typer.Option("--listen", metavar="HOST:PORT", help="Serve /healthz, /readyz and /metrics here.")
]


def sidecar_options() -> SidecarOptions:
    settings = read_settings()
    return SidecarOptions(settings.sidecar_image, settings.sidecar_ca)


def room_addresses(api_url: str | None, cluster: str) -> Callable[[str, str, str], str] | None:
    """For the actuator's `room_address`."""
    if not api_url:
        return None
    try:
        parts = urlsplit(api_url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or "?" in api_url or "#" in api_url:
        raise BadInput("--api-url", f"{quoted(api_url)} is not an address such as http://deadreckon.deadreckon:8080")
    return functools.partial(room_address, api_url, read_settings().secret_for_rooms(), cluster)
