"""Open MPI 4 and 5 and MPICH, through --ranks and through their own launchers, on this machine alone."""

import os
import re
import shlex
import signal
import subprocess
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pytest
from e2e.runs import bits_of, log_of, result_of

LOCAL = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "PRTE_MCA_if_include": "lo",
    "UCX_TLS": "self,sm",
    "FI_TCP_IFACE": "lo",
    "FI_SOCKETS_IFACE": "lo",
}


@dataclass
class Mpi:
    program: Path
    mpirun: str
    env: dict

    def command(self, launcher, *arguments):
        words = [str(self.program), "train", *map(str, arguments)]
        if launcher == "--ranks":
            return [*words, "--ranks", "2"]
        return [self.mpirun, "-host", "localhost:2", "-n", "2", *launcher.split()[1:], *words]

    def run(self, command, **options):
        return subprocess.run(command, env=self.env, capture_output=True, text=True, timeout=60, **options)

    @contextmanager
    def training(self, command, run):
        """Gives the launcher and its ranks' ids once they have taken a step."""
        launcher = subprocess.Popen(
            command, env=self.env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        )
        ranks = []
        try:
            while not (run / "metrics.jsonl").exists() or "loss" not in (run / "metrics.jsonl").read_text():
                assert launcher.poll() is None, launcher.stderr.read()
                time.sleep(0.01)
            ranks = [
                pid for pid in descendants(launcher.pid) if Path(f"/proc/{pid}/exe").samefile(self.program)
            ]
            assert len(ranks) == 2
            yield launcher, ranks
        finally:
            for pid in ranks if launcher.poll() is None else []:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            launcher.communicate(timeout=30)


def descendants(pid):
    children = [
        int(word)
        for task in Path(f"/proc/{pid}/task").glob("*/children")
        for word in task.read_text().split()
    ]
    return children + [one for child in children for one in descendants(child)]


def is_running(pid):
    with suppress(OSError):
        return "zombie" not in Path(f"/proc/{pid}/status").read_text()
    return False


@pytest.fixture(scope="module", params=["Open MPI 4", "Open MPI 5", "MPICH"])
def mpi(request, gptsmith, built_program, environment, tmp_path_factory):
    env = os.environ | LOCAL
    if request.param == "Open MPI 4":
        return Mpi(gptsmith.path, "mpirun", env)
    if request.param == "MPICH":
        return Mpi(
            built_program("tests/cluster/gptsmith_mpich").path, str(environment("mpich") / "bin/mpirun"), env
        )
    # Version 5 keeps the binary interface of version 4.
    folder = environment("openmpi5")
    return Mpi(gptsmith.path, str(folder / "bin/mpirun"), env | {"LD_LIBRARY_PATH": str(folder / "lib")})


@pytest.fixture(params=["--ranks", "mpirun"])
def launcher(request):
    return request.param


@pytest.fixture
def endless(training, tmp_path):
    return [*training, "--steps", 10**7, "--out", tmp_path]


def test_two_ranks_give_one_processs_bits(mpi, launcher, training, unbroken, tmp_path):
    result = mpi.run(mpi.command(launcher, *training, "--steps", 600, "--out", tmp_path))
    assert result.returncode == 0, result.stderr
    assert result_of(tmp_path) == result_of(unbroken)
    assert int(re.search(r"(\d+) threads?,", result.stderr)[1]) == max(1, len(os.sched_getaffinity(0)) // 2)


@pytest.mark.parametrize("launcher", ["--ranks", "mpirun", "mpirun --bind-to core"])
def test_ranks_share_all_cores_unless_they_were_bound_on_purpose(mpi, launcher, endless, tmp_path):
    with mpi.training(mpi.command(launcher, *endless), tmp_path) as (_, ranks):
        first, second = map(os.sched_getaffinity, ranks)
    if "--bind-to" in launcher:
        assert not first & second
    else:
        assert first == second == os.sched_getaffinity(0)


def test_a_dead_rank_ends_the_other(mpi, launcher, endless, tmp_path):
    with mpi.training(mpi.command(launcher, *endless), tmp_path) as (process, ranks):
        os.kill(ranks[1], signal.SIGKILL)
        process.communicate(timeout=30)
        assert process.returncode != 0
        deadline = time.monotonic() + 10
        while is_running(ranks[0]):
            assert time.monotonic() < deadline
            time.sleep(0.01)


def test_a_signal_to_the_launcher_saves_on_all(mpi, endless, tmp_path):
    with mpi.training(mpi.command("--ranks", *endless), tmp_path) as (process, _):
        process.terminate()
        process.communicate(timeout=30)
    assert process.returncode == 128 + signal.SIGTERM
    assert bits_of(tmp_path)["step"] == log_of(tmp_path)[-1]["step"]


def test_a_closed_output_pipe_stops_no_rank(mpi, training, unbroken, tmp_path):
    command = mpi.command("--ranks", *training, "--steps", 600, "--log-every", 1, "--out", tmp_path)
    result = mpi.run(["bash", "-c", f"set -o pipefail; {shlex.join(command)} 2>&1 | head -n 1"])
    assert (result.returncode, result.stdout.count("\n")) == (0, 1)
    assert result_of(tmp_path) == result_of(unbroken)


def test_a_wrong_call_keeps_its_exit_status(mpi, launcher, training, tmp_path):
    result = mpi.run(mpi.command(launcher, *training, "--width", 15, "--out", tmp_path))
    assert (result.returncode, "--width" in result.stderr) == (2, True)
