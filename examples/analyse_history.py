"""How long did pods wait for a node, why do some still wait, and which nodes could have been spared?

python analyse_history.py FILE_OR_FOLDER...
"""

import sys

from deadreckon import api

history = api.load(sys.argv[1:])

first_seen: dict[str, int] = {}
for event in history.events("pod.observed"):
    first_seen.setdefault(event.data["uid"], event.time)

for command in history.commands():
    match command.payload():
        # A bind is repeated until it is seen, so only a pod's first one counts.
        case api.commands.PodBind(uid=uid, name=name, node=node) if uid in first_seen:
            print(f"{name} got {node} after {(command.time - first_seen.pop(uid)) / 1e6:g} s")

state = history.state()
for name, pod in state["unbound"].items():
    if pod["stage"] != "assumed":
        print(f"{name}: {history.why(f'pod/{name}').headline}")

for node in state["nodes"]:
    report = history.whatif(without_nodes=[node])
    print(f"without {node}, {report['after']['neverPlaced'] - report['before']['neverPlaced']} more would find no node")
