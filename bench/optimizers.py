#!/usr/bin/env python3
"""On the novels, find the tokens and time that Muon takes to reach the loss of a tuned AdamW run."""

import argparse
import tempfile
from pathlib import Path

from program import gptsmith, log_of, real_data

TOKENS = 1_024_000
COMMON = "--layers=4 --heads=4 --width=128 --context=64 --eval-tokens=200k --eval-every=1M --sample-every=0"
Settings = dict[str, float | str]
ADAMW: Settings = {"optimizer": "adamw", "batch-tokens": 512, "lr": 3e-3, "beta2": 0.99, "warmup": 400}
MUON: Settings = {"optimizer": "muon", "batch-tokens": 2048}  # The rest are the defaults.
NEIGHBOURS: list[Settings] = [
    *(ADAMW | {"lr": rate} for rate in (1.5e-3, 5e-3)),
    *(ADAMW | {"warmup": steps} for steps in (100, 800)),
    ADAMW | {"beta2": 0.95},
    ADAMW | {"batch-tokens": 1024, "warmup": 200},
    *(MUON | {"lr": rate} for rate in (6e-3, 1.2e-2, 2e-2)),
    MUON | {"muon-momentum": 0.9},
    MUON | {"batch-tokens": 1024},
]


def train(data: Path, settings: Settings, tokens: int) -> tuple[float, float]:
    """The validation loss, and the seconds in steps. Each length has a whole schedule of its own."""
    flags = [f"--{name}={value}" for name, value in settings.items()]
    with tempfile.TemporaryDirectory() as run:
        result = gptsmith("train", "--data", data, "--out", run, "--tokens", tokens, *COMMON.split(), *flags)
        seconds = sum(line.get("step_s", 0) for line in log_of(Path(run)))
    print(f"{result['val_loss']:.4f} after {tokens:,} tokens, {seconds:.1f} s:", *flags, flush=True)
    return result["val_loss"], seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--neighbours", action="store_true", help="also try the settings around the tuned ones"
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder) / "data"
        gptsmith("prepare", real_data("novels"), "--out", data, "--tokenizer", "bpe:4096")
        target, their_seconds = train(data, ADAMW, TOKENS)
        for tenths in range(5, 21):
            loss, seconds = train(data, MUON, TOKENS * tenths // 10)
            if loss <= target:
                print(f"Muon takes {tenths / 10} of the tokens and {seconds / their_seconds:.2f} of the time")
                break
        for settings in NEIGHBOURS if options.neighbours else []:
            train(data, settings, TOKENS)


if __name__ == "__main__":
    main()
