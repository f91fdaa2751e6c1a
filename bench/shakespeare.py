#!/usr/bin/env python3
"""Time Shakespeare by characters to a validation loss of 1.88, beside nanoGPT's CPU recipe in PyTorch.

Our time is the whole command's. PyTorch's is that of its steps alone. Both score all of the last tenth.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

from program import ROOT, gptsmith, pytorch, real_data

TARGET = 1.88
# The best of the rates 2e-3, 3e-3, 5e-3 and 8e-3, for about the fewest steps that reach the target.
TUNED = ["--lr", 5e-3, "--steps", 1100]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument(
        "--bf16", action="store_true", help="autocast PyTorch, which some processors gain from"
    )
    options = parser.parse_args()
    text = real_data("shakespeare.txt")
    results: dict[str, list[tuple[float, float]]] = {
        "gptsmith": [],
        "nanoGPT's recipe": [],
        "with its rate tuned": [],
    }
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder) / "data"
        gptsmith("prepare", text, "--out", data, "--tokenizer", "chars", "--val-fraction", 0.1)
        for seed in range(1, options.seeds + 1):
            start = time.perf_counter()
            flags = ["--config", ROOT / "recipes/shakespeare.toml", "--seed", seed, "--device", "cpu"]
            ours = gptsmith("train", *flags, "--data", data, "--out", Path(folder) / str(seed))
            results["gptsmith"].append((time.perf_counter() - start, ours["val_loss"]))
            for name, more in [("nanoGPT's recipe", []), ("with its rate tuned", TUNED)]:
                theirs = pytorch(
                    "torch_shakespeare.py", text, "--seed", seed, *more, *["--bf16"] * options.bf16
                )
                results[name].append((theirs["seconds"], theirs["val_loss"]))
    for name, runs in results.items():
        ratio = statistics.median(
            run[0] / mine[0] for run, mine in zip(runs, results["gptsmith"], strict=True)
        )
        losses = ", ".join(f"{loss:.4f}" for _, loss in runs)
        seconds = statistics.median(run[0] for run in runs)
        print(f"{name}: {seconds:.1f} s, {ratio:.1f} times ours; losses {losses} (target {TARGET})")


if __name__ == "__main__":
    main()
