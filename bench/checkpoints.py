#!/usr/bin/env python3
"""Measure what saving and resuming cost. It writes about 5 GB under $TMPDIR."""

import argparse
import itertools
import json
import os
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from program import PROGRAM, gptsmith, log_of, real_data

PERIOD = 4  # Steps between saves. The first two after a save carry its cost, and the others are the baseline.


@dataclass
class Measured:
    ready_seconds: float = 0
    peak_mib: float = 0
    waited_seconds: float = 0


def train(*arguments: object) -> Measured:
    measured = Measured()
    start = time.perf_counter()
    command = [str(PROGRAM), "train", "--json", *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    assert process.stdout and process.stderr
    said = ""
    for line in process.stderr:
        said += line
        if "resuming from" in line:  # It is printed when all is verified and loaded.
            measured.ready_seconds = time.perf_counter() - start
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise SystemExit(said)
    measured.peak_mib = usage.ru_maxrss / 1024
    measured.waited_seconds = json.load(process.stdout)["save_wait_s"]
    return measured


def report_slowing(run: Path) -> None:
    """By the wall clock, so the cores that the writer takes from training count too."""
    lines = [line for line in log_of(run) if "loss" in line]
    gaps = {now["step"]: now["run_s"] - before["run_s"] for before, now in itertools.pairwise(lines)}
    saves = range(PERIOD, max(gaps) - 1, PERIOD)
    usual = statistics.median(
        gap for step, gap in gaps.items() if step - 1 not in saves and step - 2 not in saves
    )
    costs = [gaps[save + 1] + gaps[save + 2] - 2 * usual for save in saves]
    added = ", ".join(f"{cost:.2f}" for cost in costs)
    print(f"a step takes {usual:.2f} s; in all, each save added {added} s")


def forget_cached(folder: Path) -> None:
    for path in folder.iterdir():
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch-tokens", default=1024, help="a short step hides the least of a save")
    parser.add_argument("--saves", type=int, default=2)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        data, run = Path(folder) / "data", Path(folder) / "run"
        gptsmith("prepare", real_data("shakespeare.txt"), "--out", data, "--tokenizer", "gpt2")
        last = PERIOD * options.saves + 2
        shape = ["--size", "gpt2", "--batch-tokens", options.batch_tokens, "--steps", 100, "--eval-every", 0]
        fresh = train(
            "--data", data, "--out", run, *shape, "--save-every", PERIOD, "--keep", 1, "--stop-at", last
        )
        print(
            f"training stands still for {fresh.waited_seconds / options.saves:.2f} s a save (target: under 1)"
        )
        report_slowing(run)
        warm = train("--out", run, "--resume", "--stop-at", last)
        forget_cached(run / "latest")
        cold = train("--out", run, "--resume", "--stop-at", last + 1)
        print(f"resume: {warm.ready_seconds:.1f} s, {cold.ready_seconds:.1f} s uncached (target: under 5)")
        print(f"peak memory: {fresh.peak_mib:,.0f} MiB fresh, {cold.peak_mib:,.0f} MiB resumed")


if __name__ == "__main__":
    main()
