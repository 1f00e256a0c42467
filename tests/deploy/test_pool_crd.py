import json
import os

import yaml

from tests.deploy.pool_crd import generated
from tests.support.programs import ROOT

COMMAND = "REWRITE=1 pytest tests/deploy/test_pool_crd.py"


def test_the_crd_has_the_fields_of_the_models():
    path = ROOT / "deploy" / "crds" / "nodepools.yaml"
    text = f"# Generated: {COMMAND}\n" + yaml.safe_dump(json.loads(json.dumps(generated())), sort_keys=False, width=116)
    if os.environ.get("REWRITE"):
        path.write_text(text)
    assert path.read_text() == text, f"run {COMMAND}"
