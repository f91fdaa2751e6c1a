"""Every recipe plans, and those that are small, or can be made so, train."""

import json
import tomllib
from pathlib import Path

import pytest

RECIPES = Path(__file__).resolve().parents[2] / "recipes"
FROM_THE_HUB = {
    "chat": "--from",
    "continue": "--from",
    "lora": "--from",
    "dpo": "--from",
    "distil": "--teacher",
}


def recipe(name):
    return RECIPES / f"{name}.toml"


@pytest.mark.parametrize("name", sorted({path.stem for path in RECIPES.glob("*.toml")} - set(FROM_THE_HUB)))
def test_a_recipe_fits_a_card_of_40_gib(gptsmith, name):
    plan = gptsmith.json("plan", "--config", recipe(name), "--device", "cuda", "--memory-budget", "39GiB")
    assert plan["fits"]


def test_the_reference_recipe_has_the_published_settings():
    settings = tomllib.loads(recipe("gpt2-124m").read_text())
    assert [settings[key] for key in ("batch-tokens", "lr", "warmup", "steps")] == [524288, 6e-4, 715, 19073]
    assert {settings[key] for key in ("eval-every", "eval-task-every", "sample-every")} == {250}


@pytest.mark.parametrize("name", ["novels", "shakespeare", "shakespeare-nanogpt"])
def test_a_small_recipe_learns(gptsmith, tiny_data, tmp_path, name):
    result = gptsmith.json(
        "train", "--config", recipe(name), "--data", tiny_data, "--out", tmp_path, "--stop-at", 20
    )
    assert result["step"] == 20 and result["loss"] < 5


@pytest.mark.parametrize("name", FROM_THE_HUB)
def test_a_recipe_for_given_weights_runs_on_a_tiny_model(gptsmith, tiny_run, tiny_data, tmp_path, name):
    data = tiny_data
    if kind := {"chat": "--chat", "lora": "--chat", "dpo": "--preferences"}.get(name):
        records, data = tmp_path / "records.jsonl", tmp_path / "data"
        records.write_text((json.dumps({"prompt": "a", "chosen": "b", "rejected": "c"}) + "\n") * 2000)
        gptsmith("prepare", records, kind, "--tokenizer", tiny_run, "--out", data)
    flags = ["--config", recipe(name), FROM_THE_HUB[name], tiny_run, "--context", 64]
    assert gptsmith.json("plan", *flags)["fits"]
    assert (
        gptsmith.json("train", *flags, "--data", data, "--out", tmp_path / "run", "--stop-at", 3)["step"] == 3
    )
