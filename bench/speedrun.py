#!/usr/bin/env python3
"""Race recipes/novels.toml to the first release's loss after ten minutes, and weigh its methods."""

import argparse
import math
import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from program import PROGRAM, ROOT, Result, gptsmith, json_of, log_of, real_data, spread

RECIPE = ROOT / "recipes/novels.toml"
# The best of a few tries of its shape, context, rates and betas.
RELEASE_STEP = (
    "--layers=4 --heads=2 --width=128 --context=128 --batch-tokens=2048 --optimizer=muon --muon-scale=0.13 "
    "--muon-momentum=0.9 --beta1=0.8 --beta2=0.99"
)
RELEASE_RUN = "--lr=0.012 --warmup=20 --schedule=wsd --min-lr=0 --eval-every=0 --sample-every=0"

SHORT_STEPS = 400
SEEDS = (1, 2)
LONGER = "twice the steps"
WITHOUT = {
    "the recipe": "",
    "the whole softmax": "--sampled-softmax=0",
    "dense updates": "--embedding-update=dense",
    "one rate": "--embedding-lr-scale=1",
    "a tied head": "--head=tied",
    "GPT-2's shape": "--arch=gpt2 --head=tied",
    "the usual momenta": "--muon-momentum=0.95 --beta1=0.9 --beta2=0.95",
    LONGER: f"--steps={2 * SHORT_STEPS} --decay-steps={4 * SHORT_STEPS // 3}",
}


def loss_and_seconds(program: Path, data: Path, *flags: object) -> tuple[float, float]:
    """The loss on the whole validation split, and the time of the whole command that trains."""
    with tempfile.TemporaryDirectory() as run:
        start = time.monotonic()
        json_of(program, "train", "--data", data, "--out", run, *flags, "--json")
        seconds = time.monotonic() - start
        return gptsmith("eval", run, "--task=loss", "--data", data)["loss"], seconds


def ten_minutes_of(release: Path) -> tuple[str, int]:
    """Its faster precision, and the steps that fill the time at its best speed."""
    speeds = []
    for precision in ("int16", "bf16") * 2:
        step = json_of(
            release, "bench", *RELEASE_STEP.split(), "--precision", precision, "--steps=20", "--json"
        )
        speeds.append((1 / step["step_s"], precision))
    return max(speeds)[1], round(600 * max(speeds)[0])


def race(release: Path, data: Path, precision: str, steps: int) -> None:
    flags = (
        f"{RELEASE_STEP} {RELEASE_RUN} --precision={precision} --steps={steps} --decay-steps={2 * steps // 3}"
    )
    mark, their_seconds = loss_and_seconds(release, data, *flags.split())
    print(f"the release: {mark:.4f} in {their_seconds:.0f} s, {steps} steps in {precision}", flush=True)
    loss, seconds = loss_and_seconds(PROGRAM, data, "--config", RECIPE)
    verdict = "reached" if loss <= mark else "NOT REACHED"
    print(
        f"the recipe: {loss:.4f} in {seconds:.0f} s, {verdict} in {seconds / their_seconds:.3f} of the time"
    )


def short_run(data: Path, flags: str) -> tuple[Result, float]:
    """Its result, and the median time of a step."""
    length = f"--steps={SHORT_STEPS} --decay-steps={2 * SHORT_STEPS // 3} --sample-every=0"
    with tempfile.TemporaryDirectory() as run:
        result = gptsmith(
            "train", "--config", RECIPE, "--data", data, "--out", run, *f"{length} {flags}".split()
        )
        return result, statistics.median(line["step_s"] for line in log_of(Path(run)) if "step_s" in line)


def weigh_methods(data: Path) -> None:
    """Losses do not depend on the threads, so the seeds run side by side. Steps are timed apart, in turns."""
    losses = {}
    for name, flags in WITHOUT.items():
        with ThreadPoolExecutor(len(SEEDS)) as pool:
            runs = [pool.submit(short_run, data, f"{flags} --seed={seed} --threads=1") for seed in SEEDS]
        losses[name] = [run.result()[0]["val_loss"] for run in runs]
    means = {name: statistics.mean(found) for name, found in losses.items()}
    doubling = means["the recipe"] - means.pop(LONGER)
    rounds = [{name: short_run(data, f"{WITHOUT[name]} --stop-at=16")[1] for name in means} for _ in range(3)]
    print(f"{LONGER} lower the loss by {doubling:.3f}")
    for name, mean in means.items():
        times = [one[name] / one["the recipe"] for one in rounds]
        in_all = statistics.median(times) * math.exp2((mean - means["the recipe"]) / doubling)
        shown = ", ".join(f"{loss:.3f}" for loss in losses[name])
        print(
            f"{name}: losses {shown}; a step takes {spread(times, '.2f')}, the same loss {in_all:.2f} times"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=["race", "methods"], default=["race", "methods"])
    parser.add_argument("--text", type=Path, help="another corpus, in place of the novels")
    parser.add_argument("--release-steps", type=int, help="so many in int16, in place of ten minutes' worth")
    options = parser.parse_args()
    release = Path(subprocess.check_output([ROOT / "tools/build-release"], text=True).strip())
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder) / "data"
        print(json_of(release, "prepare", options.text or real_data("novels"), "--out", data, "--json"))
        if "race" in options.parts:
            race(
                release,
                data,
                *(("int16", options.release_steps) if options.release_steps else ten_minutes_of(release)),
            )
        if "methods" in options.parts:
            weigh_methods(data)


if __name__ == "__main__":
    main()
