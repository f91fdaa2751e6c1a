#!/usr/bin/env python3
"""Time `gptsmith eval` beside transformers and lm-evaluation-harness, in turns, and compare their results.

Both times leave out loading the model. PyTorch is warmed up first, and keeps its heap, which is faster.
"""

import argparse
import ctypes
import json
import math
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from program import Result, gptsmith, real_data
from torch_scoring import TorchScorer, as_question, choice

PRECISIONS = ("fp32", "auto")


def evaluate(model: str, task: str, data: Path, limit: int, precision: str) -> Result:
    with tempfile.TemporaryDirectory() as folder:
        details = Path(folder) / "details.jsonl"
        flags = ["--limit", limit, "--details", details, "--device", "cpu", "--precision", precision]
        result = gptsmith("eval", model, "--task", task, "--data", data, *flags)
        return result | {"details": [json.loads(line) for line in details.read_text().splitlines()]}


def race(rounds: int, theirs: Callable[[], Any], ours: Callable[[str], Result]) -> tuple[Any, list[Result]]:
    """Returns PyTorch's result, and ours at each precision with the median of its speed-ups."""
    ratios: list[list[float]] = [[] for _ in PRECISIONS]
    for _ in range(rounds):
        start = time.perf_counter()
        expected = theirs()
        seconds = time.perf_counter() - start
        results = [ours(precision) for precision in PRECISIONS]
        for result, seen in zip(results, ratios, strict=True):
            seen.append(seconds / result["seconds"])
            result["speed_up"] = statistics.median(seen)
    print(f"  PyTorch  {seconds:6.1f} s")
    return expected, results


def describe(result: Result) -> str:
    return f"  {result['precision']:8} {result['seconds']:6.1f} s  {result['speed_up']:.2f} times as fast"


def hellaswag(options: argparse.Namespace, scorer: TorchScorer) -> None:
    path = real_data("hellaswag-activitynet.jsonl")
    items = [json.loads(line) for line in path.read_text().splitlines()[: options.items]]
    print(f"HellaSwag, {len(items)} items")
    scorer.ending_losses(items[0])
    expected, results = race(
        options.rounds,
        lambda: [scorer.ending_losses(item) for item in items],
        lambda precision: evaluate(options.model, "hellaswag", path, len(items), precision),
    )
    for result in results:
        leads = []
        for (losses, lengths), ours in zip(expected, result["details"], strict=True):
            for divisors in ([1] * len(lengths), lengths):
                best, lead = choice(losses, divisors)
                if choice(ours["losses"], divisors)[0] != best:
                    leads.append(f"{lead:.1e}")
        figures = f"acc {result['acc']:.3f}  acc_norm {result['acc_norm']:.3f}"
        print(f"{describe(result)}  {figures}  {len(leads)} choices differ", *leads)


def questions(options: argparse.Namespace, scorer: TorchScorer) -> None:
    lines = real_data("hellaswag-activitynet.jsonl").read_text().splitlines()[: options.questions]
    records = [as_question(json.loads(line)) for line in lines]
    print(f"{len(records)} questions, beside lm-evaluation-harness")

    def seconds_for(batch_size: int) -> float:
        start = time.perf_counter()
        scorer.harness_choices(records[:16], batch_size)
        return time.perf_counter() - start

    seconds_for(8)
    batch_size = min((4, 8, 16, 32), key=seconds_for)
    print(f"  the harness is fastest with batches of {batch_size}")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "questions.json"
        path.write_text(json.dumps(records))
        expected, results = race(
            options.rounds,
            lambda: scorer.harness_choices(records, batch_size)[1],
            lambda precision: evaluate(options.model, "choices", path, len(records), precision),
        )
    for result in results:
        differing = sum(
            choice(losses, [1] * len(losses))[0] != ours["choice"]
            or choice(losses, [len(text) for text in ours["choices"]])[0] != ours["choice_norm"]
            for losses, ours in zip(expected, result["details"], strict=True)
        )
        print(f"{describe(result)}  acc {result['acc']:.3f}  {differing} choices differ")


def perplexity(options: argparse.Namespace, scorer: TorchScorer) -> None:
    path = real_data("wikitext2-test.txt")
    tokens = scorer.encode(path.read_text())[: options.tokens + 1]
    context = scorer.model.config.n_positions
    print(f"WikiText-2, {len(tokens) - 1} tokens")
    scorer.mean_loss(tokens[: context + 1], context, context)
    loss, results = race(
        options.rounds,
        lambda: scorer.mean_loss(tokens, context, context),
        lambda precision: evaluate(options.model, "perplexity", path, len(tokens) - 1, precision),
    )
    for result in results:
        print(f"{describe(result)}  perplexity {result['perplexity']:.4f} against {math.exp(loss):.4f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="openai-community/gpt2")
    parser.add_argument("--items", type=int, default=60, help="of HellaSwag; 0 for none")
    parser.add_argument("--questions", type=int, default=60, help="of `choices`; 0 for none")
    parser.add_argument("--tokens", type=int, default=4096, help="of WikiText-2; 0 for none")
    parser.add_argument("--rounds", type=int, default=2)
    options = parser.parse_args()

    libc = ctypes.CDLL("libc.so.6")
    libc.mallopt(-1, -1)  # M_TRIM_THRESHOLD
    libc.mallopt(-4, 0)  # M_MMAP_MAX
    scorer = TorchScorer(options.model)
    if options.items:
        hellaswag(options, scorer)
    if options.questions:
        questions(options, scorer)
    if options.tokens:
        perplexity(options, scorer)


if __name__ == "__main__":
    main()
