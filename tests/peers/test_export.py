"""Exports, read by transformers, by the gguf package and by llama.cpp itself."""

import json
import subprocess
from pathlib import Path

import gguf
import numpy as np
import pytest
import torch
from safetensors.numpy import load_file
from transformers import AutoModelForCausalLM, AutoTokenizer

PROMPT = "The lighthouse keeper wasn't  sure: in 1887, the café"
GREEDY = ("--temperature", 0, "--device", "cpu", "--precision", "fp32")


@pytest.fixture(scope="module")
def llama():
    made = subprocess.run(
        [Path(__file__).parents[2] / "tools/environment", "llama"], capture_output=True, text=True
    )
    if made.returncode:
        pytest.skip(f"needs llama.cpp: {made.stderr}")

    def complete(model, prompt, tokens, *more):
        command = [Path(made.stdout.strip()) / "bin/llama-completion", "--model", model, "--prompt", prompt]
        command += ["--n-predict", tokens, "--temp", 0, "--no-display-prompt", "--no-warmup", "--no-escape"]
        command += [
            "--cache-type-k",
            "f32",
            "--cache-type-v",
            "f32",
            "--flash-attn",
            "off",
            "--threads",
            1,
            *more,
        ]
        result = subprocess.run(
            list(map(str, command)), input="", capture_output=True, text=True, timeout=60
        )
        assert result.returncode == 0, result.stderr
        return result.stdout

    return complete


@pytest.fixture(scope="module", params=["bytes", "bpe:280"])
def assistant(request, gptsmith, tmp_path_factory):
    """A tiny model that has learnt three answers."""
    folder = tmp_path_factory.mktemp("assistant")
    answers = {"the cat": "says meow", "the dog": "says woof woof", "the owl": "hoots at night"}
    lines = [
        json.dumps({"prompt": prompt, "completion": answer}) + "\n" for prompt, answer in answers.items()
    ]
    (folder / "chats.jsonl").write_text("".join(lines * 50))
    gptsmith(
        "prepare", folder / "chats.jsonl", "--chat", "--tokenizer", request.param, "--out", folder / "data"
    )
    shape = ["--layers", 2, "--heads", 2, "--width", 64, "--context", 64, "--batch-tokens", 512]
    gptsmith(
        "train", "--data", folder / "data", "--out", folder / "run", *shape, "--steps", 200, "--lr", 0.005
    )
    return folder / "run"


def test_llama_cpp_gives_our_greedy_tokens(gptsmith, llama, hub_model, tmp_path):
    folder = hub_model("openai-community/gpt2")
    gptsmith("export", folder, "--out", tmp_path / "gpt2.gguf", "--format", "gguf")
    ours = gptsmith.json("sample", folder, "--prompt", PROMPT, "--tokens", 64, *GREEDY)["samples"][0]["text"]
    assert llama(tmp_path / "gpt2.gguf", PROMPT, 64, "--no-conversation").rstrip("\n") == ours.rstrip("\n")
    (tmp_path / "gpt2.gguf").unlink()


@pytest.mark.parametrize("dtype", ["f32", "f16", "bf16", "q8_0"])
def test_llama_cpp_chats_by_our_template(gptsmith, llama, assistant, tmp_path, dtype):
    gptsmith("export", assistant, "--out", tmp_path / "model.gguf", "--dtype", dtype)
    shown = llama(tmp_path / "model.gguf", "the dog", 30, "--jinja", "--conversation", "--single-turn")
    assert shown.split("[end of text]")[0].strip() == "says woof woof"


def test_q8_0_has_the_bytes_of_the_reference_quantiser(gptsmith, assistant, tmp_path):
    gptsmith("export", assistant, "--out", tmp_path / "model.gguf", "--dtype", "q8_0")
    ours = {tensor.name: tensor.data for tensor in gguf.GGUFReader(tmp_path / "model.gguf").tensors}
    weights = {
        name.removeprefix("transformer."): w
        for name, w in load_file(assistant / "latest/model.safetensors").items()
    }
    theirs = gguf.quantize(weights["h.1.attn.c_proj.weight"].T.copy(), gguf.GGMLQuantizationType.Q8_0)
    np.testing.assert_array_equal(ours["blk.1.attn_output.weight"], theirs)
    np.testing.assert_array_equal(ours["position_embd.weight"], weights["wpe.weight"])


@pytest.mark.parametrize(
    ("dtype", "theirs"), [("f32", torch.float32), ("bf16", torch.bfloat16), ("f16", torch.float16)]
)
def test_transformers_chats_with_an_exported_folder(gptsmith, assistant, tmp_path, dtype, theirs):
    gptsmith("export", assistant, "--out", tmp_path, "--dtype", dtype)
    model, tokenizer = AutoModelForCausalLM.from_pretrained(tmp_path), AutoTokenizer.from_pretrained(tmp_path)
    assert model.dtype == theirs
    messages = [{"role": "user", "content": "the owl"}]
    prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
    reply = model.generate(**prompt, max_new_tokens=20, do_sample=False)[0, prompt["input_ids"].shape[1] :]
    assert tokenizer.decode(reply) == "hoots at night<|endoftext|>"
