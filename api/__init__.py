"""deadreckon's public Python names. docs/reference/python.md teaches them.

Each loads on first use, because pytest imports this package in every project that has deadreckon installed.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from deadreckon.api import commands, events
    from deadreckon.api.actuator import CustomActuator
    from deadreckon.api.commands import Command
    from deadreckon.api.control_plane import ControlPlane
    from deadreckon.api.errors import (
        BindRejected,
        BrokerUnreachable,
        DeadreckonError,
        InvalidInput,
        NotFound,
        WaitTimedOut,
        WatchFailed,
    )
    from deadreckon.api.events import Event
    from deadreckon.api.histories import ClusterHistory, load
    from deadreckon.api.producer import AsyncProducer, Producer
    from deadreckon.core.explain.answer import Answer
    from deadreckon.core.placement.plugins.plugin import Plugin, PluginNode, PluginPod

__all__ = [
    "Answer",
    "AsyncProducer",
    "BindRejected",
    "BrokerUnreachable",
    "ClusterHistory",
    "Command",
    "ControlPlane",
    "CustomActuator",
    "DeadreckonError",
    "Event",
    "InvalidInput",
    "NotFound",
    "Plugin",
    "PluginNode",
    "PluginPod",
    "Producer",
    "WaitTimedOut",
    "WatchFailed",
    "commands",
    "events",
    "load",
]

# The module of each name. A name that is not here is a submodule.
_MODULES = {
    "Answer": "deadreckon.core.explain.answer",
    "AsyncProducer": "deadreckon.api.producer",
    "BindRejected": "deadreckon.api.errors",
    "BrokerUnreachable": "deadreckon.api.errors",
    "ClusterHistory": "deadreckon.api.histories",
    "Command": "deadreckon.api.commands",
    "ControlPlane": "deadreckon.api.control_plane",
    "CustomActuator": "deadreckon.api.actuator",
    "DeadreckonError": "deadreckon.api.errors",
    "Event": "deadreckon.api.events",
    "InvalidInput": "deadreckon.api.errors",
    "NotFound": "deadreckon.api.errors",
    "Plugin": "deadreckon.core.placement.plugins.plugin",
    "PluginNode": "deadreckon.core.placement.plugins.plugin",
    "PluginPod": "deadreckon.core.placement.plugins.plugin",
    "Producer": "deadreckon.api.producer",
    "WaitTimedOut": "deadreckon.api.errors",
    "WatchFailed": "deadreckon.api.errors",
    "load": "deadreckon.api.histories",
}

# Hidden from type checkers, which would otherwise accept any misspelt name.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        if name not in _MODULES:
            return importlib.import_module(f"{__name__}.{name}")
        globals()[name] = value = getattr(importlib.import_module(_MODULES[name]), name)
        return value

    def __dir__() -> list[str]:
        return __all__
