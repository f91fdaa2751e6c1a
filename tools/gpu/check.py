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
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import reference
import torch
from session import BUILD, Row, Session, has_own_mpi, output_of, program_environment, seconds_left
from speed import bench_124m, speed
from trials import Trial, attempt, card_paths, fastest_paths, paths_of, side_by_side

LOSS_BARS = {"fp32": 1e-5, "tf32": 1e-3, "bf16": 1e-2}
GRADIENT_BARS = {"fp32": 1e-4, "tf32": 1e-2, "bf16": 5e-2}
SMALL = ["--layers", 2, "--heads", 2, "--width", 128, "--context", 128, "--batch-tokens", 512, "--lr", 1e-3]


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


def methods(session: Session) -> Iterable[Row]:
    """The newer architectures and ways of training, against the CPU and across a resume."""
    base, pairs = session.folder / "base", session.folder / "pairs"
    llama = [*SMALL, "--arch", "llama", "--kv-heads", 1]
    session.gptsmith(*session.training("base", "text", *llama, "--steps", 20), device="cpu")
    records = (
        {"prompt": f"{n} and 1 make", "chosen": f" {n + 1}.", "rejected": f" {n}."} for n in range(500)
    )
    pairs.with_suffix(".jsonl").write_text("\n".join(map(json.dumps, records)))
    output_of(
        BUILD / "gptsmith",
        "prepare",
        pairs.with_suffix(".jsonl"),
        "--preferences",
        "--tokenizer",
        base,
        "--out",
        pairs,
    )
    tuning = ["--from", base, "--batch-tokens", 512, "--lr", 1e-4]
    runs = {
        "Llama": ["text", *llama],
        "Qwen3": ["text", *llama, "--arch", "qwen3"],
        # With all active, no rounding can send a token to another expert than on the CPU.
        "experts": ["text", *llama, "--experts", 3, "--active-experts", 3],
        "sampled softmax": ["text", *llama, "--sampled-softmax", 64, "--embedding-update", "lazy"],
        "LoRA": ["text", *tuning, "--lora", 8],
        "DPO": ["pairs", *tuning],
        "distillation": ["text", *SMALL, "--teacher", base],
    }

    def train(method: str, name: str, *flags: object, device: str | None = None) -> list[float]:
        data, *own = runs[method]
        session.gptsmith(*session.training(name, str(data), *own, "--steps", 10, *flags), device=device)
        return session.losses(name)

    def compare(method: str, name: str, precision: str, path: list[str]) -> tuple[bool, str]:
        ours = train(method, name, *path)
        error = max(abs(a / b - 1) for a, b in zip(ours, expected[method], strict=True))
        train(method, f"{name}, cut", *path, "--stop-at", 5)
        is_same = train(method, f"{name}, cut", *path, "--resume") == ours
        return error <= LOSS_BARS[
            precision
        ] and is_same, f"losses within {error:.1e}, resumes exactly: {is_same}"

    expected = {method: train(method, method, "--precision", "fp32", device="cpu") for method in runs}
    for name, path in paths_of(session).items():
        titles = {method: f"{method} against the CPU, {name}" for method in runs}
        yield from side_by_side(
            {title: partial(compare, method, title, *path) for method, title in titles.items()}
        )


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


# The timings come last, with nothing else on the card.
PARTS = [suite, cpu, methods, pytorch, determinism, resume, ranks, sanitizer, speed]
CHECKS = {part.__name__: part for part in PARTS}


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


def table_of(rows: list[Row], hardware: str) -> str:
    """In Markdown, for docs/gpu.md."""
    verdicts = {True: "pass", False: "FAIL", None: "skip"}
    width = max(len(row.name) for row in rows)
    lines = [
        f"On {hardware}, beside PyTorch {torch.__version__}:",
        "",
        "| Result | Check | Found |",
        "|---|---|---|",
    ]
    lines += [
        f"| {verdicts[row.passed]} | {row.name:<{width}} | {row.detail.replace('|', '/')} |" for row in rows
    ]
    return "\n".join(lines) + "\n"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "checks", nargs="*", metavar="CHECK", help=f"any of {', '.join(CHECKS)}; by default all"
    )
    parser.add_argument("--rows", type=int, default=64, help="of a full batch; 64 takes a card of 40 GiB")
    parser.add_argument("--rehearse", action="store_true", help="run what can run on the CPU, at tiny sizes")
    parser.add_argument("--out", type=Path, default=BUILD / "gpu-check.md", help="where the table is written")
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
    table = table_of(rows, "a CPU, as a rehearsal" if options.rehearse else torch.cuda.get_device_name())
    print(table, end="")
    options.out.write_text(table)
    return 1 if any(row.passed is False for row in rows) else 0


if __name__ == "__main__":
    sys.exit(main())
