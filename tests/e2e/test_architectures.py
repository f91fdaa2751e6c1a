"""Every command on a Llama and a Qwen3, and tokenizers and templates that stay whole."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from e2e.runs import SMALL, bits_of, history_of

CHATML = ["<|im_start|>", "<|im_end|>"]
OWN_TEMPLATE = "{% for m in messages %}### {{ m.role }}: {{ m.content }}{% endfor %}"


def read(path):
    return json.loads(path.read_text())


def edit(path, **changes):
    path.write_text(json.dumps(read(path) | changes))


@pytest.fixture
def tokenizer_with(tiny_data, tmp_path):
    """The bytes tokenizer with more tokens, and more in its config."""

    def make(specials=(), added=(), **config):
        (folder := tmp_path / "tokenizer").mkdir()
        for name in ("tokenizer.json", "tokenizer_config.json"):
            shutil.copy(tiny_data / name, folder)
        tokens = read(folder / "tokenizer.json")["added_tokens"]
        for text in [*specials, *added]:
            tokens.append({"id": 256 + len(tokens), "content": text, "special": text in specials})
        edit(folder / "tokenizer.json", added_tokens=tokens)
        edit(folder / "tokenizer_config.json", **config)
        return folder

    return make


@pytest.fixture
def chats(tmp_path):
    path = tmp_path / "chats.jsonl"
    path.write_text((json.dumps({"prompt": "the dog", "completion": "says woof"}) + "\n") * 40)
    return path


@pytest.mark.parametrize(("architecture", "optimizer"), [("llama", "adamw"), ("qwen3", "muon")])
def test_every_command_and_equal_bits(gptsmith, train, tiny_data, tmp_path, architecture, optimizer):
    shape = ["--arch", architecture, "--heads", 4, "--kv-heads", 2, "--width", 64, "--mlp-width", 128]
    flags = [*shape, "--optimizer", optimizer, "--steps", 12, "--lanes", 2, "--micro-batch", 2]
    run, other = tmp_path / "run", tmp_path / "other"
    train(run, *flags)
    train(other, *flags, "--stop-at", 5, "--ranks", 2, "--recompute", "full")
    gptsmith("train", "--out", other, "--resume", "--threads", 3)
    assert (bits_of(other), history_of(other)) == (bits_of(run), history_of(run))
    assert "--arch" in gptsmith.refuses("train", "--out", run, "--resume", "--arch", "gpt2", "--kv-heads", 4)

    model = gptsmith.json("inspect", run)["model"]
    assert (model["architecture"], model["kv_heads"], model["mlp_width"]) == (architecture, 2, 128)
    assert gptsmith.json("plan", "--out", run)["fits"]
    assert gptsmith.json("bench", "--from", run, "--steps", 1)["tokens_per_s"] > 0
    gptsmith("merge", run, other, "--out", tmp_path / "merged")
    gptsmith("export", run, "--out", tmp_path / "half", "--dtype", "bf16")
    gptsmith("export", run, "--out", tmp_path / "model.gguf", "--dtype", "q8_0")
    losses = [
        gptsmith.json("eval", name, "--task", "loss", "--data", tiny_data)["loss"]
        for name in (run, tmp_path / "merged", tmp_path / "half")
    ]
    assert losses[0] == losses[1] == pytest.approx(losses[2], abs=0.01)
    for weights in ("f32", "f16", "q8"):
        assert (
            len(gptsmith.json("sample", run, "--weights", weights, "--tokens", 40)["samples"][0]["ids"]) == 40
        )
    gptsmith("report", run, "--out", tmp_path / "report.html")
    assert "cannot be read" not in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--kv-heads", 1], "--arch llama"),
        (["--arch", "llama", "--kv-heads", 3], "--kv-heads"),
        (["--arch", "qwen3", "--width", 18], "--width 20"),
    ],
)
def test_impossible_shapes_are_refused(train, tmp_path, flags, words):
    assert words in train(tmp_path, *flags, status=2).stderr


def test_ids_of_32_bits(gptsmith, tmp_path):
    stored = Path(__file__).parent / "stored_data/version-2"
    folder = shutil.copytree(stored, tmp_path / "stored")
    tokenizer = read(folder / "tokenizer.json")
    tokenizer["model"]["vocab"] |= {f"w{id}": id for id in range(256, 70_000)}
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (tmp_path / "text.txt").write_text("a <big> word\n" * 30)
    gptsmith(
        "prepare",
        tmp_path / "text.txt",
        "--tokenizer",
        folder,
        "--out",
        tmp_path / "data",
        "--val-fraction",
        0.2,
    )
    assert read(tmp_path / "data/manifest.json") == read(stored / "manifest.json")
    assert np.load(folder / "train_000000.npy")[:5].tolist() == [70_000, 97, 32, 70_001, 32]
    gptsmith("train", "--data", folder, *SMALL, "--steps", 100, "--lr", 0.02, "--out", tmp_path / "run")
    sample = gptsmith.json("sample", tmp_path / "run", "--prompt", "a ", "--tokens", 1, "--temperature", 0)
    assert sample["samples"][0]["ids"] == [70_001]


def test_added_tokens_are_found_and_special_ones_stay_text(gptsmith, tokenizer_with):
    result = gptsmith("tokenize", "--tokenizer", tokenizer_with(["<A>"], ["<B>"]), input="<A><B>")
    assert result.stdout == "60 65 62 258\n"
    assert "spells out <A>" in result.stderr and "<B>" not in result.stderr


def test_documents_are_divided_without_endoftext(gptsmith, tiny_data, tmp_path):
    vocab = read(tiny_data / "tokenizer.json")["model"]["vocab"]
    vocab["</s>"] = vocab.pop("<|endoftext|>")
    (tmp_path / "vocab.json").write_text(json.dumps(vocab | {"xy": 257}))
    (tmp_path / "merges.txt").write_text("x y\n")
    (tmp_path / "texts.jsonl").write_text('{"text": "a"}\n{"text": "b"}\n')
    flags = ["--tokenizer", tmp_path / "merges.txt", "--out", tmp_path / "data", "--val-fraction", 0]
    gptsmith("prepare", tmp_path / "texts.jsonl", *flags)
    assert np.load(tmp_path / "data/train_000000.npy").tolist() == [256, 97, 256, 98]
    gptsmith("inspect", tmp_path / "data")


def test_add_prefix_space_is_refused(gptsmith, tokenizer_with):
    assert "add_prefix_space" in gptsmith.refuses(
        "tokenize", "--tokenizer", tokenizer_with(add_prefix_space=True)
    )


def test_a_models_template_and_tokens_are_kept(gptsmith, train, tokenizer_with, corpus, chats, tmp_path):
    named = {"bos_token": "<|start|>", "pad_token": "[PAD]", "model_max_length": 99}
    tokenizer = tokenizer_with(["[PAD]", "<|start|>"], **named)
    gptsmith("prepare", corpus, "--tokenizer", tokenizer, "--out", data := tmp_path / "data")
    train(tmp_path / "first", "--data", data, "--steps", 1, "--context", 64)
    gptsmith("export", tmp_path / "first", "--out", model := tmp_path / "model")
    (model / "chat_template.jinja").write_text(OWN_TEMPLATE)
    (model / "generation_config.json").write_text('{"eos_token_id": [256, 257], "top_k": 7}')

    gptsmith("export", model, "--out", tmp_path / "export")
    gptsmith("merge", model, model, "--out", tmp_path / "merged")
    train(tmp_path / "run", "--from", model, "--data", data, "--steps", 2, "--stop-at", 1)
    gptsmith("train", "--out", tmp_path / "run", "--resume")
    for folder in (tmp_path / "export", tmp_path / "merged", tmp_path / "run/latest"):
        assert (named | {"chat_template": OWN_TEMPLATE}).items() <= read(
            folder / "tokenizer_config.json"
        ).items()
        assert {"bos_token_id": 258, "pad_token_id": 257}.items() <= read(folder / "config.json").items()
        assert read(folder / "generation_config.json") == read(model / "generation_config.json")

    for command in (["prepare", chats, "--chat", "--out", tmp_path / "chat", "--tokenizer"], ["chat"]):
        said = gptsmith(*command, model).stderr
        assert "stands in" in said and "--chat-template" in said
    assert "warning" not in gptsmith("chat", model, "--chat-template", "gptsmith").stderr
    assert "<|im_start|>" in gptsmith.refuses("chat", model, "--chat-template", "chatml")
    assert "qwen2.5" in gptsmith.refuses("chat", model, "--chat-template", "alpaca")


def test_a_base_model_learns_chatml_and_keeps_it(gptsmith, train, tokenizer_with, corpus, chats, tmp_path):
    tokenizer, run = tokenizer_with(CHATML), tmp_path / "run"
    gptsmith("prepare", chats, "--chat", "--tokenizer", tokenizer, "--out", tmp_path / "data")
    flags = ["--arch", "llama", "--width", 32, "--context", 64, "--steps", 100, "--stop-at", 99]
    train(run, "--data", tmp_path / "data", *flags)
    assert (
        gptsmith.json("chat", run, "--temperature", 0, input="the dog")["messages"][1]["content"]
        == "says woof"
    )

    gptsmith("prepare", corpus, "--tokenizer", tokenizer, "--out", tmp_path / "plain")
    gptsmith("train", "--out", run, "--resume", "--data", tmp_path / "plain", "--allow-change", "data")
    assert "<|im_start|>" in read(run / "latest/tokenizer_config.json")["chat_template"]
    assert read(run / "latest/config.json")["eos_token_id"] == [256, 258]
