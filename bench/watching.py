#!/usr/bin/env python3
"""Measure what the log, TensorBoard's files, the dashboard and reports cost, with very short steps."""

import json
import os
import pty
import subprocess
import tempfile
import time
from pathlib import Path

from program import PROGRAM, gptsmith, log_of, real_data

TINY = "--layers 4 --heads 4 --width 128 --context 64 --batch-tokens 768 --device cpu"
QUIET = "--steps 2000 --eval-every 0 --sample-every 0"


def train_on_terminal(command: list[str]) -> None:
    ours, theirs = pty.openpty()
    with subprocess.Popen(["cat"], stdin=ours, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
        subprocess.run(command, stdout=theirs, stderr=theirs, env=os.environ | {"TERM": "xterm"}, check=True)
        os.close(theirs)


def train_into_file(command: list[str]) -> None:
    with tempfile.TemporaryFile() as log:
        subprocess.run(command, stdout=log, stderr=log, check=True)


def lengthen_log(run: Path, steps: int) -> None:
    lines = [line for line in log_of(run) if "loss" in line]
    with (run / "metrics.jsonl").open("w") as log:
        log.writelines(json.dumps(lines[n % len(lines)] | {"step": n + 1}) + "\n" for n in range(steps))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder) / "data"
        gptsmith("prepare", real_data("shakespeare.txt"), "--out", data, "--tokenizer", "chars")
        for name, train in [("terminal", train_on_terminal), ("file", train_into_file)]:
            run = Path(folder) / name
            train([str(PROGRAM), "train", f"--data={data}", f"--out={run}", *TINY.split(), *QUIET.split()])
            first, *rest = log_of(run)
            inside = sum(line["step_s"] for line in rest)
            outside = rest[-1]["run_s"] - first["run_s"] - inside
            print(f"{name}: {1e6 * outside / len(rest):.0f} us between steps, {outside / inside:.2%} of one")
        for steps in (2000, 1_000_000):
            lengthen_log(run, steps)
            start = time.perf_counter()
            size = Path(gptsmith("report", run)["report"]).stat().st_size
            print(f"a report of {steps:,} steps: {time.perf_counter() - start:.2f} s, {size / 1000:.0f} kB")


if __name__ == "__main__":
    main()
