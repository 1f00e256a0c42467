"""One walk over a selector's syntax tree: the most that it can cost, and which attributes it can read.

The walk also mends the tree in two places. An unknown domain becomes an empty map, as in Kubernetes, and loops over
maps get an order.
"""

from itertools import count, zip_longest
from math import prod
from typing import Any, Literal, NamedTuple

from deadreckon.core.placement.devices.cel.functions import FUNCTIONS, IN_ORDER, SIGNATURE
from deadreckon.schemas.limits import DEVICE_TEXT, DEVICE_TRAITS

# The greatest length of a value, of anything in it, of anything in that, and so on. Empty for a number.
Size = tuple[int, ...]
# `device`; its `attributes` or `capacity`; or one domain of those.
Part = Literal["", "device", "domains", "names"]

_TEXT = DEVICE_TEXT.most
_SIZES: dict[Part, Size] = {
    "device": (3, _TEXT, _TEXT, _TEXT),
    "domains": (DEVICE_TRAITS.most, _TEXT, _TEXT),
    "names": (DEVICE_TRAITS.most, _TEXT),
    "": (_TEXT,),
}
_HUGE = 10**12
_CHARACTERS_A_UNIT = 10
_PYTHON_CALL = 50
# Of one value in `format`, at the greatest precision.
_LONGEST_NUMBER = 1400
_IN_PYTHON = {match["name"] for match in map(SIGNATURE.fullmatch, FUNCTIONS) if match}
_LOOKUPS = ("_[_]", "_[?_]", "_?._")
_FREE = (*_LOOKUPS, "_?_:_", "or", "orValue", "value", "hasValue", "optional.of", "dyn", "type")
_PREDICATES = ("_&&_", "_||_", "!_", "_==_", "_!=_", "_<_", "_<=_", "_>_", "_>=_", "@in", "size")
_PAIRWISE = ("matches", "contains", "indexOf", "lastIndexOf", "replace", "split")
_SORTING = ("distinct", "sort", "@sortByAssociatedKeys")


class Bound(NamedTuple):
    cost: int
    size: Size = ()
    part: Part = ""


def _weight(size: Size) -> int:
    return prod(max(length, 1) for length in size)


def _widest(*sizes: Size) -> Size:
    return tuple(map(max, zip_longest(*sizes, fillvalue=0)))


def _length(size: Size) -> int:
    return size[0] if size else 0


def _text_of(node: Any) -> str | None:
    return node.constant.text if node.constant.HasField("text") else None


