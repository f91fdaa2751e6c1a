#!/usr/bin/env python3
"""Time a training step on the CPU beside PyTorch's best, in turns.

A machine's speed drifts, so each figure is the median over the rounds of a ratio within one round.
PyTorch's best is the fastest of its variants in the first round, which alone goes on to the others.
"""

import argparse
from dataclasses import dataclass

from program import Result, gptsmith, has_bf16, pytorch, spread

VARIANTS = {
    "eager": [],
    "keep-heap": ["--keep-heap"],
    "compile": ["--compile"],
    "compile-keep-heap": ["--compile", "--keep-heap"],
    "bf16": ["--bf16", "--keep-heap"],
    "compile-bf16": ["--compile", "--bf16", "--keep-heap"],
}


@dataclass(frozen=True)
class Work:
    layers: int = 12
    heads: int = 12
    width: int = 768
    vocab: int = 50257
    context: int = 1024
    rows: int = 4
    steps: int = 1

    def flags(self) -> list[str]:
        names = ("layers", "heads", "width", "vocab", "context", "steps")
        return [f"--{name}={getattr(self, name)}" for name in names]


WORKS = {
    "124M-4x1024": Work(),
    "124M-4x64": Work(context=64, steps=4),
    "tiny": Work(layers=4, heads=4, width=128, vocab=65, context=64, rows=12, steps=60),
}


def ours(work: Work, *flags: str) -> Result:
    return gptsmith(
        "bench", "--device=cpu", f"--batch-tokens={work.rows * work.context}", *work.flags(), *flags
    )


def theirs(work: Work, variant: str) -> Result:
    return pytorch("torch_train_step.py", f"--batch={work.rows}", *work.flags(), *VARIANTS[variant])


def race(work: Work, variants: list[str], rounds: int) -> None:
    peer: list[float] = []
    results: dict[str, list[Result]] = {"auto": [], "fp32": []}
    for _ in range(rounds):
        results["auto"].append(ours(work))
        trials = {variant: theirs(work, variant) for variant in variants}
        speeds = {variant: trial["tokens_per_s"] for variant, trial in trials.items()}
        results["fp32"].append(ours(work, "--precision=fp32"))
        if len(variants) > 1:
            print("  PyTorch: " + ", ".join(f"{name} {speed:,.0f}" for name, speed in speeds.items()))
        variants = [max(speeds, key=speeds.__getitem__)]
        peer.append(speeds[variants[0]])
    memory = trials[variants[0]]["peak_rss_mib"]
    print(f"  PyTorch, {variants[0]}: {spread(peer, ',.0f')} tokens/s, {memory:,} MiB")
    for runs in results.values():
        ratios = [run["tokens_per_s"] / speed for run, speed in zip(runs, peer, strict=True)]
        print(
            f"  {runs[0]['precision']} on {runs[0]['kernels']}: "
            f"{spread([run['tokens_per_s'] for run in runs], ',.0f')} tokens/s, "
            f"{runs[0]['peak_rss_mib']:,} MiB, {spread(ratios, '.2f')} times PyTorch, "
            f"{spread([run['gflops'] / run['fma_peak_gflops'] for run in runs], '.0%')} of the FMA peak, "
            f"first step after {spread([run['start_s'] for run in runs], '.1f')} s",
            flush=True,
        )


def scaling(rounds: int) -> None:
    work = Work(layers=2, vocab=8384, rows=2)  # A sixth of 124M, with the same shares of its parts.
    gains = [
        ours(work, "--threads=2")["tokens_per_s"] / ours(work, "--threads=1")["tokens_per_s"]
        for _ in range(rounds)
    ]
    print(f"  two threads against one: {spread(gains, '.2f')} times")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", nargs="+", choices=[*WORKS, "threads"], default=[*WORKS, "threads"])
    variants = [name for name in VARIANTS if "bf16" not in name or has_bf16()]
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=variants, help="of PyTorch")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    for name in options.work:
        print(name, flush=True)
        if name == "threads":
            scaling(options.rounds)
        else:
            race(WORKS[name], options.variants, options.rounds)


if __name__ == "__main__":
    main()
