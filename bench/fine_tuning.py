#!/usr/bin/env python3
"""Fine-tune SmolLM2-135M: the speed and memory of `train` beside transformers' best, and the loss of each precision.

Of the peer's variants, the fastest of the first round goes on to the others.
"""

import argparse
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from program import PROGRAM, ROOT, Result, gptsmith, has_bf16, json_of, log_of, real_data, spread

MODEL = "HuggingFaceTB/SmolLM2-135M"
VARIANTS = {
    "fp32": [],
    "autocast": ["--precision=autocast"],
    "compile": ["--compile"],
    "compile-autocast": ["--compile", "--precision=autocast"],
}


def train(run: Path, *flags: object) -> tuple[list[Result], int]:
    """Returns the log, and the most memory that the process held, in MiB. The run is removed."""
    command = ["/usr/bin/time", "--format=%M", PROGRAM, "train", "--device=cpu", "--out", run, *flags]
    finished = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    if finished.returncode != 0:
        raise SystemExit(finished.stderr)
    log = log_of(run)
    shutil.rmtree(run)
    return log, int(finished.stderr.split()[-1]) // 1024


def our_step(folder: Path, *flags: object) -> Result:
    batch = ["--context=512", "--batch-tokens=2048", "--steps=4"]
    log, peak = train(folder / "run", "--from", MODEL, "--data", folder / "text", *batch, *flags)
    seconds = statistics.median([line["step_s"] for line in log if "step_s" in line][1:])
    return {"tokens_per_s": 2048 / seconds, "peak_rss_mib": peak}


def race(folder: Path, options: argparse.Namespace) -> None:
    gptsmith("prepare", real_data("novels/Austen_Emma.txt"), "--tokenizer", MODEL, "--out", folder / "text")
    variants, ours, theirs = options.variants, [], []
    for _ in range(options.rounds):
        script = [sys.executable, ROOT / "bench/hub_train_step.py", MODEL]
        results = {name: json_of(*script, *VARIANTS[name]) for name in variants}
        ours.append(our_step(folder))
        variants = [max(results, key=lambda name: results[name]["tokens_per_s"])]
        theirs.append(results[variants[0]])
        for name, result in (results | {"gptsmith": ours[-1]}).items():
            print(
                f"  {name}: {result['tokens_per_s']:.0f} tokens/s, {result['peak_rss_mib']:,} MiB", flush=True
            )
    for key, what in (("tokens_per_s", "speed"), ("peak_rss_mib", "memory")):
        ratios = [mine[key] / peer[key] for mine, peer in zip(ours, theirs, strict=True)]
        print(f"  {spread(ratios, '.2f')} times the {what} of {variants[0]}")


def precisions(folder: Path, options: argparse.Namespace) -> None:
    gptsmith(
        "prepare", real_data("dolly-3000.jsonl"), "--chat", "--tokenizer", MODEL, "--out", folder / "dolly"
    )
    flags = [
        "--from",
        MODEL,
        "--data",
        folder / "dolly",
        "--steps=200",
        "--context=512",
        "--batch-tokens=512",
    ]
    flags += ["--eval-every=200", "--eval-tokens=16384", "--sample-every=0"]
    for precision in ("auto", "fp32"):
        log, _ = train(folder / "run", *flags, "--precision", precision)
        first, *_, last = (line["val_loss"] for line in log if "val_loss" in line)
        print(f"  {precision}: validation loss {first:.4f} to {last:.4f}", flush=True)


PARTS = {"speed": race, "precision": precisions}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    variants = [name for name in VARIANTS if "autocast" not in name or has_bf16()]
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=variants, help="of transformers")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    for name in options.parts:
        print(name, flush=True)
        with tempfile.TemporaryDirectory() as folder:
            PARTS[name](Path(folder), options)


if __name__ == "__main__":
    main()
