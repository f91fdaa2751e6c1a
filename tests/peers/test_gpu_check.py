"""`make gpu-check` with the CPU in the card's place, so that it works on the day that there is one."""

import subprocess
import sys
from pathlib import Path


def test_the_rehearsal_passes_and_writes_its_table(tmp_path):
    script, table = Path(__file__).parents[2] / "tools/gpu/check.py", tmp_path / "table.md"
    result = subprocess.run(
        [sys.executable, script, "--rehearse", "--out", table], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert table.read_text() == result.stdout
    for check in ("Qwen3 against the CPU", "LoRA against the CPU", "kill and resume", "SmolLM2-135M"):
        assert f"| pass | {check}" in result.stdout
