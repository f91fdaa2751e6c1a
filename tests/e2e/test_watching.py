"""What a run shows while it trains, and what it records of itself."""

import json
import re

import pytest
from e2e.runs import SMALL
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
    assert re.search(r"loss [\d.]+  █[▁-█]{15}  [\d,]+ tokens/s  \d+% of fp32 peak  [\d.]+ [KM]iB", shown)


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
    for folder in (tiny_data, tiny_run / "latest", tmp_path / "missing"):
        assert "is not a run" in gptsmith.refuses("report", folder)


def test_the_report_counts_tokens_across_a_change_of_batch(gptsmith, train, tmp_path):
    gptsmith(*train, "--stop-at", 30)
    gptsmith(*train, "--resume", "--batch-tokens", 4096, "--allow-change", "batch-tokens")
    assert "<td>44.8k<td>" in (tmp_path / "run/report.html").read_text()
