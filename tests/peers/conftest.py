"""Real models from the hub, in the standard cache. The first run downloads about 1.5 GB."""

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
def llama_cpp_models(environment):
    """llama.cpp's copies of real vocabularies and chat templates."""
    return environment("llama-source") / "llama.cpp/models"
