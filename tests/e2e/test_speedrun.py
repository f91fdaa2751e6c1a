"""The sampled softmax and the other methods that shorten the time to a loss."""

import tomllib

import pytest
from e2e.runs import bits_of, events_of, history_of, log_of

METHODS = [
    *("--arch", "qwen3", "--head", "untied", "--width", 32, "--optimizer", "muon"),
    *("--sampled-softmax", 64, "--embedding-update", "lazy", "--embedding-lr-scale", 3),
]


def settings_of(run):
    return tomllib.loads((run / "config.toml").read_text())


def test_equal_bits_across_threads_ranks_and_resuming(gptsmith, train, tmp_path):
    flags = [*METHODS, "--steps", 12, "--lanes", 2, "--micro-batch", 2]
    run, other = tmp_path / "run", tmp_path / "other"
    train(run, *flags)
    train(other, *flags, "--stop-at", 5, "--ranks", 2, "--recompute", "full")
    gptsmith("train", "--out", other, "--resume", "--threads", 3)
    assert (bits_of(other), history_of(other)) == (bits_of(run), history_of(run))
    assert "--allow-change" in gptsmith.refuses("train", "--out", run, "--resume", "--sampled-softmax", 0)
    step = gptsmith.json(
        "bench", *METHODS, "--layers", 1, "--context", 64, "--batch-tokens", 256, "--steps", 1
    )
    assert step["requested_bytes"] == step["planned_bytes"]


def test_it_learns_as_the_whole_softmax_does_and_validates_on_that(gptsmith, train, tiny_data, tmp_path):
    losses = {}
    for size in (64, 0):
        train(
            tmp_path / str(size), *METHODS, "--steps", 200, "--eval-tokens", "1M", "--sampled-softmax", size
        )
        losses[size] = [line["val_loss"] for line in log_of(tmp_path / str(size)) if "val_loss" in line][-1]
    assert losses[64] == pytest.approx(losses[0], abs=0.03) and losses[64] < 1
    whole = gptsmith.json("eval", tmp_path / "64", "--task", "loss", "--data", tiny_data)["loss"]
    assert whole == pytest.approx(losses[64], abs=2e-3)


def test_train_picks_the_methods_for_a_qwen3_and_flags_win(gptsmith, tiny_data, tmp_path):
    def picked(name, *flags):
        gptsmith(
            "train", "--data", tiny_data, "--time", "2s", "--stop-at", 1, "--out", tmp_path / name, *flags
        )
        gptsmith("train", "--resume", "--stop-at", 2, "--out", tmp_path / name)
        return settings_of(tmp_path / name)

    fast = picked("fast", "--arch", "qwen3")
    assert [fast[key] for key in ("head", "embedding-update", "schedule", "min-lr")] == [
        "untied",
        "lazy",
        "wsd",
        0,
    ]
    own = picked("own", "--arch", "qwen3", "--head", "tied", "--schedule", "cosine", "--beta2", 0.95)
    assert [own[key] for key in ("head", "schedule", "beta2")] == ["tied", "cosine", 0.95]
    assert not {"arch", "head", "sampled-softmax", "embedding-update"} & set(picked("plain"))


def test_naming_a_default_on_resuming_changes_nothing(gptsmith, train, tmp_path):
    train(tmp_path, "--arch", "llama", "--steps", 2, "--stop-at", 1)
    defaults = [
        "--head",
        "tied",
        "--sampled-softmax",
        0,
        "--embedding-update",
        "dense",
        "--embedding-lr-scale",
        1,
    ]
    gptsmith("train", "--out", tmp_path, "--resume", *defaults)
    assert events_of(tmp_path) == ["resume"]


def test_what_cannot_be_or_does_nothing_is_said(gptsmith, tiny_run):
    assert "--arch qwen3" in gptsmith.refuses("plan", "--head", "untied")
    assert "whole softmax" in gptsmith.refuses("plan", "--teacher", tiny_run, "--sampled-softmax", 64)
    assert "no larger than that" in gptsmith("plan", "--from", tiny_run, "--sampled-softmax", 4096).stderr
    assert "uses every row" in gptsmith("plan", "--embedding-update", "lazy").stderr
