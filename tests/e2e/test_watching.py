"""What a run shows while it trains, and what it records of itself."""

import json
import math
import re

import pytest
from e2e.runs import SMALL, log_of
from e2e.terminal import Terminal


@pytest.fixture
def train(tiny_data, tmp_path):
    return ["train", "--data", tiny_data, "--out", tmp_path / "run", *SMALL, "--steps", 40]


@pytest.mark.parametrize("no_color", ["", "1"])
def test_a_terminal_gets_the_dashboard(gptsmith, train, no_color):
    with Terminal(gptsmith.command(*train), NO_COLOR=no_color, LC_ALL="C.UTF-8") as terminal:
        shown = terminal.type("", until="saved as")
    assert bool(re.search(r"\x1b\[[0-9;]*m", shown)) == (not no_color)
    shown = re.sub(r"\x1b\[[0-9;]*m", "", shown)
    assert re.search(r"={32}  100%  step 40/40  .* left", shown)
    assert re.search(r"loss [\d.]+  █[▁-█]{11}  validation [\d.]+  [\d,]+ tokens/s  \d+ GFLOP/s", shown)


def test_a_log_gets_plain_lines(gptsmith, train):
    log = gptsmith(*train).stderr
    assert "\x1b" not in log and "\r" not in log
    assert len(re.findall(r"^step +\d+/40  loss .* tokens/s$", log, re.MULTILINE)) == 40


def test_each_start_is_recorded(gptsmith, train, tiny_data, tmp_path):
    gptsmith(*train, "--stop-at", 10)
    gptsmith("train", "--out", tmp_path / "run", "--resume")
    first, second = map(json.loads, (tmp_path / "run/starts.jsonl").read_text().splitlines())
    assert (first["step"], second["step"]) == (0, 10)
    assert second["command"] == ["train", "--out", str(tmp_path / "run"), "--resume"]
    assert gptsmith("--version").stdout.startswith(f"gptsmith {first['program']}\n")
    assert (
        first["data_identity"]
        == json.loads((tmp_path / "run/latest/state.json").read_text())["data_identity"]
    )
    assert "1 thread" in first["hardware"]
    assert "40 of 40" in (tmp_path / "run/report.html").read_text()


def test_a_view_that_cannot_be_written_does_not_end_the_run(gptsmith, train, tmp_path):
    (tmp_path / "run").mkdir()
    (tmp_path / "run/tensorboard").write_text("in the way")
    assert "going on without TensorBoard's files" in gptsmith(*train).stderr


def test_a_report_replaces_only_a_report(gptsmith, tiny_run, tiny_data, tmp_path):
    page = tmp_path / "new/page.html"
    for _ in range(2):
        assert gptsmith.json("report", tiny_run, "--out", page)["report"] == str(page)
    page.write_text("mine")
    assert "already exists" in gptsmith.refuses("report", tiny_run, "--out", page)
    assert page.read_text() == "mine"
    for folder in (tiny_data, "missing", "new/missing"):
        assert "is not a run" in gptsmith.refuses("report", folder, cwd=tmp_path)


def test_a_report_takes_a_folder_of_runs_a_checkpoint_or_a_model(gptsmith, train, tmp_path):
    gptsmith(*train)
    gptsmith(*train, "--out", tmp_path / "sweep/other", "--seed", 2)
    assert "seed 2" in gptsmith("report", tmp_path, "--out", "-").stdout
    assert "40 of 40" in gptsmith("report", tmp_path / "run/latest", "--out", "-").stdout
    gptsmith("export", tmp_path / "run", "--out", tmp_path / "model")
    assert "Position embeddings" in gptsmith("report", tmp_path / "model", "--out", "-").stdout


def test_the_last_lines_date_the_validation_loss_and_say_what_comes_next(gptsmith, train, tmp_path):
    stopped = gptsmith(*train, "--eval-every", 10, "--stop-at", 13)
    said = stopped.stdout + stopped.stderr
    assert re.search(r"step 13, validation loss [\d.]+ at step 10,", said)
    assert f"train --out {tmp_path / 'run'} --resume" in said and "report.html" in said
    assert f"gptsmith sample {tmp_path / 'run'}" in gptsmith(*train[:5], "--resume").stderr


def test_bits_per_byte_of_bytes_are_the_loss_in_bits(gptsmith, train, tmp_path):
    gptsmith(*train)
    last = [line for line in log_of(tmp_path / "run") if "val_loss" in line][-1]
    assert last["val_bits_per_byte"] == pytest.approx(last["val_loss"] / math.log(2))


def test_a_short_timed_run_draws_a_curve(gptsmith, tiny_data, tmp_path):
    gptsmith("train", "--data", tiny_data, "--out", tmp_path / "run", "--time", "1s")
    assert sum("val_loss" in line for line in log_of(tmp_path / "run")) >= 10
    gptsmith("train", "--data", tiny_data, "--out", tmp_path / "patient", "--time", "1s", "--patience", 2)
    assert all(
        line["step"] % 50 == 0 for line in [x for x in log_of(tmp_path / "patient") if "val_loss" in x][:-1]
    )


def test_samples_wrap_between_words_on_a_terminal(gptsmith, train):
    prompt = " ".join(["caterpillar"] * 12)
    flags = ["--sample-prompt", prompt, "--sample-tokens", 1]
    with Terminal(gptsmith.command(*train, *flags), columns=50, NO_COLOR="1") as terminal:
        lines = re.findall(r"  \| (.*)\r", terminal.type("", until="saved as"))
    assert lines[0].split() == ["caterpillar"] * 3


def test_the_report_counts_tokens_across_a_change_of_batch(gptsmith, train, tmp_path):
    gptsmith(*train, "--stop-at", 30)
    gptsmith(*train, "--resume", "--batch-tokens", 4096, "--allow-change", "batch-tokens")
    assert "<td>44.8k<td>" in (tmp_path / "run/report.html").read_text()
