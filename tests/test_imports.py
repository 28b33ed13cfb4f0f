import os
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT


@pytest.mark.skipif(
    not Path("/sys/kernel/mm/transparent_hugepage").exists(), reason="needs huge pages"
)
@pytest.mark.parametrize(("given", "used"), [({}, "1"), ({"THP_MEM_ALLOC_ENABLE": "0"}, "0")])
def test_training_asks_for_huge_pages_before_torch_loads_unless_told_otherwise(given, used):
    program = (
        "import os, train, conf.schema, datamodules.study\n"
        "with train.heavy_imports(): print(os.environ['THP_MEM_ALLOC_ENABLE'])"
    )
    env = {k: v for k, v in os.environ.items() if k != "THP_MEM_ALLOC_ENABLE"} | given
    shown = subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, env=env, text=True)
    assert shown.strip() == used
