"""Training from Python."""

import signal
import subprocess
import threading

import pytest
from e2e.runs import SMALL, await_line, bits_of, history_of, result_of, steps_of


def test_a_run_that_is_left_and_resumed_has_the_programs_bits(gs, gptsmith, small, tmp_path):
    theirs, ours = tmp_path / "program", tmp_path / "module"
    gptsmith("train", "--data", small["data"], *SMALL, "--steps", 30, "--out", theirs)
    with gs.Run(**small, steps=30, out=ours) as run:
        seen = [next(run) for _ in range(7)]
    assert (run.result["step"], steps_of(ours)[-1], list(run)) == (7, 7, [])
    for step in gs.Run(out=ours, resume=True):
        seen.append(step)
        if step.step == 11:
            break
    assert steps_of(ours)[-1] == 11
    assert gs.train(out=ours, resume=True)["step"] == 30
    assert (bits_of(ours), history_of(ours)) == (bits_of(theirs), history_of(theirs))
    logged = [(line["step"], line["loss"], line["lr"], line["grad_norm"]) for line in history_of(ours)[:11]]
    assert [step[:4] for step in seen] == logged


def test_ranks_start_the_program(gs, small, tmp_path):
    gs.train(**small, steps=5, lanes=2, out=tmp_path / "one")
    assert gs.train(**small, steps=5, ranks=2, out=tmp_path / "two", resume=False)["step"] == 5
    assert result_of(tmp_path / "two") == result_of(tmp_path / "one")
    with pytest.raises(gs.InputError, match="call train"):
        gs.Run(**small, ranks=2, out=tmp_path / "three")


@pytest.mark.parametrize(
    "call", ["gptsmith.train({})", "list(gptsmith.Run({}))", "gptsmith.train({}, ranks=2)"]
)
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_raises(python, small, tmp_path, call, number):
    settings = small | {"data": str(small["data"]), "out": str(tmp_path), "steps": 10**6, "eval_every": 20}
    statement = call.format(f"**{settings}")
    script = f"import gptsmith\ntry:\n  {statement}\nexcept KeyboardInterrupt:\n  print('heard')"
    process = python("-c", script, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    try:
        await_line(process, "step 40  validation")
        process.send_signal(number)
        outcome = process.communicate(timeout=60)[0], process.returncode
        assert outcome == (("heard\n", 0) if number == signal.SIGINT else ("", 128 + number))
    finally:
        process.kill()
    assert steps_of(tmp_path)[-1] == history_of(tmp_path)[-1]["step"] >= 40


def test_an_open_run_is_saved_at_exit_whatever_else_is_open(python, small, tiny_run, tmp_path):
    settings = small | {"data": str(small["data"]), "out": str(tmp_path), "steps": 100}
    script = f"""
import os, sys, gptsmith
run, model = gptsmith.Run(**{settings}), gptsmith.load("{tiny_run}")
next(run)
if os.fork() == 0:
    try:
        model.score("A fox")
    except gptsmith.Error:
        sys.exit()
    os._exit(1)
assert os.wait()[1] == 0
next(run)
unread = model.generate(tokens=10**8, stream=True)
next(unread)
"""
    assert python("-c", script).wait(timeout=60) == 0
    assert steps_of(tmp_path) == [2]


def test_threads_may_share_a_run(gs, small, tmp_path):
    run, seen = gs.Run(**small, steps=60, out=tmp_path), []
    threads = [threading.Thread(target=lambda: seen.extend(step.step for step in run)) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(seen) == list(range(1, 61))
