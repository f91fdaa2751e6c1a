#!/usr/bin/env python3
"""Time two ranks of one thread beside one such rank and beside PyTorch's DDP: 124M, 8,192 tokens a step."""

import argparse

from program import gptsmith, has_bf16, pytorch, spread


def ours(ranks: int, precision: str) -> float:
    flags = [
        "--size",
        "gpt2",
        "--batch-tokens",
        8192,
        "--device",
        "cpu",
        "--threads",
        1,
        "--precision",
        precision,
    ]
    return float(
        gptsmith("bench", *flags, "--ranks", ranks, "--steps", 1, "--untimed-steps", 1)["tokens_per_s"]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--precision", default="auto")
    options = parser.parse_args()
    scaling = []
    for _ in range(options.rounds):
        one, two = ours(1, options.precision), ours(2, options.precision)
        print(f"tokens/s: one rank {one:.0f}, two ranks {two:.0f}", flush=True)
        scaling.append(two / (2 * one))
    print(f"Two ranks: {spread(scaling, '.1%')} of twice one", flush=True)
    theirs = pytorch("torch_ddp_step.py", *["--bf16"] * has_bf16())["tokens_per_s"]
    print(f"PyTorch's DDP, after the last round: {theirs:.0f} tokens/s; we are {two / theirs:.2f} times that")


if __name__ == "__main__":
    main()
