"""Llama and Qwen against transformers: small random models of awkward shapes, and SmolLM2's real weights."""

import json

import pytest
import torch
from peers.tiny_models import VARIANTS, YARN, save_random_model
from safetensors.torch import load_file
from tokenizers import Tokenizer
from transformers import AutoModelForCausalLM, AutoTokenizer, PreTrainedTokenizerFast

TEXT = (
    "The lighthouse keeper climbed the 112 steps at dusk in 1887, trimmed the wick and wound the clockwork.\n"
)
FP32 = ("--device", "cpu", "--precision", "fp32")
UNUSUAL_YARN = YARN | {"beta_fast": 6.0, "beta_slow": 0.7, "truncate": False, "attention_factor": 1.3}
ALL_VARIANTS = VARIANTS | {
    "qwen3-biases": {"model_type": "qwen3", "attention_bias": True, "rope_parameters": UNUSUAL_YARN},
}


def load(folder, dtype=torch.float32):
    model, report = AutoModelForCausalLM.from_pretrained(folder, dtype=dtype, output_loading_info=True)
    assert not any(report.values())
    return model.eval()


def encode(folder, text):
    return torch.tensor(Tokenizer.from_file(str(folder / "tokenizer.json")).encode(text).ids)


def assert_same_greedy_tokens(gptsmith, folder, count):
    ids = encode(folder, TEXT[:30])
    theirs = load(folder).generate(ids[None], max_new_tokens=count, do_sample=False, eos_token_id=None)
    ours = gptsmith.json(
        "sample", folder, "--prompt", TEXT[:30], "--tokens", count, "--temperature", 0, *FP32
    )
    assert ours["samples"][0]["ids"] == theirs[0, len(ids) :].tolist()


def assert_same_packed_gradients(built_program, folder, out):
    """Two sequences in one batch, against each on its own."""
    sequences = [encode(folder, TEXT), encode(folder, TEXT[20:60])]
    lines = "\n".join(" ".join(map(str, ids.tolist())) for ids in sequences)
    built_program("tests/peers/model_probe")(folder, out, input=lines)
    model = load(folder, torch.float64)
    logits = [model(ids[None]).logits[0] for ids in sequences]
    targets = torch.cat([ids[1:] for ids in sequences])
    loss = torch.nn.functional.cross_entropy(torch.cat([some[:-1] for some in logits]), targets)
    loss.backward()
    outputs, gradients = load_file(out / "outputs.safetensors"), load_file(out / "model.safetensors")
    assert (outputs["logits"] - torch.cat(logits)).abs().max() < 1e-3
    assert outputs["losses"].double().sum().item() / len(targets) == pytest.approx(loss.item(), abs=1e-5)
    for name, parameter in model.named_parameters():
        assert (gradients[name] - parameter.grad).norm() / parameter.grad.norm() < 1e-4, name


@pytest.fixture(scope="module", params=ALL_VARIANTS)
def random_model(request, tmp_path_factory):
    return save_random_model(tmp_path_factory.mktemp(request.param), **ALL_VARIANTS[request.param])


def test_loss_gradients_and_decoding(gptsmith, built_program, random_model, tmp_path):
    assert (random_model / "model.safetensors.index.json").exists()
    assert_same_packed_gradients(built_program, random_model, tmp_path)
    assert_same_greedy_tokens(gptsmith, random_model, 80)


def test_an_export_is_the_same_model_to_transformers(gptsmith, random_model, tmp_path):
    gptsmith("export", random_model, "--out", tmp_path)
    ids = encode(random_model, TEXT)
    assert AutoTokenizer.from_pretrained(tmp_path).encode(TEXT) == ids.tolist()
    assert torch.equal(load(tmp_path)(ids[None]).logits, load(random_model)(ids[None]).logits)


@pytest.mark.parametrize("architecture", ["llama", "qwen3", "gpt2"])
def test_a_new_models_checkpoint_opens_as_it_stands(gptsmith, tmp_path, architecture):
    (tmp_path / "text.txt").write_text(TEXT * 50)
    gptsmith("prepare", tmp_path / "text.txt", "--out", tmp_path / "data", "--tokenizer", "bpe:280")
    shape = [
        "--arch",
        architecture,
        "--layers",
        2,
        "--heads",
        4,
        "--width",
        24,
        "--mlp-width",
        50,
        "--context",
        64,
    ]
    shape += ["--kv-heads", 2] * (architecture != "gpt2")
    gptsmith(
        "train", "--data", tmp_path / "data", "--out", tmp_path / "run", *shape, "--steps", 40, "--lr", 0.01
    )
    assert load(tmp_path / "run/latest").config.model_type == architecture
    assert_same_greedy_tokens(gptsmith, tmp_path / "run/latest", 30)


@pytest.mark.parametrize("name", ["SmolLM2-135M", "SmolLM2-135M-Instruct"])
def test_smollm2s_greedy_tokens(gptsmith, hub_model, name):
    assert_same_greedy_tokens(gptsmith, hub_model(f"HuggingFaceTB/{name}"), 60)


def test_smollm2s_gradients(built_program, hub_model, tmp_path):
    assert_same_packed_gradients(built_program, hub_model("HuggingFaceTB/SmolLM2-135M"), tmp_path)
    (tmp_path / "model.safetensors").unlink()


def test_smollm2s_replies(gptsmith, hub_model):
    folder = hub_model("HuggingFaceTB/SmolLM2-135M-Instruct")
    questions = ["What is 12 + 30?", "Name the capital of France."]
    ours = gptsmith.json(
        "chat", folder, "--temperature", 0, "--tokens", 60, *FP32, input="\n".join(questions)
    )
    model, tokenizer, messages = load(folder), PreTrainedTokenizerFast.from_pretrained(folder), []
    for question in questions:
        messages.append({"role": "user", "content": question})
        ids = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")[
            "input_ids"
        ]
        reply = model.generate(ids, max_new_tokens=60, do_sample=False)[0, ids.shape[1] :]
        messages.append({"role": "assistant", "content": tokenizer.decode(reply, skip_special_tokens=True)})
    assert [{key: message[key] for key in ("role", "content")} for message in ours["messages"]] == messages


@pytest.mark.parametrize("name", ["SmolLM2-135M", "SmolLM2-135M-Instruct"])
def test_smollm2s_choices_on_hellaswag(gptsmith, hub_model, real_data, tmp_path, name):
    folder, data, count = hub_model(f"HuggingFaceTB/{name}"), real_data("hellaswag-activitynet.jsonl"), 12
    flags = ["--task", "hellaswag", "--data", data, "--limit", count, "--details", tmp_path / "details.jsonl"]
    gptsmith("eval", folder, *flags, *FP32)
    model, tokenizer = load(folder), Tokenizer.from_file(str(folder / "tokenizer.json"))
    details = (tmp_path / "details.jsonl").read_text().splitlines()
    for line, ours in zip(data.read_text().splitlines()[:count], map(json.loads, details), strict=True):
        item, means = json.loads(line), []
        start = tokenizer.encode(item["ctx"]).ids
        for ending in item["endings"]:
            ids = torch.tensor(start + tokenizer.encode(" " + ending).ids)
            with torch.no_grad():
                logits = model(ids[None, :-1]).logits[0, len(start) - 1 :]
            means.append(torch.nn.functional.cross_entropy(logits.double(), ids[len(start) :]).item())
        our_means = [loss / tokens for loss, tokens in zip(ours["losses"], ours["tokens"], strict=True)]
        assert our_means == pytest.approx(means, abs=1e-4)
        assert our_means.index(min(our_means)) == means.index(min(means))
