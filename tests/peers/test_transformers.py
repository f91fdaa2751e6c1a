"""OpenAI's real weights, in fp32, against transformers."""

import json

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, AutoTokenizer

PROMPT = "Hello, I'm a language model,"
TEXT = (
    "The lighthouse keeper climbed the 112 steps at dusk, trimmed the wick and wound the clockwork. "
    "Ships passed far out, none of them stopping; he logged each one anyway, because the log was the job. "
)
FP32 = ("--device", "cpu", "--precision", "fp32")


@pytest.fixture(scope="module", params=["openai-community/gpt2", "distilbert/distilgpt2"])
def folder(request, hub_model):
    return hub_model(request.param)


def load(folder, dtype=torch.float32):
    return AutoModelForCausalLM.from_pretrained(folder, dtype=dtype).eval()


def encode(folder, text):
    return torch.tensor(AutoTokenizer.from_pretrained(folder).encode(text))


def cross_entropy(logits, targets, **options):
    """In fp64. PyTorch's fp32 sum over 50,257 words loses the small terms, which alone moves its gradients
    by more than the tolerance."""
    return torch.nn.functional.cross_entropy(logits.double(), targets, **options)


def assert_same_gradients(model, path):
    """`model` is in fp64, because on some processors PyTorch's own fp32 rounding exceeds the tolerance."""
    ours = {name.removeprefix("transformer."): value for name, value in load_file(path).items()}
    for name, parameter in model.transformer.named_parameters():
        error = (ours[name] - parameter.grad).norm() / parameter.grad.norm()
        assert error < 1e-4, name


def test_logits_and_every_gradient(built_program, folder, tmp_path):
    ids = encode(folder, TEXT)
    built_program("tests/peers/model_probe")(folder, tmp_path, input=" ".join(map(str, ids.tolist())))
    logits = load(folder)(ids[None]).logits[0]
    assert (load_file(tmp_path / "outputs.safetensors")["logits"] - logits).abs().max() < 1e-3
    model = load(folder, torch.float64)
    cross_entropy(model(ids[None]).logits[0, :-1], ids[1:]).backward()
    assert_same_gradients(model, tmp_path / "model.safetensors")


def test_a_packed_batch_equals_its_conversations_one_by_one(built_program, hub_model, tmp_path):
    folder = hub_model("distilbert/distilgpt2")
    model = load(folder, torch.float64)
    pieces = encode(folder, TEXT)[:42].split([9, 21, 12])
    unscored = [5, 3, 11]
    scored = sum(map(len, pieces)) - sum(unscored)
    lines, total = [], 0.0
    for ids, first in zip(pieces, unscored, strict=True):
        lines.append(" ".join(f"{'~' * (i < first)}{token}" for i, token in enumerate(ids.tolist())))
        logits = model(ids[None]).logits[0, first - 1 : -1]
        loss = cross_entropy(logits, ids[first:], reduction="sum")
        (loss / scored).backward()
        total += loss.item()
    built_program("tests/peers/model_probe")(folder, tmp_path, input="\n".join(lines))
    assert load_file(tmp_path / "outputs.safetensors")["losses"].sum().item() == pytest.approx(
        total, rel=1e-5
    )
    assert_same_gradients(model, tmp_path / "model.safetensors")


def test_100_greedy_tokens(gptsmith, folder):
    ids = encode(folder, PROMPT)
    theirs = load(folder).generate(ids[None], max_new_tokens=100, do_sample=False)[0, len(ids) :].tolist()
    ours = gptsmith.json("sample", folder, "--prompt", PROMPT, "--tokens", 100, "--temperature", 0, *FP32)
    assert len(theirs) == 100
    assert ours["samples"][0]["ids"] == theirs


def test_ten_adamw_steps_and_the_saved_folder(gptsmith, folder, tmp_path):
    window, rate = 32, 1e-4
    (tmp_path / "text.txt").write_text(TEXT * 10)
    data, run = tmp_path / "data", tmp_path / "run"
    gptsmith("prepare", tmp_path / "text.txt", "--out", data, "--tokenizer", folder, "--val-fraction", 0)
    batch = ["--context", window, "--batch-tokens", window, "--shuffle", "none", "--dropout", 0]
    update = ["--steps", 10, "--lr", rate, "--warmup", 0, "--schedule", "constant", "--weight-decay", 0.1]
    gptsmith(
        "train", "--from", folder, "--data", data, "--out", run, *batch, *update, "--sample-every", 0, *FP32
    )
    events = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    ours = [event["loss"] for event in events if "loss" in event]

    model = load(folder)
    groups = [
        {"params": [p for p in model.parameters() if p.dim() == rank], "weight_decay": decay}
        for rank, decay in [(2, 0.1), (1, 0.0)]
    ]
    optimizer = torch.optim.AdamW(groups, lr=rate, betas=(0.9, 0.95), eps=1e-8, fused=True)
    tokens = torch.from_numpy(np.load(data / "train_000000.npy").astype(np.int64))
    theirs = []
    for row in tokens.unfold(0, window + 1, window)[:10]:
        optimizer.zero_grad()
        loss = cross_entropy(model(row[None, :-1]).logits[0], row[1:])
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        theirs.append(loss.item())
    assert ours == pytest.approx(theirs, abs=1e-3)

    ids = encode(run / "latest", PROMPT)
    assert ids.tolist() == encode(folder, PROMPT).tolist()
    with torch.no_grad():
        saved, trained = (m(ids[None]).logits.log_softmax(-1) for m in (load(run / "latest"), model))
    assert (saved - trained).abs().max() < 1e-2
