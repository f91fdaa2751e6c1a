#!/usr/bin/env python3
"""Check the CUDA back end on a real GPU and print one table. It needs PyTorch, and no network."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import reference
import torch
from session import BUILD, ROOT, Row, Session, has_own_mpi, output_of, program_environment, seconds_left

# Each precision, and each set of kernels that bf16 has.
PATHS = [("fp32", "tiled"), ("tf32", "tiled"), ("bf16", "tiled"), ("bf16", "cudnn"), ("bf16", "hopper")]
LOSS_BARS = {"fp32": 1e-5, "tf32": 1e-3, "bf16": 1e-2}
GRADIENT_BARS = {"fp32": 1e-4, "tf32": 1e-2, "bf16": 5e-2}
SMALL = ["--layers", 2, "--heads", 2, "--width", 128, "--context", 128, "--batch-tokens", 512, "--lr", 1e-3]

Trial = Callable[[], tuple[bool, str]]


def attempt(name: str, trial: Trial) -> Row:
    try:
        return Row(name, *trial())
    except Exception as failure:  # One fault must not cost the whole table.
        return Row(name, False, str(failure) or repr(failure))


def side_by_side(trials: dict[str, Trial]) -> Iterable[Row]:
    with ThreadPoolExecutor(len(trials)) as pool:
        return list(pool.map(attempt, trials, trials.values()))


def card_paths() -> list[tuple[str, str]]:
    capability = torch.cuda.get_device_capability()
    if capability < (8, 0):
        return PATHS[:1]
    return PATHS if capability == (9, 0) else PATHS[:-1]


def paths_of(session: Session) -> dict[str, tuple[str, list[str]]]:
    """Each path's precision and flags, by its name."""
    if session.is_rehearsal:
        return {"fp32": ("fp32", ["--precision", "fp32"])}
    return {f"{p} {kernels}": (p, ["--precision", p, "--kernels", kernels]) for p, kernels in card_paths()}


def fastest_paths(session: Session) -> dict[str, list[str]]:
    paths = {name: flags for name, (_, flags) in paths_of(session).items()}
    return {name: flags for name, flags in paths.items() if "tiled" not in name} or paths


def suite(session: Session) -> Iterable[Row]:
    def run(path: tuple[str, str]) -> tuple[bool, str]:
        return True, output_of(BUILD / "gpu_suite", *path)

    if session.is_rehearsal:
        return [Row("operation suite", None, "needs a GPU")]
    return side_by_side({f"operation suite, {' '.join(path)}": partial(run, path) for path in card_paths()})


def sanitizer(session: Session) -> Iterable[Row]:
    program = shutil.which("compute-sanitizer", path=f"{os.environ['PATH']}:/usr/local/cuda/bin")

    def run(tool: str, path: tuple[str, str]) -> tuple[bool, str]:
        options = [
            "--tool",
            tool,
            "--error-exitcode",
            1,
            "--kernel-name",
            "kns=gptsmith",
            "--report-api-errors",
            "no",
        ]
        return True, output_of(program, *options, BUILD / "gpu_suite", *path, "once").lstrip("= ")

    if session.is_rehearsal or program is None:
        return [Row("compute-sanitizer", None, "needs a GPU and compute-sanitizer")]
    ours = [path for path in card_paths() if path[0] != "tf32" and path[1] != "cudnn"]
    runs = [(tool, path) for tool in ["memcheck", "racecheck", "synccheck"] for path in ours]
    return side_by_side({f"{tool}, {' '.join(path)}": partial(run, tool, path) for tool, path in runs})


def cpu(session: Session) -> Iterable[Row]:
    """Training and decoding against the CPU. The CPU's checkpoint is the one that both decode."""
    flags = [*SMALL, "--steps", 20, "--dropout", 0.1]

    def losses(name: str, *more: str, device: str | None = None) -> list[float]:
        result = session.gptsmith(*session.training(name, "text", *flags, *more), device=device)
        return [*session.losses(name), result["val_loss"]]

    expected = {
        rule: losses(rule, "--optimizer", rule, "--precision", "fp32", device="cpu")
        for rule in ["adamw", "muon"]
    }

    def train(name: str, rule: str, precision: str, path: list[str]) -> tuple[bool, str]:
        ours = losses(f"{rule} {name}", "--optimizer", rule, *path)
        error = max(abs(a / b - 1) for a, b in zip(ours, expected[rule], strict=True))
        return error <= LOSS_BARS[precision], f"losses within {error:.1e}"

    def decode() -> tuple[bool, str]:
        command = [
            "sample",
            session.folder / "adamw",
            "--prompt",
            "12 and",
            "--samples",
            3,
            "--precision",
            "fp32",
        ]
        first, second = (
            session.gptsmith(*command, "--tokens", 100, device=d)["samples"] for d in ["cpu", session.device]
        )
        return first == second, f"{sum(len(sample['ids']) for sample in first)} tokens compared"

    trials: dict[str, Trial] = {
        f"20 steps of {rule} against the CPU, {name}": partial(train, name, rule, *path)
        for rule in expected
        for name, path in paths_of(session).items()
    }
    return side_by_side(trials | {"samples against the CPU, fp32": decode})


