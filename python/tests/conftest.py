import sys

import pytest


@pytest.fixture(autouse=True)
def fresh_torch():
    if torch := sys.modules.get("torch"):
        torch.compiler.reset()
        torch.manual_seed(0)
