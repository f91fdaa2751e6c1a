"""The card's code paths, and trials that cannot spoil one another."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

import torch
from session import Row, Session

# Each precision, and each set of kernels that bf16 has.
PATHS = [("fp32", "tiled"), ("tf32", "tiled"), ("bf16", "tiled"), ("bf16", "cudnn"), ("bf16", "hopper")]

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