def pytorch(session: Session) -> Iterable[Row]:
    """Every gradient of a full batch on two layers. With these flags, Adam stores the gradient itself."""
    shape = ["--layers", 2, "--heads", 12, "--width", 768, *session.full_batch, "--eval-every", 0]
    session.gptsmith(
        *session.training("start", "tokens", *shape, "--steps", 2 if session.is_rehearsal else 30)
    )
    start = session.folder / "start/latest"
    loss, gradients = reference.first_step(start, session.shard, session.rows, session.device, bf16=False)
    _, autocast = reference.first_step(start, session.shard, session.rows, session.device, bf16=True)
    flags = ["--from", start, *session.full_batch, "--steps", 1, "--shuffle", "none", "--eval-every", 0]
    flags += ["--beta1", 0, "--clip", 0, "--dropout", 0, "--memory-budget", "12GiB"]

    def run(name: str, precision: str, path: list[str]) -> tuple[bool, str]:
        loss_error = abs(
            session.gptsmith(*session.training(name, "tokens", *flags, *path))["loss"] / loss - 1
        )
        ours = reference.read_tensors(
            session.folder / name / "latest/optimizer.safetensors", "first_moment/", session.device
        )
        error = reference.worst_error(ours, gradients)
        peer = f" (autocast: {reference.worst_error(autocast, gradients):.1e})" if precision == "bf16" else ""
        passed = loss_error <= LOSS_BARS[precision] and error <= GRADIENT_BARS[precision]
        return passed, f"loss {loss_error:.1e}, worst gradient {error:.1e}{peer}"

    for name, path in paths_of(session).items():
        yield attempt(f"full batch against PyTorch, {name}", partial(run, f"gradient {name}", *path))


def bench_124m(session: Session, *flags: object) -> dict[str, Any]:
    steps = ["--steps", 1] if session.is_rehearsal else ["--steps", 20, "--untimed-steps", 5]
    return session.gptsmith(
        "bench", "--size", "gpt2", *session.full_batch, "--micro-batch", session.rows, *steps, *flags
    )


def determinism(session: Session) -> Iterable[Row]:
    """Any one changed bit soon spreads to the loss."""

    def run(path: list[str]) -> tuple[bool, str]:
        losses = [bench_124m(session, *path, "--recompute", level)["loss"] for level in ["none", "selective"]]
        return losses[0] == losses[1], f"losses {losses[0]} and {losses[1]}"

    for name, path in fastest_paths(session).items():
        yield attempt(f"124M twice, once recomputing, {name}", partial(run, path))


