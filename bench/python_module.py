#!/usr/bin/env python3
"""Time importing the Python module, and a tiny run through it beside the program's."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from program import PROGRAM, gptsmith, log_of, real_data, spread

TINY = {
    "layers": 4,
    "heads": 4,
    "width": 128,
    "context": 64,
    "batch_tokens": 768,
    "steps": 150,
    "eval_every": 0,
}
IMPORT = "import time; start = time.monotonic(); import gptsmith; print(time.monotonic() - start)"


def python(script: str) -> str:
    environment = os.environ | {"PYTHONPATH": str(PROGRAM.parent / "python")}
    return subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)


def loop_seconds(data: Path, through_python: bool) -> float:
    """From the first step's end to the last one's, so with all that happens between steps."""
    with tempfile.TemporaryDirectory() as run:
        settings = TINY | {"data": str(data), "out": run}
        if through_python:
            python(f"import gptsmith; list(gptsmith.Run(progress=False, **{settings}))")
        else:
            gptsmith("train", *(f"--{key.replace('_', '-')}={value}" for key, value in settings.items()))
        ends = [line["run_s"] for line in log_of(Path(run)) if "step_s" in line]
    return float(ends[-1] - ends[0])


def main() -> None:
    if not (PROGRAM.parent / "python").exists():
        raise SystemExit("this benchmark needs the module, which `make test-programs` builds")
    print(f"import: {spread([float(python(IMPORT)) for _ in range(5)], '.3f')} s")
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder) / "data"
        gptsmith("prepare", real_data("shakespeare.txt"), "--out", data, "--tokenizer=chars")
        ratios = [loop_seconds(data, True) / loop_seconds(data, False) for _ in range(7)]
    print(f"a loop over Run takes {spread(ratios, '.3f')} times as long as the program")


if __name__ == "__main__":
    main()
