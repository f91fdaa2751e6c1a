"""Exports, read by transformers, by the gguf package and by llama.cpp itself."""

import json
import socket
import subprocess
import time
from contextlib import closing, suppress
from http import HTTPStatus
from http.client import HTTPConnection

import gguf
import numpy as np
import pytest
import torch
from peers.tiny_models import MIXTURES, VARIANTS, save_random_model
from safetensors.numpy import load_file
from transformers import AutoModelForCausalLM, AutoTokenizer

PROMPT = "The lighthouse keeper wasn't  sure: in 1887, the café"
RANDOM = VARIANTS | {name: MIXTURES[name] for name in ("mixtral", "qwen3-moe")}
GREEDY = ("--temperature", 0, "--device", "cpu", "--precision", "fp32")


@pytest.fixture(scope="module")
def llama(environment):
    """Puts one request to llama.cpp's server. Its command-line programs can exit before all is printed."""
    program = environment("llama") / "bin/llama-server"

    def ask(model, path, **request):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        command = [program, "--model", model, "--jinja", "--no-warmup"]
        command += ["--host", "127.0.0.1", "--port", str(port), "--threads", "1", "--parallel", "1"]
        command += ["--cache-type-k", "f32", "--cache-type-v", "f32", "--flash-attn", "off"]
        with subprocess.Popen(command) as server:
            try:
                return post_when_ready(server, port, path, request | {"temperature": 0})
            finally:
                server.kill()

    return ask


def post_when_ready(server, port, path, request):
    deadline = time.monotonic() + 60
    while server.poll() is None and time.monotonic() < deadline:
        with closing(HTTPConnection("127.0.0.1", port, timeout=120)) as link, suppress(ConnectionError):
            link.request("POST", path, json.dumps(request), {"Content-Type": "application/json"})
            if (response := link.getresponse()).status != HTTPStatus.SERVICE_UNAVAILABLE:
                answer = json.load(response)
                assert response.status == HTTPStatus.OK, answer
                return answer
        time.sleep(0.05)
    pytest.fail("llama-server did not load the model")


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


@pytest.mark.parametrize("name", ["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M", *RANDOM])
def test_llama_cpp_gives_our_greedy_tokens(gptsmith, llama, hub_model, tmp_path, name):
    folder = save_random_model(tmp_path / name, **RANDOM[name]) if name in RANDOM else hub_model(name)
    gptsmith("export", folder, "--out", tmp_path / "model.gguf", "--format", "gguf")
    ours = gptsmith.json("sample", folder, "--prompt", PROMPT, "--tokens", 64, *GREEDY)["samples"][0]["ids"]
    theirs = llama(tmp_path / "model.gguf", "/completion", prompt=PROMPT, n_predict=64, return_tokens=True)
    assert len(theirs["tokens"]) >= 16  # It stops at a token that ends a text.
    assert theirs["tokens"] == ours[: len(theirs["tokens"])]
    assert len(theirs["tokens"]) == 64 or name in RANDOM
    (tmp_path / "model.gguf").unlink()


@pytest.mark.parametrize("dtype", ["f32", "f16", "bf16", "q8_0"])
def test_llama_cpp_chats_by_our_template(gptsmith, llama, assistant, tmp_path, dtype):
    gptsmith("export", assistant, "--out", tmp_path / "model.gguf", "--dtype", dtype)
    messages = [{"role": "user", "content": "the dog"}]
    reply = llama(tmp_path / "model.gguf", "/v1/chat/completions", messages=messages, max_tokens=30)[
        "choices"
    ][0]
    assert (reply["message"]["content"], reply["finish_reason"]) == ("says woof woof", "stop")


def test_llama_cpp_chats_by_a_models_own_template(gptsmith, llama, hub_model, tmp_path):
    folder = hub_model("HuggingFaceTB/SmolLM2-135M-Instruct")
    gptsmith("export", folder, "--out", tmp_path / "model.gguf", "--dtype", "q8_0")
    messages = [{"role": "user", "content": "Name the capital of France."}]
    reply = llama(tmp_path / "model.gguf", "/v1/chat/completions", messages=messages, max_tokens=60)[
        "choices"
    ][0]
    assert ("Paris" in reply["message"]["content"], reply["finish_reason"]) == (True, "stop")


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
