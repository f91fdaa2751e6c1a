#!/usr/bin/env python3
"""Time two ranks of one thread beside one such rank and beside PyTorch's DDP: 124M, 8,192 tokens a step.

Two processes that exchange nothing, each on half of the batch, show how much the machine allows.
"""

import argparse
from concurrent.futures import ThreadPoolExecutor

from program import gptsmith, has_bf16, pytorch, spread


def ours(precision: str, ranks: int = 1, tokens: int = 8192) -> float:
    flags = ["--size=gpt2", "--device=cpu", "--threads=1", "--steps=1", "--untimed-steps=1"]
    result = gptsmith("bench", *flags, "--precision", precision, "--ranks", ranks, "--batch-tokens", tokens)
    return float(result["tokens_per_s"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--precision", default="auto")
    options = parser.parse_args()
    of_one, of_apart = [], []
    for _ in range(options.rounds):
        one, two = ours(options.precision), ours(options.precision, ranks=2)
        with ThreadPoolExecutor() as pool:
            apart = sum(pool.map(lambda _: ours(options.precision, tokens=4096), range(2)))
        print(f"tokens/s: one rank {one:.0f}, two ranks {two:.0f}, two processes {apart:.0f}", flush=True)
        of_one.append(two / (2 * one))
        of_apart.append(two / apart)
    print(f"Two ranks: {spread(of_one, '.1%')} of twice one, {spread(of_apart, '.1%')} of two processes")
    theirs = pytorch("torch_ddp_step.py", *["--bf16"] * has_bf16())["tokens_per_s"]
    print(f"PyTorch's DDP, after the last round: {theirs:.0f} tokens/s; we are {two / theirs:.2f} times that")


if __name__ == "__main__":
    main()
