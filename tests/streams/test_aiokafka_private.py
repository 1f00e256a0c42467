import ast
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import aiokafka

ROOT = Path(__file__).parents[2]
MODULE = ROOT / "streams" / "aiokafka_private.py"


def test_mypy_notices_a_rename_at_every_use_of_a_private_name(tmp_path):
    attributes = [node for node in ast.walk(ast.parse(MODULE.read_text())) if isinstance(node, ast.Attribute)]
    uses = {(node.lineno, node.attr) for node in attributes if re.match("_[a-z]", node.attr)}
    assert uses
    renamed = re.compile(rf"\b({'|'.join({name for _, name in uses})})\b")
    for source in shutil.copytree(Path(aiokafka.__file__).parent, tmp_path / "site" / "aiokafka").rglob("*.py"):
        source.write_text(renamed.sub(r"\1_renamed", source.read_text()))

    command = [sys.executable, "-m", "mypy", "--config-file", ROOT / "pyproject.toml", shutil.copy(MODULE, tmp_path)]
    environment = {**os.environ, "PYTHONPATH": str(tmp_path / "site")}
    printed = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True).stdout
    reported = re.findall(r':(\d+): error: .* has no attribute "(\w+)"', printed)
    assert {(int(line), name) for line, name in reported} == uses, printed
