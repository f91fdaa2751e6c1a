#!/usr/bin/env python3
"""Train one small model in fp32 and in int16, with GPT-2's vocabulary, and compare the validation losses."""

import argparse
import tempfile
from pathlib import Path

from program import gptsmith, real_data

RECIPE = "--layers=2 --heads=3 --width=96 --context=64 --batch-tokens=256 --lr=2e-3 --device=cpu"
REPORTS = "--eval-tokens=32768 --eval-every=1M --sample-every=0"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--precisions", nargs="+", default=["fp32", "int16"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder) / "data"
        gptsmith("prepare", real_data("novels"), "--out", data, "--tokenizer=gpt2")
        flags = ["--data", data, *RECIPE.split(), *REPORTS.split(), "--steps", options.steps]
        for precision in options.precisions:
            result = gptsmith("train", *flags, "--out", Path(folder) / precision, "--precision", precision)
            print(f"{precision}: validation loss {result['val_loss']:.4f} after {result['step']} steps")


if __name__ == "__main__":
    main()
