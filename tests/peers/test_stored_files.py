"""Our files in the ecosystem's readers, and theirs in ours."""

import copy
from pathlib import Path

import pytest
import torch
from e2e.loopback_hub import WEIGHTS, Hub
from huggingface_hub import scan_cache_dir, try_to_load_from_cache
from safetensors.torch import load_file
from transformers import GPT2Config, GPT2LMHeadModel


@pytest.fixture(scope="module")
def model():
    torch.manual_seed(0)
    return GPT2LMHeadModel(GPT2Config(n_layer=2, n_head=2, n_embd=16, n_positions=8, vocab_size=300))


@pytest.mark.parametrize(
    ("part", "dtype", "shard"),
    [("", torch.float32, "8KB"), ("", torch.bfloat16, "1GB"), ("transformer", torch.float16, "8KB")],
)
def test_what_transformers_saves_comes_back_unchanged(gptsmith, model, tmp_path, part, dtype, shard):
    narrow = copy.deepcopy(model).to(dtype)
    narrow.get_submodule(part).save_pretrained(tmp_path / "theirs", max_shard_size=shard)
    assert (tmp_path / "theirs/model.safetensors.index.json").exists() == (shard == "8KB")
    gptsmith("export", tmp_path / "theirs", "--out", tmp_path / "ours")
    loaded, report = GPT2LMHeadModel.from_pretrained(tmp_path / "ours", output_loading_info=True)
    assert not any(report.values())
    torch.testing.assert_close(loaded.state_dict(), narrow.float().state_dict(), rtol=0, atol=0)


def test_the_optimizer_file_holds_adams_moments_by_name(gptsmith, tmp_path):
    (tmp_path / "text.txt").write_text("the tide follows the moon\n" * 99)
    gptsmith("prepare", tmp_path / "text.txt", "--out", tmp_path / "data", "--tokenizer", "bytes")
    shape = ["--layers", 1, "--width", 16, "--context", 8, "--steps", 1, "--ema", 0.9]
    gptsmith("train", "--data", tmp_path / "data", "--out", tmp_path / "run", *shape)
    moments = load_file(tmp_path / "run/latest/optimizer.safetensors")
    for name, weights in GPT2LMHeadModel.from_pretrained(tmp_path / "run/ema").transformer.named_parameters():
        gradient = moments.pop(f"first_moment/{name}") / (1 - 0.9)
        assert gradient.shape == weights.shape
        torch.testing.assert_close(
            moments.pop(f"second_moment/{name}"), (1 - 0.95) * gradient**2, rtol=1e-4, atol=1e-30
        )
    assert not moments


def test_huggingface_hub_accepts_our_cache(gptsmith, model, tmp_path):
    model.save_pretrained(tmp_path / "model")
    hub = Hub(tmp_path / "model", tmp_path)
    gptsmith("inspect", "owner/model", env=hub.env)
    hub.close()
    cache = scan_cache_dir(tmp_path / "hub")
    assert not cache.warnings
    assert [(repo.repo_id, list(repo.refs)) for repo in cache.repos] == [("owner/model", ["main"])]
    assert (
        Path(try_to_load_from_cache("owner/model", WEIGHTS, tmp_path / "hub")).read_bytes()
        == hub.files[WEIGHTS]
    )
