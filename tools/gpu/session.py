"""What the GPU checks share: the programs, made-up data, and the table's rows."""

import ctypes.util
import importlib.util
import json
import os
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("GPTSMITH_BUILD", ROOT / "build"))
DEADLINE = time.monotonic() + 570  # The table is printed within ten minutes, whatever hangs.


@dataclass
class Row:
    name: str
    passed: bool | None  # None if it was skipped.
    detail: str


class CommandFailed(Exception):
    pass


def seconds_left() -> float:
    return DEADLINE - time.monotonic()


@cache
def has_own_mpi() -> bool:
    """The bundle's copy only lets the program start. It lacks the plug-ins, and would spoil a real mpirun."""
    return shutil.which("mpirun") is not None and ctypes.util.find_library("mpi") == "libmpi.so.40"


def program_environment() -> dict[str, str]:
    """A bundle's libraries come first. Those that pip installed with PyTorch serve where none is named."""
    nvidia = importlib.util.find_spec("nvidia")
    wheels = [
        lib for top in (nvidia and nvidia.submodule_search_locations) or [] for lib in Path(top).glob("*/lib")
    ]
    folders = [
        ROOT / "lib",
        None if has_own_mpi() else ROOT / "lib/mpi",
        os.environ.get("LD_LIBRARY_PATH"),
        *wheels,
    ]
    offline = {"HF_HUB_OFFLINE": "1", "NCCL_SOCKET_IFNAME": "lo"}
    return os.environ | offline | {"LD_LIBRARY_PATH": ":".join(map(str, filter(None, folders)))}


def output_of(*command: object, environment: dict[str, str] | None = None, limit: float = 150) -> str:
    """The last line of a command's output. Falling back from a fast path counts as a failure."""
    words = list(map(str, command))
    if seconds_left() <= 0:
        raise CommandFailed("no time was left; run this part alone")
    try:
        result = subprocess.run(
            words,
            capture_output=True,
            text=True,
            env=environment or program_environment(),
            timeout=min(limit, seconds_left()),
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise CommandFailed(str(error)) from error
    fallbacks = [line for line in result.stderr.splitlines() if "slower" in line]
    if result.returncode != 0 or fallbacks:
        print(f"$ {' '.join(words)}\n{result.stdout[-3000:]}{result.stderr[-3000:]}", file=sys.stderr)
        lines = fallbacks or (result.stderr or result.stdout).strip().splitlines() or ["no output"]
        raise CommandFailed(lines[-1])
    return result.stdout.strip().rpartition("\n")[2]


@dataclass
class Session:
    folder: Path
    device: str
    rows: int  # Of the full batch.
    context: int

    @property
    def is_rehearsal(self) -> bool:
        return self.device == "cpu"

    @property
    def shard(self) -> Path:
        return self.folder / "tokens/train.npy"

    @property
    def full_batch(self) -> list[object]:
        return ["--context", self.context, "--batch-tokens", self.rows * self.context]

    def gptsmith(self, *arguments: object, device: str | None = None) -> dict[str, Any]:
        result: dict[str, Any] = json.loads(
            output_of(BUILD / "gptsmith", *arguments, "--device", device or self.device, "--json")
        )
        return result

    def training(self, name: str, data: str, *flags: object) -> list[object]:
        """The arguments for a run in the folder `name`."""
        return [
            "train",
            "--data",
            self.folder / data,
            "--out",
            self.folder / name,
            "--sample-every",
            0,
            "--threads",
            2,
            *flags,
        ]

    def losses(self, name: str) -> list[float]:
        lines = map(json.loads, (self.folder / name / "metrics.jsonl").read_text().splitlines())
        return [line["loss"] for line in lines if "grad_norm" in line and "event" not in line]

    def weights(self, name: str) -> bytes:
        return (self.folder / name / "latest/model.safetensors").read_bytes()

    def make_data(self) -> None:
        """`tokens` has GPT-2's vocabulary with a few very common words, and `text` is by bytes."""
        random = numpy.random.default_rng(0)
        self.shard.parent.mkdir()
        for split, count in [("train", 2_000_000), ("val", 20_000)]:
            pairs = numpy.repeat(50257 ** random.random(count // 2) - 1, 2)
            numpy.save(self.shard.with_stem(split), pairs.astype(numpy.uint16))
        sums = (f"{a} and {b} make {a + b}.\n" for a, b in random.integers(100, size=(20_000, 2)))
        (self.folder / "sums.txt").write_text("".join(sums))
        output_of(
            BUILD / "gptsmith",
            "prepare",
            self.folder / "sums.txt",
            "--tokenizer",
            "bytes",
            "--out",
            self.folder / "text",
        )
