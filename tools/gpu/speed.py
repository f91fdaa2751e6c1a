"""Timings beside PyTorch in bf16, compiled, with flash attention and fused AdamW."""

import json
import os
import sys
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from session import ROOT, Row, Session, output_of, seconds_left
from trials import attempt, fastest_paths

WANTED_LEAD = 1.15
SMOLLM2 = {
    "model_type": "llama",
    "num_hidden_layers": 30,
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
    "vocab_size": 49152,
    "max_position_embeddings": 8192,
    "tie_word_embeddings": True,
}


def bench(session: Session, model: list[object], rows: int, *flags: object) -> dict[str, Any]:
    steps = ["--steps", 1] if session.is_rehearsal else ["--steps", 20, "--untimed-steps", 5]
    batch = ["--context", session.context, "--batch-tokens", rows * session.context, "--micro-batch", rows]
    return session.gptsmith("bench", *model, *batch, *steps, *flags)


def bench_124m(session: Session, *flags: object) -> dict[str, Any]:
    return bench(session, ["--size", "gpt2"], session.rows, *flags)


def race(
    session: Session, title: str, ours: Callable[..., dict[str, Any]], peer: list[object]
) -> Iterable[Row]:
    """Ours runs before and after the peer, and the slower run counts."""
    speeds: dict[str, list[float]] = {}

    def time_ours(name: str, path: list[str]) -> tuple[bool, str]:
        speeds.setdefault(name, []).append(ours(*path)["tokens_per_s"])
        detail = f"{min(speeds[name]):,.0f} tokens/s"
        if "peer" not in speeds:
            return True, detail
        ratio = min(speeds[name]) / speeds["peer"][0]
        return ratio >= WANTED_LEAD or session.is_rehearsal, f"{detail}, {ratio:.2f} times the peer"

    def time_peer() -> tuple[bool, str]:
        flags = ["--steps", 1] if session.is_rehearsal else ["--compile", "--warmup", 5, "--steps", 20]
        flags += ["--device", session.device, "--context", session.context]
        # Compiling may take minutes.
        result = output_of(sys.executable, *peer, *flags, environment=dict(os.environ), limit=240)
        speeds["peer"] = [json.loads(result)["tokens_per_s"]]
        return True, f"{speeds['peer'][0]:,.0f} tokens/s"

    def each_of_ours() -> list[Row]:
        paths = fastest_paths(session).items()
        return [attempt(f"{title}, {name}", partial(time_ours, name, path)) for name, path in paths]

    before = each_of_ours()
    yield attempt(f"{title}, the peer", time_peer)
    for first, last in zip(before, each_of_ours(), strict=True):
        yield last if first.passed and seconds_left() > 0 else first


def speed(session: Session) -> Iterable[Row]:
    peer: list[object] = [
        ROOT / "bench/torch_train_step.py",
        "--batch",
        session.rows,
        *["--bf16"] * (not session.is_rehearsal),
    ]
    yield from race(
        session, f"124M at {session.rows} x {session.context}", partial(bench_124m, session), peer
    )

    # Its 30 layers keep more activations, so it takes half the rows. Both start from random weights.
    rows, folder = session.rows // 2, session.folder / "smollm2"
    folder.mkdir()
    (folder / "config.json").write_text(
        json.dumps(SMOLLM2 | {"num_hidden_layers": 1} if session.is_rehearsal else SMOLLM2)
    )
    peer = [ROOT / "bench/hub_train_step.py", folder, "--random", "--batch", rows]
    peer += ["--precision", "fp32" if session.is_rehearsal else "autocast"]
    yield from race(
        session,
        f"SmolLM2-135M at {rows} x {session.context}",
        partial(bench, session, ["--from", folder], rows),
        peer,
    )
