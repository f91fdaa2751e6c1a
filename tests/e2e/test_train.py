"""train, as a user calls it."""

import json
import math
import shutil
import tomllib

import pytest

SMALL = ["--layers", 2, "--heads", 2, "--width", 32, "--context", 32, "--batch-tokens", 256, "--steps", 10]


def weights(run):
    return (run / "latest" / "model.safetensors").read_bytes()


def events(run, key):
    lines = (json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines())
    return [line for line in lines if key in line and "event" not in line]


@pytest.fixture
def train(gptsmith, tiny_data, tmp_path):
    def run(name, *flags):
        gptsmith("train", "--data", tiny_data, "--out", tmp_path / name, *SMALL, *flags)
        return tmp_path / name

    return run


def test_a_run_learns_and_records_every_step(tiny_run):
    steps = events(tiny_run, "loss")
    assert [line["step"] for line in steps] == list(range(1, 151))
    assert all(line["lr"] > 0 and line["grad_norm"] > 0 and line["tokens_per_s"] > 0 for line in steps)
    assert steps[0]["loss"] == pytest.approx(math.log(257), abs=0.1)
    assert events(tiny_run, "val_loss")[-1]["val_loss"] < 1
    assert events(tiny_run, "samples")[-1]["step"] == 150


def test_threads_recomputation_and_watching_change_no_bit(train):
    plain = train("plain", "--threads", 1, "--eval-every", 0, "--sample-every", 0)
    busy = train("busy", "--threads", 3, "--recompute", "sqrt", "--eval-every", 1, "--sample-every", 1)
    assert weights(plain) == weights(busy)
    assert len(events(busy, "val_loss")) == len(events(busy, "samples")) == 10
    assert weights(train("reseeded", "--seed", 1)) != weights(plain)


def test_validation_does_not_depend_on_the_batch(train):
    still = ["--lr", 0, "--steps", 1, "--eval-tokens", 1000, "--precision", "fp32"]
    first, second = (
        events(train(f"by{rows}", *still, "--micro-batch", rows), "val_loss")[0] for rows in (3, 8)
    )
    assert first["val_tokens"] == second["val_tokens"] == 1024
    assert first["val_loss"] == pytest.approx(second["val_loss"], rel=1e-6)


def test_with_no_settings_it_picks_them_and_its_config_repeats_the_run(gptsmith, tiny_data, tmp_path):
    first = gptsmith("train", "--data", tiny_data, "--out", tmp_path / "first", "--stop-at", 5)
    config = tomllib.loads((tmp_path / "first/config.toml").read_text())
    assert f"layers {config['layers']}, heads {config['heads']}, width {config['width']}" in first.stderr
    assert f"rate {config['lr']}" in first.stderr
    again = ["--config", tmp_path / "first/config.toml", "--out", tmp_path / "again", "--stop-at", 5]
    assert gptsmith.json("train", *again, "--threads", 1)["step"] == 5
    assert weights(tmp_path / "again") == weights(tmp_path / "first")


def test_training_on_from_a_model_starts_at_its_loss(gptsmith, tiny_data, tiny_run, tmp_path):
    flags = ["--data", tiny_data, "--from", tiny_run, "--steps", 2]
    result = gptsmith.json("train", *flags, "--out", tmp_path / "run", "--context", 48)
    assert result["loss"] < 1
    assert events(tmp_path / "run", "val_loss")[0]["step"] == 0
    assert "only 64 positions" in gptsmith.refuses("train", *flags, "--out", tmp_path / "no", "--context", 65)
    assert "--width is 64" in gptsmith.refuses("train", *flags, "--out", tmp_path / "no", "--width", 64)


def test_data_of_another_tokenizer_is_refused(gptsmith, corpus, tiny_run, tmp_path):
    gptsmith("prepare", corpus, "--out", tmp_path / "data", "--tokenizer", "chars")
    message = gptsmith.refuses(
        "train", "--data", tmp_path / "data", "--from", tiny_run, "--out", tmp_path / "run"
    )
    assert "chars" in message and "bytes" in message


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--width", 33], "33, is not a multiple of the 2 heads"),
        (["--batch-tokens", 100], "not a multiple of the context, 32; try 128"),
        (["--context", 1 << 17, "--batch-tokens", 1 << 17], "too"),
        (["--lanes", 9], "each of 9 lanes"),
        (["--layer", 3], "did you mean --layers"),
        (["--epochs", 1], "not both"),
        (["--lr", "fast"], "--lr: 'fast' is not a number"),
        (["--lr", 0.001, "--min-lr", 0.01], "--min-lr is 0.01, which is above"),
        (["--size", "gpt3"], "'gpt3' is not one of"),
        (["--recompute", "full:3"], "the model's 2 layers"),
        (["--data", "nowhere"], "nowhere"),
    ],
)
def test_bad_settings_are_refused_before_anything_is_written(gptsmith, tiny_data, tmp_path, flags, words):
    assert words in gptsmith.refuses("train", "--data", tiny_data, "--out", tmp_path / "run", *SMALL, *flags)
    assert not (tmp_path / "run").exists()


def test_a_misspelt_key_is_refused_by_file_and_line(gptsmith, tmp_path):
    (tmp_path / "run.toml").write_text("steps = 3\nwarmpu = 1\n")
    message = gptsmith.refuses("train", "--config", tmp_path / "run.toml")
    assert "run.toml, line 2" in message and "did you mean --warmup" in message


def test_an_existing_run_is_left_alone(gptsmith, tiny_data, tiny_run, tmp_path):
    run = shutil.copytree(tiny_run, tmp_path / "run", symlinks=True)
    assert "--resume" in gptsmith.refuses("train", "--data", tiny_data, "--out", run, *SMALL)
    assert weights(run) == weights(tiny_run)
    assert (run / "config.toml").read_text() == (tiny_run / "config.toml").read_text()
