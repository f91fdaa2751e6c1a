#!/usr/bin/env python3
"""Fine-tune SmolLM2-135M in full, by LoRA and by DPO, beside transformers, PEFT and TRL.

Of a peer's variants, the fastest of the first round goes on to the others.
"""

import argparse
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from program import PROGRAM, ROOT, Result, gptsmith, has_bf16, json_of, log_of, real_data, spread

MODEL = "HuggingFaceTB/SmolLM2-135M"
RACED_PAIRS = 24


def train(run: Path, *flags: object) -> tuple[list[Result], int]:
    """Returns the log, and the most memory that the process held, in MiB. The run is removed."""
    command = ["/usr/bin/time", "--format=%M", PROGRAM, "train", "--device=cpu", "--out", run, *flags]
    finished = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    if finished.returncode != 0:
        raise SystemExit(finished.stderr)
    log = log_of(run)
    shutil.rmtree(run)
    return log, int(finished.stderr.split()[-1]) // 1024


def step_seconds(log: list[Result]) -> float:
    return float(statistics.median([line["step_s"] for line in log if "step_s" in line][1:]))


def race(
    ours: Callable[[], Result],
    speed: str,
    peer: list[object],
    variants: list[str],
    options: argparse.Namespace,
) -> None:
    """A variant is the peer's precision, and then any of its other flags."""
    variants = [one for one in options.variants or variants if one.startswith("fp32") or has_bf16()]
    rounds = []
    for _ in range(options.rounds):
        results = {one: json_of(sys.executable, *peer, "--precision", *one.split()) for one in variants}
        variants = [max(results, key=lambda one: results[one][speed])]
        rounds.append((ours(), results[variants[0]]))
        for name, result in (results | {"gptsmith": rounds[-1][0]}).items():
            print(f"  {name}: {result[speed]:.4g} {speed}, {result['peak_rss_mib']:,} MiB", flush=True)
    for key, what in ((speed, "speed"), ("peak_rss_mib", "memory")):
        print(f"  {spread([a[key] / b[key] for a, b in rounds], '.2f')} times the {what} of {variants[0]}")


def race_tokens(folder: Path, options: argparse.Namespace, method: tuple[str, ...] = ()) -> None:
    gptsmith("prepare", real_data("novels/Austen_Emma.txt"), "--tokenizer", MODEL, "--out", folder / "text")
    flags = ["--from", MODEL, "--data", folder / "text", "--context=512", "--batch-tokens=2048", "--steps=4"]

    def ours() -> Result:
        log, peak = train(folder / "run", *flags, *method)
        return {"tokens_per_s": 2048 / step_seconds(log), "peak_rss_mib": peak}

    # Only a frozen model can be kept in bf16 and still learn as well.
    precisions = ["fp32", "autocast", "bf16"] if method else ["fp32", "autocast"]
    variants = precisions + [f"{one} --compile" for one in precisions]
    race(ours, "tokens_per_s", [ROOT / "bench/hub_train_step.py", MODEL, *method], variants, options)


def race_pairs(folder: Path, options: argparse.Namespace) -> None:
    """One epoch, with the scoring of the reference. Our time also has the loading of the model."""
    model, pairs = f"{MODEL}-Instruct", folder / "pairs.jsonl"
    lines = real_data("preferences.jsonl").read_text().splitlines(keepends=True)
    pairs.write_text("".join(lines[:RACED_PAIRS]))
    (folder / "val.jsonl").write_text(min(lines, key=len))
    gptsmith(
        "prepare",
        pairs,
        "--val",
        folder / "val.jsonl",
        "--preferences",
        "--tokenizer",
        model,
        "--out",
        folder / "data",
    )
    flags = ["--from", model, "--data", folder / "data", "--context=512", "--epochs=1", "--batch-tokens=2048"]

    def ours() -> Result:
        log, peak = train(folder / "run", *flags, "--eval-every=0", "--sample-every=0")
        steps = [line for line in log if "step_s" in line]
        return {"pairs_per_s": RACED_PAIRS / steps[-1]["run_s"], "peak_rss_mib": peak}

    variants = ["fp32", "autocast", "autocast --batch=4"]
    race(ours, "pairs_per_s", [ROOT / "bench/trl_dpo.py", model, pairs], variants, options)


def precisions(folder: Path, _: argparse.Namespace) -> None:
    gptsmith(
        "prepare", real_data("dolly-3000.jsonl"), "--chat", "--tokenizer", MODEL, "--out", folder / "dolly"
    )
    flags = ["--from", MODEL, "--data", folder / "dolly", "--steps=200", "--context=512"]
    flags += ["--batch-tokens=512", "--eval-every=200", "--eval-tokens=16384", "--sample-every=0"]
    for precision in ("auto", "fp32"):
        log, _peak = train(folder / "run", *flags, "--precision", precision)
        losses = [line["val_loss"] for line in log if "val_loss" in line]
        print(f"  {precision}: validation loss {losses[0]:.4f} to {losses[-1]:.4f}", flush=True)


def large_base(folder: Path, _: argparse.Namespace) -> None:
    """LoRA on random weights of SmolLM2-1.7B's shape."""
    import torch
    import transformers

    config = transformers.AutoConfig.from_pretrained(MODEL, hidden_size=2048, intermediate_size=8192)
    config.update({"num_hidden_layers": 24, "num_attention_heads": 32, "num_key_value_heads": 32})
    transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(
        folder / "base"
    )
    gptsmith("prepare", real_data("novels/Austen_Emma.txt"), "--tokenizer", MODEL, "--out", folder / "text")
    flags = ["--from", folder / "base", "--data", folder / "text", "--lora=16", "--context=512", "--steps=2"]
    flags += ["--batch-tokens=512", "--eval-tokens=512", "--sample-tokens=4"]
    for budget in ("4GiB", "3GiB"):
        log, peak = train(folder / "run", *flags, "--memory-budget", budget)
        first = next(line["loss"] for line in log if "loss" in line)
        print(
            f"  {budget}: {512 / step_seconds(log):.0f} tokens/s, {peak:,} MiB, first loss {first:.4f}",
            flush=True,
        )


def distillation(folder: Path, _: argparse.Namespace) -> None:
    gptsmith("prepare", real_data("novels"), "--tokenizer=gpt2", "--out", folder / "novels")
    flags = [
        "--data",
        folder / "novels",
        "--arch=llama",
        "--layers=4",
        "--heads=4",
        "--width=128",
        "--context=128",
    ]
    flags += [
        "--batch-tokens=1024",
        "--optimizer=muon",
        "--steps=300",
        "--eval-every=300",
        "--eval-tokens=32768",
    ]
    for name, teacher in (("alone", []), ("taught", ["--teacher=distilbert/distilgpt2"])):
        log, _peak = train(folder / "run", *flags, *teacher)
        loss = [line["val_loss"] for line in log if "val_loss" in line][-1]
        print(f"  {name}: validation loss {loss:.4f}, {1024 / step_seconds(log):,.0f} tokens/s", flush=True)


PARTS: dict[str, Callable[[Path, argparse.Namespace], None]] = {
    "full": race_tokens,
    "lora": partial(race_tokens, method=("--lora=16",)),
    "dpo": race_pairs,
    "large": large_base,
    "distillation": distillation,
    "precision": precisions,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--variants", nargs="+", help="of the peer, as in fp32 'bf16 --compile'")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    for name in options.parts:
        print(name, flush=True)
        with tempfile.TemporaryDirectory() as folder:
            PARTS[name](Path(folder), options)


if __name__ == "__main__":
    main()