class Analysis:
    def __init__(self, tree: Any) -> None:
        self._names: set[str] = set()
        self._reads_all = False
        # Above those of the parser.
        self._ids = count(2**30)
        self.cost = self._value(tree, {"device": Bound(0, _SIZES["device"], "device")}).cost
        # Names of attributes and capacities, without their domains. None for any.
        self.reads = None if self._reads_all else frozenset(self._names)

    def _value(self, node: Any, scope: dict[str, Bound]) -> Bound:
        """For any use but a lookup by a constant key."""
        bound = self._walk(node, scope)
        self._reads_all |= bool(bound.part)
        return Bound(min(bound.cost, _HUGE), tuple(min(length, _HUGE) for length in bound.size))

    def _walk(self, node: Any, scope: dict[str, Bound]) -> Bound:
        if node.HasField("ident"):
            return scope.get(node.ident.name.lstrip("."), Bound(0))._replace(cost=1)
        if node.HasField("select"):
            return self._select(node, scope)
        if node.HasField("call"):
            return self._call(node, scope)
        if node.HasField("loop"):
            return self._loop(node.loop, scope)
        if node.HasField("constant"):
            return Bound(0, (length,) if (length := len(node.constant.text) + len(node.constant.data)) else ())
        entries = node.struct.entries
        parts = [self._value(each, scope) for each in node.list.elements]
        parts += [self._value(each, scope) for entry in entries for each in (entry.key, entry.value)]
        size = (len(node.list.elements) + len(entries), *_widest(*(part.size for part in parts)))
        return Bound(len(parts) + sum(part.cost for part in parts), size)

    def _look_up(self, within: Bound, key: str | None, only_tests: bool) -> Bound:
        if within.part == "domains" and not only_tests:
            return Bound(within.cost + 1, _SIZES["names"], "names")
        if within.part == "device" and key is not None:
            part: Part = "domains" if key in ("attributes", "capacity") and not only_tests else ""
            return Bound(within.cost + 1, _SIZES[part], part)
        if within.part == "names" and key is not None:
            self._names.add(key)
        else:
            self._reads_all |= bool(within.part)
        return Bound(within.cost + 1, within.size[1:])

    def _select(self, node: Any, scope: dict[str, Bound]) -> Bound:
        select = node.select
        within = self._walk(select.operand, scope)
        found = self._look_up(within, select.field, select.test_only)
        if within.part == "domains" and not select.test_only:
            self._default_to_empty(node, select.operand, self._node(node, constant={"text": select.field}))
        return found

    def _call(self, node: Any, scope: dict[str, Bound]) -> Bound:
        call = node.call
        operands = [call.target, *call.args] if call.HasField("target") else list(call.args)
        if call.function in _LOOKUPS:
            within, key = self._walk(operands[0], scope), self._value(operands[1], scope)
            is_index = call.function == "_[_]"
            found = self._look_up(within, _text_of(operands[1]), within.part == "domains" and not is_index)
            if within.part == "domains" and is_index:
                self._default_to_empty(node, *operands)
            return found._replace(cost=found.cost + key.cost + _weight(key.size) // _CHARACTERS_A_UNIT)
        if call.function == "@in" and (name := _text_of(operands[0])) is not None:
            within = self._walk(operands[1], scope)
            scan = 0 if within.part else _weight(within.size) // _CHARACTERS_A_UNIT
            return Bound(self._look_up(within, name, only_tests=True).cost + scan)
        bounds = [self._value(each, scope) for each in operands]
        sizes = [each.size for each in bounds]
        size = _size_of_call(call.function, sizes, operands)
        return Bound(sum(each.cost for each in bounds) + _cost_of_call(call.function, sizes, size), size)

    def _loop(self, loop: Any, scope: dict[str, Bound]) -> Bound:
        """`cel.bind` is a loop over nothing. In any other, only the macro names the accumulator, and appends to it."""
        items, initial = self._value(loop.range, scope), self._walk(loop.initial, scope)
        inner = {**scope, loop.accumulator: initial}
        each_time = {**inner, loop.item: Bound(0, items.size[1:])}
        times, cost = _length(items.size), items.cost + initial.cost
        if times:
            condition, step = self._value(loop.condition, each_time), self._value(loop.step, each_time)
            cost += times * (1 + condition.cost + step.cost)
            inner[loop.accumulator] = Bound(0, (times * _length(step.size), *step.size[1:]))
            if not loop.range.HasField("list"):
                cost += _PYTHON_CALL + _weight(items.size) // _CHARACTERS_A_UNIT
                loop.range.CopyFrom(self._node(loop.range, call={"function": IN_ORDER, "args": [loop.range]}))
        result = self._walk(loop.result, inner)
        return result._replace(cost=cost + result.cost)

    def _default_to_empty(self, node: Any, domains: Any, key: Any) -> None:
        maybe = self._node(node, call={"function": "_[?_]", "args": [domains, key]})
        empty = self._node(node, struct={})
        node.CopyFrom(self._node(node, call={"function": "orValue", "target": maybe, "args": [empty]}))

    def _node(self, like: Any, **fields: Any) -> Any:
        return type(like)(id=next(self._ids), **fields)


def _size_of_call(function: str, sizes: list[Size], operands: list[Any]) -> Size:
    weights = [_weight(size) for size in sizes]
    match function:
        case "_+_":
            return (sum(map(_length, sizes)), *_widest(*sizes)[1:])
        case "replace":
            return ((weights[0] + 1) * (weights[2] + 1),)
        case "join":
            return (weights[0] + _length(sizes[0]) * sum(weights[1:]),)
        case "split":
            return weights[0] + 1, weights[0]
        case "format":
            return (weights[0] + _LONGEST_NUMBER * weights[1],)
        case "string" | "bytes" | "strings.quote":
            return (4 * weights[0] + 32,)
        case "flatten":
            return (weights[0], *[max(sizes[0], default=0)] * (len(sizes[0]) - 1))
        case "lists.range":
            return (max(operands[0].constant.integer, 0) if operands[0].HasField("constant") else _HUGE,)
    return () if function in _PREDICATES or function in _IN_PYTHON else _widest(*sizes)


def _cost_of_call(function: str, sizes: list[Size], result: Size) -> int:
    weights = [_weight(size) for size in sizes]
    if function in _FREE:
        return 1
    if function in ("_==_", "_!=_"):
        characters = min(weights)
    elif function in _PAIRWISE or function.startswith("sets."):
        characters = prod(weights[:2]) + _weight(result)
    elif function in _SORTING:
        characters = weights[-1] * _length(sizes[-1]) + weights[0]
    else:
        characters = sum(weights) + _weight(result)
    return 1 + characters // _CHARACTERS_A_UNIT + (_PYTHON_CALL if function in _IN_PYTHON else 0)
