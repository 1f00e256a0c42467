"""The public names that some modules define, with their parameters: python -m tests.corpus.python_names MODULE..."""

import ast
import importlib
import inspect
import json
import sys


def shape_of(value):
    """A function's parameters; a class's too, with those of its public members. Written `*keyword` and `optional=`."""
    if not (inspect.isfunction(value) or inspect.ismethod(value) or inspect.isclass(value)):
        return {}
    if hasattr(value, "model_rebuild"):
        value.model_rebuild()
    try:
        parameters = inspect.signature(value).parameters.values()
    except ValueError:
        parameters = ()
    shape = {"()": ["*" * (p.kind is p.KEYWORD_ONLY) + p.name + "=" * (p.default is not p.empty) for p in parameters]}
    if inspect.isclass(value):
        own = (base for base in value.__mro__ if base.__module__.startswith("deadreckon."))
        members = sorted({name for base in own for name in vars(base) if not name.startswith(("_", "model_"))})
        shape |= {name: shape_of(getattr(value, name)).get("()", []) for name in members}
    return shape


def names_in(module):
    for statement in ast.parse(inspect.getsource(module)).body:
        targets = getattr(statement, "targets", [getattr(statement, "target", None)])
        found = [statement.name] if hasattr(statement, "name") else [getattr(each, "id", "_") for each in targets]
        yield from (name for name in found if not name.startswith("_"))


if __name__ == "__main__":
    for module in map(importlib.import_module, sys.argv[1:]):
        for name in names_in(module):
            print(json.dumps([module.__name__, name, shape_of(getattr(module, name))]))
