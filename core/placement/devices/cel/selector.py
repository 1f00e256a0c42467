"""A compiled selector, which remembers its verdict on each combination of the attributes that it reads."""

from functools import cache, lru_cache
from importlib.util import find_spec
from typing import Any

import orjson

from deadreckon.core.placement.devices.pools import Device, Reads
from deadreckon.schemas.concerns.devices import INSTALL_CEL
from deadreckon.schemas.limits import SELECTOR_BYTES, SELECTOR_COST
from deadreckon.schemas.scheduler_profiles import PluginUnavailable

_MOST_VERDICTS = 200_000
# By expression and traits. A text is an error.
_verdicts: dict[tuple[str, bytes], bool | str] = {}


class CelUnavailable(PluginUnavailable):
    """The journal says that selectors are evaluated, and this process cannot. It must not decide otherwise."""


@cache
def _is_installed() -> bool:
    return find_spec("cel_expr_python") is not None


def _program(expression: str) -> Any:
    """A cluster without selectors never loads the library."""
    try:
        from deadreckon.core.placement.devices.cel.engine import Program
    except ImportError as error:
        raise CelUnavailable("", f"the library for CEL cannot be imported ({error}); run {INSTALL_CEL}") from None
    return Program(expression)


def has_cel() -> bool:
    """Decisions must not depend on this, only on the `cel.checked` that the sequencer makes of it."""
    return _is_installed()


class CompiledSelector:
    def __init__(self, expression: str) -> None:
        self._expression = expression
        self.cost = 0
        self.reads: Reads = frozenset()
        # Why it is never evaluated.
        self.problem = f"has {SELECTOR_BYTES}" if len(expression.encode()) > SELECTOR_BYTES.most else self._compile()

    def _compile(self) -> str:
        try:
            self._program = _program(self._expression)
        except CelUnavailable:
            raise
        except ValueError as error:
            return f"does not compile: {error}"
        self.cost, self.reads = self._program.cost, self._program.reads
        return f"could take {SELECTOR_COST}" if self.cost > SELECTOR_COST.most else ""

    def verdict(self, device: Device) -> bool | str:
        key = self._expression, device.traits(self.reads)
        if (verdict := _verdicts.get(key)) is None:
            if len(_verdicts) >= _MOST_VERDICTS:
                _verdicts.clear()
            verdict = _verdicts[key] = self._program.verdict(*orjson.loads(key[1]))
        return verdict


_compiled = lru_cache(maxsize=2048)(CompiledSelector)


def compiled(expression: str) -> CompiledSelector:
    if not has_cel():
        raise CelUnavailable("", f"this history has devices with CEL selectors; to decide it, run {INSTALL_CEL}")
    return _compiled(expression)
