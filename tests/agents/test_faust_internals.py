import ast
import importlib
import inspect

from tests.support.programs import ROOT

OTHERS = sorted(set((ROOT / "agents").rglob("*.py")) - {ROOT / "agents/runtime/faust_internals.py"})


def is_private(name):
    return name.startswith("_") and not name.startswith("__")


def borrowed_private_names(path):
    """Those that it reads on another object, and those that it takes from a base class in Faust or mode."""
    module = importlib.import_module(".".join(("deadreckon", *path.relative_to(ROOT).with_suffix("").parts)))
    attributes = [node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Attribute)]
    names = {node.attr for node in attributes if ast.unparse(node.value) not in ("self", "decider")}
    for _, ours in inspect.getmembers(module, lambda each: getattr(each, "__module__", "") == module.__name__):
        for base in getattr(ours, "__mro__", ()):
            if base.__module__.partition(".")[0] in ("faust", "mode"):
                used = {*vars(ours), *(node.attr for node in attributes)} - {"_abc_impl", "_tasks"}
                names |= used & {*vars(base), *inspect.get_annotations(base)}
    return sorted(filter(is_private, names))


def test_one_module_has_every_private_name_of_faust():
    assert "_new_store" in borrowed_private_names(ROOT / "agents/runtime/faust_internals.py")
    assert {path.name: names for path in OTHERS if (names := borrowed_private_names(path))} == {}
