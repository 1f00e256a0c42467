"""Rooms whose containers wait or exit, and a cluster that obeys a story's room commands."""

from tests.support.story import gone, ping, room_pod, serving


def with_containers(seen, init=None, **statuses):
    """Each keyword names a container, in order, and gives its status."""
    spec, status = seen["data"]["spec"], seen["data"]["status"]
    spec["containers"] = [{"name": name, "image": name} for name in statuses]
    status["containerStatuses"] = [{"name": name, **each} for name, each in sorted(statuses.items())]
    if init:
        spec["initContainers"] = [{"name": "setup", "image": "setup"}]
        status["initContainerStatuses"] = [{"name": "setup", **init}]
    return seen


RUNNING = {"state": {"running": {}}}


def exited(code, **fields):
    return {"state": {"terminated": {"exitCode": code, **fields}}}


def waiting(reason):
    return {"state": {"waiting": {"reason": reason}}}


def pulling(name, version="v1", reason="ContainerCreating"):
    seen = with_containers(room_pod(name, version, phase="Pending"), server=waiting(reason))
    seen["data"]["status"]["startTime"] = "2030-06-01T00:00:00Z"
    return seen


class ObedientCluster:
    """`start` gives the events of a new room's pod. By default it serves at once."""

    def __init__(self, story, start=lambda name, version: serving(name, version=version)):
        self.story, self.start = story, start
        self.second = self._done = 0

    def run(self, seconds, *events, step=1):
        events = list(events)
        for _ in range(0, seconds, step):
            commands, self._done = self.story.commands[self._done :], len(self.story.commands)
            for command in commands:
                if command.type == "room.create":
                    events += self.start(command.room, command.version)
                elif command.type == "room.delete":
                    events.append(gone(room_pod(command.room)))
            self.second += step
            self.story.at(self.second, *events)
            events = []
        return self

    def play(self, name):
        """One match, after which the server shuts down."""
        return self.run(1, ping(name, "occupied")).run(4, ping(name, "terminated"))
