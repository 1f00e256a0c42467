#!/usr/bin/env python3
"""A provider hook for a test cluster. A machine is a file, and its Node has no kubelet.

    deadreckon up --provider-hook examples/provider_hook.py
    kubectl apply -f examples/provider_pool.yaml

It needs kubectl, and uses its current context. Machines are kept in $MACHINES, or else in ./machines. To sell a type
out, make a file there such as `sold-out-large`.
"""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path
from typing import Any

Json = dict[str, Any]

FOLDER = Path(os.environ.get("MACHINES", "machines"))
SIZES = {
    "small": {"cpu": "2", "memory": "8Gi", "pods": "110"},
    "large": {"cpu": "8", "memory": "32Gi", "pods": "110"},
}


def file_of(request: Json) -> Path:
    return FOLDER / f"{request['cluster']}.{request['launch']}.json".replace("/", "_")


def create(request: Json) -> Json:
    path = file_of(request)
    # A repeat gets the machine that exists, even if its type has sold out since.
    if not path.exists():
        if request["type"] not in SIZES:
            return {"refused": {"code": "UnknownType", "message": f"the types are {' and '.join(SIZES)}"}}
        if (FOLDER / f"sold-out-{request['type']}").exists():
            return {"refused": {"code": "NoCapacity", "message": f"{request['type']} is sold out"}}
        # A link is made whole or not at all, so of two calls at once, one wins. A cloud has a client token for this.
        with tempfile.NamedTemporaryFile("w", dir=FOLDER) as draft, contextlib.suppress(FileExistsError):
            json.dump({**request, "machine": f"machine-{uuid.uuid4().hex[:10]}"}, draft)
            draft.flush()
            os.link(draft.name, path)
    machine = json.loads(path.read_text())
    register_node(machine)
    return {"machine": machine["machine"], "providerID": f"file://{machine['machine']}"}


def register_node(machine: Json) -> None:
    """On a real machine, the kubelet does this."""
    name, size = machine["machine"], SIZES[machine["type"]]
    labels = {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux", **machine["labels"]}
    node = {
        "apiVersion": "v1",
        "kind": "Node",
        # With this annotation KWOK, if it is installed, keeps the Node ready and plays its pods.
        "metadata": {"name": name, "labels": labels, "annotations": {"kwok.x-k8s.io/node": "fake"}},
        "spec": {"providerID": f"file://{name}", "taints": machine["taints"]},
        "status": {"capacity": size, "allocatable": size, "conditions": [{"type": "Ready", "status": "True"}]},
    }
    command = ["kubectl", "create", "--raw=/api/v1/nodes", "--filename=-"]
    done = subprocess.run(command, input=json.dumps(node), capture_output=True, text=True, check=False)
    if done.returncode and "AlreadyExists" not in done.stderr:
        print(json.dumps({"error": "kubectl could not register the Node"}))
        sys.exit(done.stderr)


def delete(request: Json) -> Json:
    file_of(request).unlink(missing_ok=True)
    return {}


def list_machines(request: Json) -> Json:
    machines = []
    for path in FOLDER.glob("*.json"):
        with contextlib.suppress(FileNotFoundError):
            machine = json.loads(path.read_text())
            if (machine["cluster"], machine["pool"]) == (request["cluster"], request["pool"]):
                machines.append({key: machine[key] or None for key in ("launch", "machine", "type", "zone")})
    return {"machines": machines}


if __name__ == "__main__":
    FOLDER.mkdir(parents=True, exist_ok=True)
    verb = {"create": create, "delete": delete, "list": list_machines}[sys.argv[-1]]
    print(json.dumps(verb(json.load(sys.stdin))))
