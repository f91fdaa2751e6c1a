"""A loaded model."""

import gc
import resource
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from e2e.runs import tensors_of

TEXT = "The cat follows a fox.\nThe miller"


@pytest.fixture(scope="module")
def model(gs, tiny_run):
    return gs.load(tiny_run, precision="fp32")


def test_generation_is_the_programs_whole_streamed_and_from_threads(gptsmith, model, tiny_run):
    flags = ["--prompt", "The", "--tokens", 50, "--seed", 3, "--precision", "fp32"]
    expected = gptsmith.json("sample", tiny_run, *flags)["samples"][0]["text"]
    pieces = list(model.generate("The", tokens=50, seed=3, stream=True))
    assert "".join(pieces) == expected and len(pieces) > 10
    endless = model.generate("The", tokens=10**6, stream=True)
    next(endless)
    endless.close()
    with ThreadPoolExecutor(3) as pool:
        assert set(pool.map(lambda _: model.generate("The", tokens=50, seed=3), range(6))) == {expected}


@pytest.mark.filterwarnings("ignore:.*no chat template")
def test_a_reply_follows_from_the_conversation(gs, model, tiny_run):
    settings = {"temperature": 0, "tokens": 8}
    whole = gs.chat(tiny_run, ["A fox", "The cat"], system="Hi", precision="fp32", **settings)["messages"]
    assert model.chat(whole[:-1], **settings) == whole[-1]["content"]
    assert "".join(model.chat(whole[:2], stream=True, **settings)) == whole[2]["content"]
    for wrong in ([], whole, "text", [{"role": "user"}], None):
        with pytest.raises(gs.InputError, match="messages must"):
            model.chat(wrong)


def test_scores_logits_hidden_states_and_weights_agree(gptsmith, model, tiny_run):
    scored = gptsmith.json("score", tiny_run, "--precision", "fp32", "--top", 1, input=TEXT)
    assert ("".join(scored["tokens"]), model.score(TEXT).tolist()) == (
        TEXT,
        pytest.approx(scored["logprobs"]),
    )
    logits, hidden = model.logits(TEXT), model.hidden_states(TEXT)
    assert (logits.shape, hidden.shape) == ((len(TEXT), 257), (len(TEXT), 32))
    np.testing.assert_allclose(hidden @ model.tensors()["transformer.wte.weight"].T, logits, atol=1e-4)
    logprobs = logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))
    np.testing.assert_allclose(
        logprobs[range(len(TEXT) - 1), scored["ids"][1:]], scored["logprobs"], atol=1e-4
    )
    assert [rivals[0]["id"] for rivals in scored["top"]] == logits[:-1].argmax(axis=1).tolist()


def test_a_long_text_is_scored_in_windows_and_others_are_refused(gs, model):
    text = (TEXT * 5)[:129]
    scores = model.score(text)
    np.testing.assert_allclose(scores[:64], model.score(text[:65]), atol=1e-4)
    np.testing.assert_allclose(scores[96:], model.score(text[64:])[32:], atol=1e-4)
    assert model.score("a").shape == (0,)
    for call, wrong, words in [
        (model.logits, text, "only 64"),
        (model.score, "", "empty"),
        (model.score, 3, "string"),
    ]:
        with pytest.raises(gs.InputError, match=words):
            call(wrong)


@pytest.mark.parametrize("weights", ["auto", "bf16"])
def test_tensors_are_read_only_and_outlive_the_model(gs, tiny_run, weights):
    model = gs.load(tiny_run, weights=weights)
    tensors = model.tensors()
    name = "transformer.h.1.mlp.c_fc.weight"
    assert np.shares_memory(tensors[name], model.tensors()[name]) == (weights == "auto")
    del model
    gc.collect()
    stored = tensors_of(tiny_run / "latest")
    assert {key: array.tobytes() for key, array in tensors.items()} == {
        key: one.tobytes() for key, one in stored.items()
    }
    assert tensors[name].shape == (32, 128)
    with pytest.raises(ValueError):
        tensors[name][0, 0] = 1
    with pytest.raises(ValueError):
        tensors[name].flags.writeable = True


def test_a_thousand_loads_leave_memory_flat(gs, tiny_run):
    def resident_after(loads):
        for _ in range(loads):
            gs.load(tiny_run).score("A fox")
        return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()

    before = resident_after(100)
    assert resident_after(1000) - before < 4 << 20
