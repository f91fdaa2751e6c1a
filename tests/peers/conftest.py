"""Real models from the hub, in the standard cache. The first run downloads about 1.5 GB."""

import subprocess
from pathlib import Path

import pytest
import torch  # noqa: F401 - First, or a wheel loads the system's C++ library, which is too old for it.
from huggingface_hub import snapshot_download


@pytest.fixture(scope="session")
def hub_model():
    """Gives the folder of a hub model, or skips the test if the hub cannot be reached."""

    def download(name):
        files = ["*config.json", "model.safetensors", "tokenizer*.json", "vocab.json", "merges.txt"]
        try:
            return Path(snapshot_download(name, allow_patterns=files))
        except OSError as error:
            pytest.skip(f"needs {name} from the hub: {error}")

    return download


@pytest.fixture(scope="session")
def environment():
    """Gives the folder of one of tools/environment's, or skips the test."""

    def make(name):
        tool = Path(__file__).parents[2] / "tools/environment"
        made = subprocess.run([tool, name], capture_output=True, text=True)
        if made.returncode:
            pytest.skip(f"needs {name}: {made.stderr}")
        return Path(made.stdout.strip())

    return make


@pytest.fixture(scope="session")
def llama_cpp_models(environment):
    """llama.cpp's copies of real vocabularies and chat templates."""
    return environment("llama-source") / "llama.cpp/models"
