"""A small run that the tests repeat under each launcher."""

import pytest
from e2e.conftest import corpus, no_hub, tiny_data  # noqa: F401
from e2e.runs import SMALL


@pytest.fixture(scope="session")
def training(tiny_data):  # noqa: F811
    """The arguments of `train` but for --out and --steps. The ranks choose their own threads."""
    flags = list(SMALL)
    del flags[flags.index("--threads") : flags.index("--threads") + 2]
    return ["--data", tiny_data, *flags, "--lanes", 2, "--micro-batch", 2, "--log-every", 100]


@pytest.fixture(scope="session")
def unbroken(gptsmith, training, tmp_path_factory):
    """One process's run of 600 steps."""
    run = tmp_path_factory.mktemp("unbroken")
    gptsmith("train", *training, "--steps", 600, "--out", run)
    return run
