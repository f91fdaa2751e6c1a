#!/usr/bin/env python3
"""Time a step with experts beside a dense one and transformers', and train on from an upcycled model."""

import argparse
import json
import statistics
import sys
import tempfile
from pathlib import Path

from program import ROOT, gptsmith, has_bf16, json_of, log_of, real_data, spread

LAYERS, WIDTH, EXPERT_WIDTH, VOCAB, CONTEXT, BATCH = 4, 512, 1408, 4096, 512, 8
MIXTRAL = {
    "model_type": "mixtral",
    "num_hidden_layers": LAYERS,
    "hidden_size": WIDTH,
    "intermediate_size": EXPERT_WIDTH,
    "num_attention_heads": WIDTH // 64,
    "num_key_value_heads": WIDTH // 64,
    "vocab_size": VOCAB,
    "tie_word_embeddings": True,
    "num_local_experts": 8,
    "num_experts_per_tok": 2,
    "output_router_logits": True,
}
STEPS = 600


def our_speed(*flags: object) -> float:
    shape = ["--arch=llama", "--layers", LAYERS, "--width", WIDTH, "--vocab", VOCAB, "--context", CONTEXT]
    return float(gptsmith("bench", *shape, "--batch-tokens", BATCH * CONTEXT, *flags)["tokens_per_s"])


def their_speed(folder: Path, variant: list[str]) -> float:
    flags = ["--random", "--batch", BATCH, "--context", CONTEXT, "--steps=2", *variant]
    return float(json_of(sys.executable, ROOT / "bench/hub_train_step.py", folder, *flags)["tokens_per_s"])


def time_steps(folder: Path, rounds: int, with_compiling: bool) -> None:
    (folder / "config.json").write_text(json.dumps(MIXTRAL))
    precision = "--precision=autocast" if has_bf16() else "--precision=fp32"
    variants = [[precision, f"--experts={way}"] for way in ("eager", "grouped_mm")]
    variants += [[*variant, "--compile"] for variant in variants if with_compiling]
    tried = [(their_speed(folder, variant), variant) for variant in variants]
    for speed, variant in tried:
        print(f"transformers, {speed:.0f} tokens/s:", *variant, flush=True)
    sparse, dense, theirs = [], [], []
    for _ in range(rounds):
        dense.append(our_speed("--mlp-width", 2 * EXPERT_WIDTH))
        sparse.append(our_speed("--mlp-width", EXPERT_WIDTH, "--experts=8", "--active-experts=2"))
        theirs.append(their_speed(folder, max(tried)[1]))
    for name, speeds in {"experts": sparse, "dense": dense, "transformers": theirs}.items():
        ratios = [ours / other for ours, other in zip(sparse, speeds, strict=True)]
        print(f"{name}: {spread(speeds, ',.0f')} tokens/s; experts are {spread(ratios, '.2f')} times as fast")


def train(data: Path, out: Path, steps: int, *flags: object) -> float:
    """Returns the median time of a step."""
    length = ["--steps", steps, "--decay-steps", 2 * steps // 3, "--eval-every=1M", "--sample-every=0"]
    recipe = ["--config", ROOT / "recipes/novels.toml"]
    loss = gptsmith("train", *recipe, "--data", data, "--out", out, *length, *flags)["val_loss"]
    steps_log = [line for line in log_of(out) if "step_s" in line]
    times = [line["step_s"] for line in steps_log]
    peak = (
        f", peak load {steps_log[-1]['peak_expert_load']:.2f}" if "peak_expert_load" in steps_log[-1] else ""
    )
    print(f"{out.name}: {loss:.4f} after {steps} steps in {sum(times):.0f} s{peak}", flush=True)
    return float(statistics.median(times))


def compare_upcycling(folder: Path) -> None:
    data, parent, upcycled = folder / "data", folder / "parent", folder / "upcycled"
    gptsmith("prepare", real_data("novels"), "--out", data)
    train(data, parent, 1000)
    gptsmith("upcycle", parent, "--out", upcycled)
    for model in (parent, upcycled):
        loss = gptsmith("eval", model, "--task=loss", "--data", data, "--limit=16k")["loss"]
        print(f"{model.name}, on fewer tokens: {loss:.7f}")
    further = ["--lr=0.003", "--seed=2", "--from"]
    sparse_step = train(data, folder / "sparse", STEPS, *further, upcycled)
    dense_step = train(data, folder / "dense, equal tokens", STEPS, *further, parent)
    train(data, folder / "dense, equal time", round(STEPS * sparse_step / dense_step), *further, parent)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=["step", "upcycling"], default=["step", "upcycling"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--compile", action="store_true", help="also try torch.compile for transformers")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if "step" in options.parts:
            time_steps(Path(folder), options.rounds, options.compile)
        if "upcycling" in options.parts:
            compare_upcycling(Path(folder))


if __name__ == "__main__":
    main()
