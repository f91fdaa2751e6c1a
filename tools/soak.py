#!/usr/bin/env python3
"""Kill one training run again and again at random moments, and check that it ends as an unbroken run does.

After every kill, each checkpoint must verify, and the newest must be no older than before.
"""

import argparse
import json
import os
import random
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

PROGRAM = (
    Path(os.environ.get("GPTSMITH_BUILD", Path(__file__).resolve().parent.parent / "build")) / "gptsmith"
)
SETTINGS = """--layers 2 --heads 2 --width 64 --context 64 --batch-tokens 256 --steps 100000 --warmup 100
    --dropout 0.1 --optimizer-state bf16 --ema 0.99 --eval-every 20 --eval-tokens 1024 --sample-every 50
    --save-every 3 --keep 2 --milestone-every 200 --milestone-weights-only --threads 1 --resume"""
TIMINGS = ("step_s", "tokens_per_s", "run_s")


def gptsmith(*arguments: object) -> Any:
    result = subprocess.run(
        [PROGRAM, *map(str, arguments), "--json"], capture_output=True, text=True, check=False
    )
    if result.returncode != 0:
        raise SystemExit(result.stderr)
    return json.loads(result.stdout)


def seconds_of(*arguments: object) -> float:
    start = time.monotonic()
    gptsmith(*arguments)
    return time.monotonic() - start


def ending_of(run: Path) -> dict[str, object]:
    lines = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    history = [
        {key: line[key] for key in line if key not in TIMINGS} for line in lines if "event" not in line
    ]
    files = (run / "latest").rglob("*.safetensors")
    return {"metrics": history} | {str(file.relative_to(run)): file.read_bytes() for file in files}


def kill_after(seconds: float, arguments: list[str]) -> None:
    process = subprocess.Popen([PROGRAM, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    time.sleep(seconds)
    if process.poll() is not None:
        raise SystemExit(f"the trainer ended by itself, with status {process.returncode}")
    process.kill()
    process.wait()


def soak(text: Path, folder: Path, kills: int, seed: int) -> None:
    gptsmith("prepare", text, "--out", folder / "data", "--tokenizer", "bytes")
    train = ["train", "--data", str(folder / "data"), *SETTINGS.split(), "--out"]
    longest = min(seconds_of(*train, folder / f"timing-{trial}", "--stop-at", 20) for trial in range(3))

    run = folder / "killed"
    moments = random.Random(seed)
    saved = while_saving = 0
    for kill in range(1, kills + 1):
        kill_after(moments.uniform(0, longest), [*train, str(run)])
        while_saving += any(run.glob("checkpoints/.*"))
        found = gptsmith("inspect", run) if (run / "config.toml").exists() else {}
        if found.get("resume_step", 0) < saved:
            raise SystemExit(f"kill {kill} lost the checkpoint of step {saved}")
        saved = found.get("resume_step", 0)

    last = saved + 20
    goodput = gptsmith(*train, run, "--stop-at", last)["goodput"]
    gptsmith(*train, folder / "unbroken", "--stop-at", last, "--save-every", 0)
    ours, theirs = ending_of(run), ending_of(folder / "unbroken")
    if different := [name for name in theirs if ours[name] != theirs[name]]:
        raise SystemExit(f"these differ from the unbroken run's: {', '.join(different)}")
    print(f"{kills} kills in {last} steps, {while_saving} with a save unfinished; goodput {goodput:.0%}")
    print(f"No checkpoint was lost, and these equal the unbroken run's: {', '.join(theirs)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="a text file to train on")
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        soak(options.text, Path(folder), options.kills, options.seed)


if __name__ == "__main__":
    main()
