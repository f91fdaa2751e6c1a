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


@pytest.mark.parametrize("version", ["version-1"])
def test_a_stored_run_resumes(gptsmith, tmp_path, version):
    folder = shutil.copytree(STORED / version, tmp_path / version, symlinks=True)
    assert gptsmith.json("inspect", folder / "run")["resume_step"] == 24
    gptsmith("train", "--out", folder / "run", "--data", folder / "data", "--resume")
    unbroken = map(json.loads, (folder / "unbroken.jsonl").read_text().splitlines())
    # Not by bits, because another processor rounds differently.
    assert figures_of(history_of(folder / "run")) == pytest.approx(figures_of(unbroken), rel=1e-4)
    # If these differed, the run would take it for a change of its settings.
    before, after = (
        json.loads((run / "run/latest/state.json").read_text()) for run in (STORED / version, folder)
    )
    assert (after["settings_identity"], after["order"]) == (before["settings_identity"], before["order"])
