import importlib
import os
import subprocess
import sys

import pytest
from e2e.conftest import corpus, no_hub, tiny_data, tiny_run  # noqa: F401


@pytest.fixture(scope="session")
def gs(gptsmith):
    """The module. The fixture `gptsmith` is the program."""
    sys.path.insert(0, str(gptsmith.path.parent / "python"))
    return importlib.import_module("gptsmith")


@pytest.fixture(scope="session")
def python(gptsmith):
    """Starts another interpreter that can import the module."""
    environment = os.environ | {"PYTHONPATH": str(gptsmith.path.parent / "python")}
    return lambda *arguments, **options: subprocess.Popen(
        [sys.executable, *map(str, arguments)], env=environment, text=True, **options
    )


@pytest.fixture
def small(tiny_data):  # noqa: F811
    shape = {"layers": 1, "heads": 2, "width": 16, "context": 16, "batch_tokens": 128}
    return shape | {"data": tiny_data, "lr": 0.01, "eval_tokens": 128, "device": "cpu"}
