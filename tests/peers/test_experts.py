"""Mixtures of experts against transformers, which is given one sequence at a time."""

import json

import numpy as np
import pytest
import torch
from e2e.runs import log_of
from peers.test_architectures import TEXT, assert_same_greedy_tokens, encode, load
from peers.test_tuning import FP32, PLAIN_ADAMW, RATE, STEPS
from peers.tiny_models import MIXTURES, VARIANTS, save_random_model
from peft import AutoPeftModelForCausalLM
from safetensors.torch import load_file

WINDOWS = 3


def gradients_by_our_names(model):
    """As our optimizer's file has them: the queries, keys and values together, and the experts apart."""
    found = {}
    for name, weight in model.named_parameters():
        name = name.removeprefix("model.")
        if model.config.model_type == "mixtral":
            name = name.replace(".mlp.", ".block_sparse_moe.")
        if ".experts." not in name:
            found[name] = weight.grad
            continue
        prefix, layer = name.rsplit(".", 1)
        if model.config.model_type == "mixtral" and layer == "down_proj":
            layer = "w2"
        found |= {f"{prefix}.{e}.{layer}.weight": gradient for e, gradient in enumerate(weight.grad)}
    for name in [name for name in found if ".q_proj." in name]:
        parts = [found.pop(name.replace("q_proj", part)) for part in ("q_proj", "k_proj", "v_proj")]
        found[name.replace("q_proj", "qkv_proj")] = torch.cat(parts)
    return found


@pytest.fixture(scope="module", params=MIXTURES)
def mixture(request, tmp_path_factory):
    return save_random_model(tmp_path_factory.mktemp(request.param), **MIXTURES[request.param])


@pytest.fixture(scope="module")
def windows(gptsmith, mixture):
    """The flags with which each step takes all of the data, and its sequences."""
    text, data = mixture / "text.txt", mixture / "data"
    text.write_text(TEXT)
    gptsmith("prepare", text, "--val", text, "--tokenizer", mixture, "--out", data)
    ids = torch.tensor(np.load(data / "train_000000.npy").astype(np.int64))
    context = (len(ids) - 1) // WINDOWS
    flags = ["--data", data, "--context", context, "--batch-tokens", WINDOWS * context, "--shuffle", "none"]
    return flags, [ids[i * context : (i + 1) * context + 1] for i in range(WINDOWS)]


def test_loss_balance_gradients_and_ten_steps(gptsmith, mixture, windows, tmp_path):
    (flags, sequences), model = windows, load(mixture)
    flags = [*flags, "--from", mixture, *PLAIN_ADAMW, *FP32, "--steps", STEPS, "--out", tmp_path]
    gptsmith("train", *flags, "--stop-at", 1)
    moments = load_file(tmp_path / "latest/optimizer.safetensors")
    adamw = torch.optim.AdamW(model.parameters(), lr=RATE, betas=(0.9, 0.95), weight_decay=0)
    expected = []
    for step in range(STEPS):
        adamw.zero_grad()
        expected.append(np.zeros(2))
        for ids in sequences:
            output = model(ids[None, :-1], output_router_logits=True)
            loss = torch.nn.functional.cross_entropy(output.logits[0], ids[1:])
            ((loss + model.config.router_aux_loss_coef * output.aux_loss) / WINDOWS).backward()
            expected[-1] += np.array([loss.item(), output.aux_loss.item()]) / WINDOWS
        if step == 0:
            theirs = gradients_by_our_names(model)
            assert len(moments) == 2 * len(theirs)
            for name, gradient in theirs.items():  # Adam's first moment is now a tenth of it.
                ours = 10 * moments[f"first_moment/{name}"].view_as(gradient)
                assert (ours - gradient).norm() <= 1e-4 * gradient.norm(), name
        adamw.step()
    gptsmith("train", "--out", tmp_path, "--resume")
    logged = [[line["loss"], line["balance_loss"]] for line in log_of(tmp_path) if "loss" in line]
    np.testing.assert_allclose(logged, expected, rtol=0, atol=1e-5)
    ids = sequences[0][None]
    assert (load(tmp_path / "latest")(ids).logits - model(ids).logits).abs().max() < 1e-3


def test_decoding(gptsmith, mixture):
    assert_same_greedy_tokens(gptsmith, mixture, 60)


def test_peft_loads_adapters_on_a_mixtures_attention(gptsmith, mixture, windows, tmp_path):
    flags, sequences = windows
    run, merged, ids = tmp_path / "run", tmp_path / "merged", sequences[0][None]
    gptsmith("train", *flags, "--from", mixture, "--lora", 3, "--lr", 0.01, "--steps", 5, "--out", run)
    gptsmith("export", run, "--out", merged)
    logits = AutoPeftModelForCausalLM.from_pretrained(run / "latest").eval()(ids).logits
    assert (logits - load(merged)(ids).logits).abs().max() < 1e-3 < (logits - load(mixture)(ids).logits).max()


@pytest.mark.parametrize(("name", "model_type"), [("llama3", "mixtral"), ("qwen3", "qwen3_moe")])
def test_an_upcycled_model_is_its_parent_to_transformers(gptsmith, tmp_path, name, model_type):
    parent = save_random_model(tmp_path / "parent", **VARIANTS[name], intermediate_size=68)
    gptsmith("upcycle", parent, "--out", tmp_path / "sparse", "--experts", 5, "--active-experts", 3)
    assert json.loads((tmp_path / "sparse/config.json").read_text())["model_type"] == model_type
    ids = encode(parent, TEXT)[None]
    assert (load(tmp_path / "sparse")(ids).logits - load(parent)(ids).logits).abs().max() < 1e-4


@pytest.mark.parametrize(
    "flags",
    ["--arch qwen3 --time 1s", "--arch llama --width 32 --layers 2 --context 64 --steps 30 --experts 4"],
)
def test_a_new_models_checkpoint_opens_as_it_stands(gptsmith, tmp_path, flags):
    (tmp_path / "text.txt").write_text(TEXT * 50)
    gptsmith("prepare", tmp_path / "text.txt", "--out", tmp_path / "data", "--tokenizer", "bpe:280")
    gptsmith(
        "train",
        "--data",
        tmp_path / "data",
        "--out",
        tmp_path / "run",
        "--sampled-softmax",
        128,
        *flags.split(),
    )
    assert_same_greedy_tokens(gptsmith, tmp_path / "run/latest", 30)
