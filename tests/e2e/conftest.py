"""A small corpus, data folder and run that tests share. Copy them before changing them."""

import random
import subprocess

import pytest
from e2e.runs import SMALL


@pytest.fixture(scope="session", autouse=True)
def no_hub(tmp_path_factory):
    """Keeps the tests away from the network and from the user's own cache and token."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("HF_HUB_CACHE", "HF_TOKEN", "HF_TOKEN_PATH", "HF_ENDPOINT"):
            patch.delenv(name, raising=False)
        patch.setenv("HF_HOME", str(tmp_path_factory.mktemp("hub")))
        patch.setenv("HF_HUB_OFFLINE", "1")
        yield


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    """About 60 kB of sentences from a grammar that a tiny model learns in moments."""
    choose = random.Random(0).choice
    nouns = ["the cat", "a fox", "the miller", "her brother", "an old crow", "the tide"]
    verbs = ["follows", "outruns", "watches", "forgets", "greets"]
    lines = (f"{choose(nouns).capitalize()} {choose(verbs)} {choose(nouns)}.\n" for _ in range(2000))
    path = tmp_path_factory.mktemp("corpus") / "corpus.txt"
    path.write_text("".join(lines))
    return path


@pytest.fixture(scope="session")
def tiny_data(gptsmith, corpus, tmp_path_factory):
    """The corpus as bytes."""
    folder = tmp_path_factory.mktemp("tiny") / "data"
    gptsmith("prepare", corpus, "--out", folder, "--tokenizer", "bytes", "--val-fraction", 0.1)
    return folder


@pytest.fixture(scope="session")
def tiny_run(gptsmith, tiny_data, tmp_path_factory):
    """A finished run on tiny_data: 2 layers, 2 heads, width 32, context 64."""
    folder = tmp_path_factory.mktemp("tiny") / "run"
    shape = ["--layers", 2, "--heads", 2, "--width", 32, "--context", 64]
    length = ["--steps", 150, "--batch-tokens", 512, "--lr", 0.01, "--optimizer", "muon"]
    gptsmith("train", "--data", tiny_data, "--out", folder, *shape, *length)
    return folder


@pytest.fixture
def train(gptsmith, tiny_data):
    """Trains the smallest model. A later flag wins."""
    return lambda out, *flags, **options: gptsmith(
        "train", "--data", tiny_data, *SMALL, "--out", out, *flags, **options
    )


@pytest.fixture
def launch(gptsmith, tiny_data):
    """The same in the background. A run that prints much waits for its stderr to be read."""
    started = []

    def launch(out, *flags):
        command = gptsmith.command("train", "--data", tiny_data, *SMALL, "--out", out, *flags)
        started.append(subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True))
        return started[-1]

    yield launch
    for process in started:
        process.kill()
        process.wait()


@pytest.fixture(scope="session")
def emulated(gptsmith, built_program):
    """The program with an emulated GPU, which it picks by default."""
    name = "tests/backend/cuda/gptsmith_emulated"
    if not (gptsmith.path.parent / name).exists():
        pytest.skip("needs a build with CUDA")
    return built_program(name)
