"""Helpers for the tests that look inside run folders."""

import json
import re
import shlex
import struct

import numpy as np

TIMINGS = ("step_s", "tokens_per_s", "run_s")
SMALL = [
    *("--layers", 1, "--heads", 2, "--width", 16, "--context", 16, "--batch-tokens", 128),
    *("--lr", 0.01, "--eval-tokens", 128, "--threads", 1, "--device", "cpu"),
]


def log_of(run):
    return [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]


def events_of(run):
    return [line["event"] for line in log_of(run) if "event" in line]


def history_of(run):
    """The log without what depends on the clock or on interruptions."""
    lines = (line for line in log_of(run) if "event" not in line)
    return [{key: value for key, value in line.items() if key not in TIMINGS} for line in lines]


def steps_of(run):
    return sorted(int(path.name[5:]) for path in (run / "checkpoints").glob("step-*"))


def checkpoint_of(run, step):
    return run / "checkpoints" / f"step-{step:06}"


def bits_of(run):
    """Every tensor file of the latest checkpoint, and the state that steers what comes next."""
    latest = run / "latest"
    state = json.loads((latest / "state.json").read_text())
    tensors = {str(path.relative_to(latest)): path.read_bytes() for path in latest.rglob("*.safetensors")}
    return tensors | {key: state[key] for key in ("step", "batch", "guards", "best_val_loss", "best_step")}


def result_of(run):
    """What must not depend on the number of ranks, as the optimizer's files do."""
    return (run / "latest/model.safetensors").read_bytes(), history_of(run)


def tensors_of(model):
    raw = (model / "model.safetensors").read_bytes()
    start = 8 + struct.unpack("<Q", raw[:8])[0]
    header = json.loads(raw[8:start])
    del header["__metadata__"]
    data = raw[start:]
    return {name: np.frombuffer(data[slice(*entry["data_offsets"])], "<f4") for name, entry in header.items()}


def weights_of(model):
    return np.concatenate([values for _, values in sorted(tensors_of(model).items())])


def flip_byte(path, position=0.5):
    raw = bytearray(path.read_bytes())
    raw[int(position * (len(raw) - 1))] ^= 1
    path.write_bytes(raw)


def command_in(message):
    """The arguments of the command that a message gives, on a line of its own."""
    return shlex.split(re.findall(r"^ +gptsmith (.*)$", message, re.MULTILINE)[-1])


def await_line(process, words):
    assert any(words in line for line in process.stderr)
