"""Runs saved by earlier versions go on as they would have."""

import json
import shutil
from pathlib import Path

import pytest
from e2e.runs import history_of

STORED = Path(__file__).parent / "stored_runs"


def figures_of(lines):
    keys = ("loss", "lr", "grad_norm", "val_loss", "ema_val_loss")
    return {(line["step"], key): line[key] for line in lines for key in keys if key in line}


@pytest.mark.parametrize(
    ("version", "data", "bar"),
    [
        ("version-1", "--data data", 1e-4),
        ("version-2", "--mix data=2 --mix shouted=1", 1e-4),
        ("version-2-int8", "--data data", 3e-2),
        ("version-2-qwen3", "--data data", 1e-4),
        ("version-2-experts-sampled", "--data data", 1e-3),
        ("version-2-lora-dpo", "--data data", 1e-3),
    ],
)
def test_a_stored_run_resumes(gptsmith, tmp_path, version, data, bar):
    folder = shutil.copytree(STORED / version, tmp_path / version, symlinks=True)
    assert gptsmith.json("inspect", folder / "run")["resume_step"] == 24
    gptsmith("train", "--out", folder / "run", *data.split(), "--resume", cwd=folder)
    unbroken = map(json.loads, (folder / "unbroken.jsonl").read_text().splitlines())
    # Not by bits, because another processor rounds differently.
    assert figures_of(history_of(folder / "run")) == pytest.approx(figures_of(unbroken), rel=bar)
    # If these differed, the run would take it for a change of its settings.
    before, after = (
        json.loads((run / "run/latest/state.json").read_text()) for run in (STORED / version, folder)
    )
    assert (after["settings_identity"], after["order"]) == (before["settings_identity"], before["order"])