def resume(session: Session) -> Iterable[Row]:
    steps = 60 if session.is_rehearsal else 2000
    flags = [*SMALL, "--steps", steps, "--save-every", steps // 20, "--dropout", 0.1]
    session.gptsmith(*session.training("whole", "text", *flags))
    command = [BUILD / "gptsmith", *session.training("killed", "text", *flags), "--device", session.device]
    latest = session.folder / "killed/latest"
    with subprocess.Popen([*map(str, command), "--log-every", "0"], env=program_environment()) as process:
        while process.poll() is None and not latest.exists() and seconds_left() > 0:
            time.sleep(0.01)
        process.kill()
    saved = int(latest.readlink().name.rpartition("-")[2])
    shutil.copytree(session.folder / "killed", session.folder / "moved", symlinks=True)
    session.gptsmith("train", "--out", session.folder / "killed", "--resume")
    is_same = session.weights("killed") == session.weights("whole")
    yield Row(
        "kill and resume", is_same and saved < steps, f"from step {saved} of {steps}, equal bits: {is_same}"
    )

    onward = ["train", "--out", session.folder / "moved", "--resume", "--stop-at", saved + 1]
    onward += ["--precision", "fp32", "--allow-change", "precision"]
    error = abs(session.gptsmith(*onward, device="cpu")["loss"] / session.losses("whole")[saved] - 1)
    yield Row("resume on the CPU", error <= LOSS_BARS["bf16"], f"the next loss within {error:.1e}")


def ranks(session: Session) -> Iterable[Row]:
    if not session.is_rehearsal:
        yield attempt("NCCL, from a GPU to itself", lambda: (True, output_of(BUILD / "gpu_suite", "nccl")))
    name = "two ranks against one"
    if session.is_rehearsal or torch.cuda.device_count() < 2 or not has_own_mpi():
        yield Row(name, None, "needs two GPUs and Open MPI")
        return
    for count in [1, 2]:
        session.gptsmith(
            *session.training(f"ranks {count}", "text", *SMALL, "--steps", 20, "--lanes", 2, "--ranks", count)
        )
    is_same = session.weights("ranks 1") == session.weights("ranks 2")
    yield Row(name, is_same, f"equal bits: {is_same}")


def speed(session: Session) -> Iterable[Row]:
    """Ours runs before and after PyTorch, and the slower run counts."""
    title = f"124M at {session.rows} x {session.context}"
    speeds: dict[str, list[float]] = {}

    def ours(name: str, path: list[str]) -> tuple[bool, str]:
        result = bench_124m(session, *path)
        speeds.setdefault(name, []).append(result["tokens_per_s"])
        detail = f"{min(speeds[name]):,.0f} tokens/s on {result['hardware']}"
        if "PyTorch" not in speeds:
            return True, detail
        ratio = min(speeds[name]) / speeds["PyTorch"][0]
        return ratio >= 1, f"{detail}, {ratio:.2f} times PyTorch"

    def theirs() -> tuple[bool, str]:
        flags = (
            ["--steps", 1] if session.is_rehearsal else ["--compile", "--bf16", "--warmup", 5, "--steps", 20]
        )
        flags += ["--device", session.device, "--batch", session.rows, "--context", session.context]
        script = ROOT / "bench/torch_train_step.py"
        # Compiling may take minutes.
        peer = json.loads(output_of(sys.executable, script, *flags, environment=dict(os.environ), limit=300))
        speeds["PyTorch"] = [peer["tokens_per_s"]]
        return True, f"{peer['tokens_per_s']:,.0f} tokens/s in {peer['torch']}"

    def each_of_ours() -> list[Row]:
        paths = fastest_paths(session).items()
        return [attempt(f"{title}, {name}", partial(ours, name, path)) for name, path in paths]

    before = each_of_ours()
    yield attempt(f"{title}, PyTorch", theirs)
    yield from (
        last if first.passed and seconds_left() > 0 else first
        for first, last in zip(before, each_of_ours(), strict=True)
    )


CHECKS = {
    check.__name__: check for check in [suite, cpu, pytorch, determinism, resume, ranks, speed, sanitizer]
}


def run_check(name: str, session: Session) -> list[Row]:
    start = time.monotonic()
    rows: list[Row] = []
    try:
        rows.extend(CHECKS[name](session))
    except Exception as failure:
        rows.append(Row(name, False, str(failure) or repr(failure)))
    torch.cuda.empty_cache()
    failures = "".join(f"\n  {row.name}: {row.detail}" for row in rows if row.passed is False)
    print(f"{name}: {time.monotonic() - start:.0f} s{failures}", file=sys.stderr, flush=True)
    return rows


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "checks", nargs="*", metavar="CHECK", help=f"any of {', '.join(CHECKS)}; by default all"
    )
    parser.add_argument("--rows", type=int, default=64, help="of a full batch; 64 takes a card of 40 GiB")
    parser.add_argument("--rehearse", action="store_true", help="run what can run on the CPU, at tiny sizes")
    options = parser.parse_args()
    if unknown := set(options.checks) - set(CHECKS):
        parser.error(f"there is no check {unknown.pop()}; choose from {', '.join(CHECKS)}")
    if not options.rehearse and not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU; --rehearse runs what can run without one")

    with tempfile.TemporaryDirectory() as folder:
        session = (
            Session(Path(folder), "cpu", 2, 16)
            if options.rehearse
            else Session(Path(folder), "cuda", options.rows, 1024)
        )
        session.make_data()
        rows = [row for name in options.checks or CHECKS for row in run_check(name, session)]
    width = max(len(row.name) for row in rows)
    verdicts = {True: "pass", False: "FAIL", None: "skip"}
    for row in rows:
        print(f"{verdicts[row.passed]}  {row.name:<{width}}  {row.detail}")
    return 1 if any(row.passed is False for row in rows) else 0


if __name__ == "__main__":
    sys.exit(main())
