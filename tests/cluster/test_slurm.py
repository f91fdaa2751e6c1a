"""Training under a real Slurm."""

import os
import pty
import shlex
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
from cluster.slurm import Slurm, wait_for
from e2e.runs import events_of, result_of

RECIPE = Path(__file__).parents[2] / "recipes/slurm.sbatch"


@pytest.fixture(scope="module")
def slurm():
    if not shutil.which("slurmctld") or os.geteuid() != 0:
        pytest.skip("needs Slurm's daemons, and root")
    with tempfile.TemporaryDirectory() as folder:  # A socket's path must be short.
        cluster = Slurm(Path(folder))
        if subprocess.run(["ip", "netns", "add", cluster.namespace], check=False).returncode:
            pytest.skip("needs the right to make network namespaces")
        try:
            cluster.start()
            yield cluster
        finally:
            cluster.stop()


@pytest.fixture
def submit(slurm, gptsmith, training, tmp_path):
    """Submits the recipe as its comment says to for CPU nodes, with two tasks."""

    def submit(*flags, options=()):
        lines = RECIPE.read_text().splitlines(keepends=True)
        (script := tmp_path / "job").write_text(
            "".join(line for line in lines if "#SBATCH --gpus" not in line)
        )
        shape = [
            "--nodes=1",
            "--ntasks-per-node=2",
            "--cpus-per-task=1",
            f"--output={tmp_path}/log",
            *options,
        ]
        export = f"--export=ALL,GPTSMITH={gptsmith.path}"
        return slurm(
            "sbatch", "--parsable", export, *shape, script, *training, "--out", tmp_path / "run", *flags
        )

    return submit


def outcome_of(slurm, job, seconds):
    wait_for(lambda: slurm.describe(job)["JobState"] in ("COMPLETED", "FAILED", "TIMEOUT"), seconds, "end")
    facts = slurm.describe(job)
    return facts["JobState"], int(facts["Restarts"])


def test_the_recipe_trains_on_two_tasks(slurm, submit, unbroken, tmp_path):
    assert outcome_of(slurm, submit("--steps", 600), 60) == ("COMPLETED", 0), (tmp_path / "log").read_text()
    assert len(list((tmp_path / "run/latest").glob("optimizer*"))) == 2
    assert result_of(tmp_path / "run") == result_of(unbroken)


def test_a_wrong_call_is_not_requeued(slurm, submit):
    assert outcome_of(slurm, submit("--width", 15), 60) == ("FAILED", 0)


@pytest.mark.slow
def test_the_recipe_saves_before_its_time_limit_and_finishes_after_a_requeue(
    slurm, submit, gptsmith, training, tmp_path
):
    """Slurm looks for jobs to warn every 30 s, so the run is made to last longer than that."""
    flags = [
        "--batch-tokens",
        16384,
        "--micro-batch",
        64,
        "--eval-every",
        0,
        "--sample-every",
        0,
        "--threads",
        1,
    ]
    rate = gptsmith.json("train", *training, *flags, "--steps", 30, "--out", tmp_path / "trial")[
        "tokens_per_s"
    ]
    flags += ["--steps", int(2 * 40 * rate / 16384)]
    job = submit(*flags, options=["--time=2", "--signal=TERM@90"])
    state, restarts = outcome_of(slurm, job, 600)
    assert (state, restarts > 0) == ("COMPLETED", True), (tmp_path / "log").read_text()
    assert "stopping: saving" in (tmp_path / "log").read_text() and "resume" in events_of(tmp_path / "run")
    gptsmith("train", *training, *flags, "--out", tmp_path / "unbroken", "--ranks", 2)
    assert result_of(tmp_path / "run") == result_of(tmp_path / "unbroken")


@pytest.mark.parametrize("mpi", ["none", "pmix"])
def test_training_from_an_interactive_shell(slurm, gptsmith, training, unbroken, tmp_path, mpi):
    def train(name):
        return shlex.join(gptsmith.command("train", *training, "--steps", 600, "--out", tmp_path / name))

    lines = [train("alone"), train("ranks") + " --ranks 2", "srun --overlap --mpi=pmix -n 2 " + train("srun")]
    (tmp_path / "typed").write_text("".join(f"{line} </dev/null >>{tmp_path}/log 2>&1\n" for line in lines))
    ours, theirs = pty.openpty()
    command = slurm.command("srun", f"--mpi={mpi}", "-n", 4, "--pty", "bash", "--norc")
    with subprocess.Popen(command, env=slurm.env, stdin=theirs, stdout=theirs, stderr=theirs) as shell:
        try:
            time.sleep(1)  # Setting the terminal up discards what has been typed.
            os.write(ours, f"source {tmp_path}/typed; exit\n".encode())
            shell.wait(60)
        finally:
            shell.kill()
            os.close(ours)
            os.close(theirs)
    for name, ranks in (("alone", 1), ("ranks", 2), ("srun", 2)):
        assert len(list((tmp_path / name).glob("latest/optimizer*"))) == ranks, (tmp_path / "log").read_text()
        assert result_of(tmp_path / name) == result_of(unbroken)
