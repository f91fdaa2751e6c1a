#!/usr/bin/env python3
"""Train one small model in fp32 and in int16, with GPT-2's vocabulary, and compare the validation losses."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from training import PROGRAM, measure

RECIPE = "--layers=2 --heads=3 --width=96 --context=64 --batch-tokens=256 --lr=2e-3"
REPORTS = "--eval-tokens=32768 --sample-every=0"


def main() -> None:
    data_root = os.environ.get("GPTSMITH_TEST_DATA")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--text", type=Path, default=data_root and Path(data_root) / "novels")
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--precisions", nargs="+", default=["fp32", "int16"])
    options = parser.parse_args()
    if options.text is None:
        print("skipped: needs some megabytes of text in --text", file=sys.stderr)
        return

    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder) / "data"
        measure(PROGRAM, "prepare", options.text, "--out", data, "--tokenizer=gpt2", "--json")
        flags = [
            *f"{RECIPE} {REPORTS}".split(),
            f"--steps={options.steps}",
            f"--eval-every={options.steps}",
            "--device=cpu",
        ]
        for precision in options.precisions:
            run = Path(folder) / precision
            result = measure(
                PROGRAM, "train", "--data", data, "--out", run, *flags, f"--precision={precision}", "--json"
            )
            print(
                f"{precision}: validation loss {result['val_loss']:.4f} after {result['step']} steps",
                flush=True,
            )


if __name__ == "__main__":
    main()
