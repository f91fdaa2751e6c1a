"""A crash, a full disk and an I/O error at every file operation of a save and of its clean-up."""

import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from e2e.runs import SMALL, bits_of, history_of, steps_of

# Saving step 8 moves both links, removes checkpoint 6 and strips the optimizer state from milestone 4.
SETTINGS = [
    *SMALL,
    *("--steps", 10, "--save-every", 2, "--keep", 1, "--eval-every", 4, "--sample-every", 0),
    *("--milestone-every", 4, "--milestone-weights-only"),
]


class Trial:
    def __init__(self, gptsmith, library, data, folder):
        self.gptsmith, self.library, self.folder = gptsmith, library, folder
        self.train = ["train", "--data", data, *SETTINGS, "--resume", "--out"]
        gptsmith(*self.train, folder / "unbroken")
        gptsmith(*self.train, folder / "before", "--stop-at", 6)

    def run(self, name, *, start, stop, **faults):
        run = self.folder / name
        if start:
            shutil.copytree(self.folder / "before", run, symlinks=True)
        env = {"LD_PRELOAD": self.library, "FAULT_UNDER": run}
        env |= {f"FAULT_{key.upper()}": value for key, value in faults.items()}
        return run, self.gptsmith(*self.train, run, "--stop-at", stop, env=env, status=None)

    def calls(self, name, **span):
        trace = self.folder / f"{name}.txt"
        run, _ = self.run(name, trace=trace, **span)
        return trace.read_text().replace(f"{run}/", "").splitlines()

    def fail_and_resume(self, kind, number, call, **span):
        run, result = self.run(f"{kind}-{span['stop']}-{number}", kind=kind, at=number, **span)
        where = f"{kind} at {call}:\n{result.stderr}"
        if kind == "crash":
            assert result.returncode == -signal.SIGKILL, where
        else:
            assert ("No space left" if kind == "ENOSPC" else "Input/output error") in result.stderr, where
            is_dispensable = "It should lead to" in result.stderr or "going on without" in result.stderr
            assert result.returncode == 1 or is_dispensable, where
        assert not span["start"] or steps_of(run)[-1] >= 6, where

        assert "warning" not in self.gptsmith(*self.train, run).stderr, where
        unbroken = self.folder / "unbroken"
        assert (bits_of(run), history_of(run)) == (bits_of(unbroken), history_of(unbroken)), where
        assert listing(run) == listing(unbroken), where
        shutil.rmtree(run)


def listing(run):
    """TensorBoard's folder has a file for each start."""
    return sorted(path.relative_to(run) for path in run.rglob("*") if path.parent.name != "tensorboard")


@pytest.fixture(scope="module")
def trial(gptsmith, built_program, tiny_data, tmp_path_factory):
    library = built_program("tests/faults/libfile_faults.so").path
    return Trial(gptsmith, library, tiny_data, tmp_path_factory.mktemp("faults"))


@pytest.mark.parametrize("kind", ["crash", "ENOSPC", "EIO"])
@pytest.mark.parametrize(("start", "stop"), [(6, 8), (0, 1)], ids=["saving", "starting"])
def test_resume_reaches_the_unbroken_bits(trial, kind, start, stop):
    calls = trial.calls(f"traced-{kind}-{start}", start=start, stop=stop)
    if start:
        assert {call.split()[0] for call in calls} >= {"create", "write", "sync", "rename", "remove", "link"}
        assert "remove checkpoints/step-000004/optimizer.safetensors" in calls
    else:
        calls = calls[: calls.index("write metrics.jsonl") + 1]
    with ThreadPoolExecutor(4) as pool:
        list(
            pool.map(
                lambda call: trial.fail_and_resume(kind, *call, start=start, stop=stop), enumerate(calls, 1)
            )
        )


def test_all_is_durable_before_it_is_named_and_before_anything_goes(trial):
    """A power cut loses what was not synced, which killing the process cannot show."""
    calls = trial.calls("ordered", start=6, stop=8)
    staging = "checkpoints/.8.partial-save"
    commit = calls.index(f"rename {staging} checkpoints/step-000008")
    dirty = set()
    for verb, path, *_ in map(str.split, calls[:commit]):
        if verb == "sync":
            dirty.discard(path)
        elif verb == "write" and (path.startswith(staging) or path == "metrics.jsonl"):
            dirty |= {path, staging}
    assert not dirty
    assert calls[commit + 1] == "sync checkpoints"
    assert not any("step-00000" in call for call in calls[:commit])
