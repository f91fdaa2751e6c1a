#!/usr/bin/env python3
"""Time decoding and prompt reading beside llama.cpp built for this CPU, at each width of the weights.

Neither side's time includes loading. Ours includes choosing and decoding each token; llama-bench's does not.
"""

import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path

from program import environment, gptsmith, spread
from training import WORKS, ours

# GGUF's name, and bytes a weight.
WIDTHS = {"f32": ("f32", 4.0), "bf16": ("bf16", 2.0), "f16": ("f16", 2.0), "q8": ("q8_0", 68 / 64)}
PROMPT_TOKENS = 512


def sample(options: argparse.Namespace, weights: str, *flags: str) -> tuple[float, int]:
    """Returns the seconds and the prompt's tokens."""
    command = ["sample", options.model, "--device=cpu", f"--threads={options.threads}"]
    result = gptsmith(*command, f"--weights={weights}", *flags)
    return result["seconds"], result["prompt_tokens"]


def our_speeds(options: argparse.Namespace, weights: str) -> tuple[float, float]:
    seconds, tokens = sample(options, weights, "--tokens=1", "--prompt=" + " the" * PROMPT_TOKENS)
    return tokens / seconds, options.tokens / sample(options, weights, f"--tokens={options.tokens}")[0]


def their_speeds(options: argparse.Namespace, gguf: Path) -> tuple[float, float]:
    flags = f"-p {PROMPT_TOKENS} -n {options.tokens} -t {options.threads} -r 1 -ngl 0 -o json".split()
    output = subprocess.check_output(
        [options.llama / "bin/llama-bench", "-m", gguf, *flags], stderr=subprocess.DEVNULL
    )
    prompt, decoding = json.loads(output)
    return prompt["avg_ts"], decoding["avg_ts"]


def race(options: argparse.Namespace, weights: str, folder: Path) -> None:
    dtype, weight_bytes = WIDTHS[weights]
    gguf = folder / f"{dtype}.gguf"
    gptsmith("export", options.model, "--out", gguf, "--dtype", dtype)
    rounds, bandwidths = [], []
    for _ in range(options.rounds):
        bandwidths.append(ours(WORKS["tiny"], f"--threads={options.threads}")["memory_gb_per_s"])
        rounds.append((our_speeds(options, weights), their_speeds(options, gguf)))
    gguf.unlink()
    print(weights)
    for index, name in enumerate((f"a {PROMPT_TOKENS}-token prompt", "decoding")):
        mine, peer = ([speeds[side][index] for speeds in rounds] for side in (0, 1))
        ratios = [a / b for a, b in zip(mine, peer, strict=True)]
        speeds = f"{spread(mine, '.0f')} tokens/s, llama.cpp {spread(peer, '.0f')}"
        print(f"  {name}: {speeds}: {spread(ratios, '.2f')} times")
    gigabytes = options.parameters * weight_bytes / 1e9
    shares = [speed * gigabytes / bandwidth for speed, bandwidth in zip(mine, bandwidths, strict=True)]
    print(f"  decoding reads the weights at {spread(shares, '.0%')} of {spread(bandwidths, '.1f')} GB/s")
    seconds = sample(options, weights, f"--tokens={options.tokens}", "--samples=8")[0]
    print(f"  8 samples at once: {8 * options.tokens / seconds:.0f} tokens/s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M")
    parser.add_argument("--weights", nargs="+", choices=WIDTHS, default=list(WIDTHS))
    parser.add_argument("--tokens", type=int, default=128)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--llama", type=Path, help="an environment with llama.cpp; by default, one is made")
    options = parser.parse_args()
    options.llama = options.llama or environment("llama-native")
    options.parameters = gptsmith("inspect", options.model)["model"]["parameters"]
    with tempfile.TemporaryDirectory() as folder:
        for weights in options.weights:
            race(options, weights, Path(folder))


if __name__ == "__main__":
    main()
