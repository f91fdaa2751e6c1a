#!/usr/bin/env python3
"""Hold the memory plan against real runs, and measure what recomputation and 16-bit moments cost."""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
from pathlib import Path

from program import PROGRAM, gptsmith, log_of, pytorch, real_data

MIB = 2**20
LEVELS = ("none", "selective", "full", "sqrt")
ONE_STEP = ["--device", "cpu", "--steps", 1, "--untimed-steps", 0]
TINY = "--layers 4 --heads 4 --width 128 --context 64 --batch-tokens 768"
SMALL = "--layers 6 --heads 6 --width 384 --context 256 --batch-tokens 2048"
DEEP = "--layers 36 --heads 2 --width 128 --context 512 --batch-tokens 2048"
CONFIGURATIONS = (
    TINY,
    f"{TINY} --precision bf16 --dropout 0.1",
    f"{SMALL} --precision fp32",
    f"{SMALL} --recompute selective --threads 1",
    f"{SMALL} --recompute full --micro-batch 3",
    f"{SMALL} --lanes 2 --optimizer-state bf16",
    f"{SMALL} --memory-budget 300MiB",
    f"{DEEP} --recompute none --threads 8",
    f"{DEEP} --recompute sqrt",
    "--size gpt2 --context 128 --batch-tokens 256",
    "--size gpt2-medium --context 64 --batch-tokens 64 --optimizer-state bf16",
)


def prepared(folder: Path, tokenizer: str) -> Path:
    text = real_data("shakespeare.txt")
    gptsmith("prepare", text, "--out", folder / tokenizer, "--tokenizer", tokenizer, "--val-fraction", 0.1)
    return folder / tokenizer


def peak_of(*arguments: object) -> int:
    """The most that a gptsmith command holds resident, in bytes."""
    process = subprocess.Popen(
        list(map(str, [PROGRAM, *arguments])), stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise SystemExit(process.communicate()[1].decode())
    return usage.ru_maxrss * 1024


def plans(folder: Path) -> None:
    """The resident peak is that of a whole run: a step, validation, a sample and a checkpoint."""
    print("planned MiB  requested = planned  resident MiB  within 3% + 64 MiB")
    for number, configuration in enumerate(CONFIGURATIONS):
        flags = [*configuration.split(), "--device", "cpu"]
        data = folder / ("gpt2" if "--size" in flags else "chars")
        if not data.exists():
            prepared(folder, data.name)
        run = ["--data", data, "--steps", 1, "--eval-tokens", 512, "--sample-tokens", 4]
        planned = gptsmith("plan", *flags, *run)["total_bytes"]
        vocab = json.loads((data / "manifest.json").read_text())["vocab_size"]
        requested = gptsmith("bench", *flags, *ONE_STEP, "--vocab", vocab)["requested_bytes"]
        resident = peak_of("train", *flags, *run, "--out", folder / f"run{number}")
        is_close = abs(resident - planned) <= 0.03 * planned + 64 * MIB
        print(
            f"{planned / MIB:11.0f}  {requested == planned!s:>19}  {resident / MIB:12.0f}  {is_close!s:>18} ",
            configuration,
        )


def bits(folder: Path) -> None:
    data = prepared(folder, "chars")
    weights = set()
    for level in LEVELS:
        gptsmith(
            "train",
            "--data",
            data,
            "--out",
            folder / level,
            *TINY.split(),
            "--steps",
            10,
            "--recompute",
            level,
        )
        weights.add((folder / level / "latest/model.safetensors").read_bytes())
    print(f"Weights after ten steps at {', '.join(LEVELS)}: {'equal' if len(weights) == 1 else 'DIFFERENT'}")


def recomputation(_: Path) -> None:
    flags = ["--size", "gpt2", "--batch-tokens", 4096, "--micro-batch", 4, "--precision", "fp32", *ONE_STEP]
    runs = [
        (level, gptsmith("bench", *flags, "--recompute", level)) for level in ("none", "full", "full", "none")
    ]
    seconds = {
        level: statistics.mean(run["step_s"] for name, run in runs if name == level) for level, _ in runs
    }
    for level, run in runs[:2]:
        extra = seconds[level] / seconds["none"] - 1
        print(f"124M, 4 x 1024, {level}: {run['peak_rss_mib']} MiB, {seconds[level]:.1f} s ({extra:+.1%})")


def peer(_: Path) -> None:
    for flags in ([], ["--recompute"]):
        run = pytorch("torch_train_step.py", "--steps", 1, *flags)
        print(f"PyTorch {run['torch']}, 124M, 4 x 1024 {' '.join(flags)}: {run['peak_rss_mib']} MiB")


def xl(_: Path) -> None:
    flags = [
        "--size",
        "gpt2-xl",
        "--batch-tokens",
        1024,
        "--optimizer-state",
        "bf16",
        "--memory-budget",
        "20GiB",
    ]
    run = gptsmith("bench", *flags, *ONE_STEP, "--steps", 2)
    print(
        f"GPT-2 XL, 1 x 1024: {run['peak_rss_mib']} MiB, {run['step_s']:.0f} s a step, loss {run['loss']:.2f}"
    )


def moments(folder: Path) -> None:
    data = prepared(folder, "chars")
    recipe = [
        *TINY.split(),
        "--steps",
        2000,
        "--lr",
        1e-3,
        "--beta2",
        0.99,
        "--warmup",
        100,
        "--precision",
        "fp32",
    ]
    for state in ("fp32", "bf16"):
        gptsmith("train", "--data", data, "--out", folder / state, *recipe, "--optimizer-state", state)
        lines = log_of(folder / state)
        losses = (f"{line['val_loss']:.4f} at {line['step']}" for line in lines if "val_loss" in line)
        print(f"Validation loss with {state} moments: {', '.join(losses)}")


def main() -> None:
    parts = {part.__name__: part for part in (plans, bits, recomputation, peer, xl, moments)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; xl needs 20 GiB")
    for name in parser.parse_args().parts or parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder))


if __name__ == "__main__":
    main()
