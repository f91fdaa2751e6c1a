"""--device cuda where there is no GPU: what the program says, and the whole program on the emulator."""

import shutil
import subprocess

import pytest

NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}
TINY = ["--layers", 1, "--heads", 1, "--width", 16, "--context", 16, "--batch-tokens", 32]


def test_124m_fits_in_24_gib_with_no_recomputation(gptsmith):
    flags = ["--size", "gpt2", "--batch-tokens", 65536, "--micro-batch", 64, "--recompute", "none"]
    plan = gptsmith.json("plan", "--device", "cuda", "--precision", "bf16", *flags, env=NO_GPU)
    assert 18 * 2**30 < plan["total_bytes"] <= 23 * 2**30  # The libraries take up to 768 MiB more.


def test_what_a_gpu_cannot_do_is_refused_with_the_remedy(gptsmith):
    assert "--device cpu" in gptsmith.refuses("bench", *TINY, "--device", "cuda", env=NO_GPU)


def test_the_program_runs_without_nvidias_libraries(gptsmith):
    assert "thread" in gptsmith("bench", *TINY, "--vocab", 9, env=NO_GPU).stderr
    needed = subprocess.check_output(["ldd", gptsmith.path], text=True)
    assert "libc.so" in needed
    assert not [name for name in ["libcuda", "libcublas", "libcudnn", "libnccl"] if name in needed]


def test_a_run_resumes_exactly_on_the_gpu_and_closely_on_the_cpu(emulated, tiny_data, tmp_path):
    flags = ["train", "--data", tiny_data, *TINY, "--steps", 4, "--eval-tokens", 32, "--sample-tokens", 2]
    flags += ["--ema", 0.5, "--dropout", 0.1]
    whole = emulated.json(*flags, "--out", tmp_path / "whole")
    assert "Emulated GPU" in emulated(*flags, "--out", tmp_path / "cut", "--stop-at", 2).stderr
    shutil.copytree(tmp_path / "cut", tmp_path / "moved", symlinks=True)

    emulated("train", "--out", tmp_path / "cut", "--resume")
    first, second = ((tmp_path / run / "latest/model.safetensors").read_bytes() for run in ["whole", "cut"])
    assert first == second
    moved = emulated.json("train", "--out", tmp_path / "moved", "--resume", "--device", "cpu")
    assert moved["val_loss"] == pytest.approx(whole["val_loss"], rel=1e-2)


def test_a_run_in_the_cpus_own_precision_moves_to_the_gpu(emulated, tiny_data, tmp_path):
    flags = [
        "--steps",
        2,
        "--eval-every",
        0,
        "--sample-every",
        0,
        "--precision",
        "int16",
        "--kernels",
        "portable",
    ]
    emulated("train", "--data", tiny_data, *TINY, *flags, "--out", tmp_path, "--stop-at", 1)
    assert (
        "--precision was int16 and is now bf16"
        in emulated("train", "--out", tmp_path, "--resume", "--device", "cuda").stderr
    )


@pytest.mark.parametrize(
    ("command", "key"),
    [
        (["sample", "--prompt", "The cat", "--tokens", 6, "--samples", 2], "samples"),
        (["eval", "--task", "perplexity", "--data", "short.txt"], "loss"),
    ],
)
def test_the_cpus_checkpoint_gives_the_same_results_on_the_gpu(emulated, tiny_run, tmp_path, command, key):
    (tmp_path / "short.txt").write_text("The cat follows a fox.\n" * 4)
    cpu, gpu = (
        emulated.json(*command, tiny_run, "--precision", "fp32", "--device", device, cwd=tmp_path)[key]
        for device in ["cpu", "cuda"]
    )
    assert gpu == (cpu if key == "samples" else pytest.approx(cpu, rel=1e-5))


def test_the_timeline_lists_kernels(emulated):
    result = emulated("bench", *TINY, "--vocab", 9, "--steps", 1, env={"GPTSMITH_GPU_TIMELINE": 1})
    assert "cross-entropy" in result.stderr


@pytest.mark.parametrize(("error", "words"), [(802, "fabricmanager"), (803, "restart"), (999, "error 999")])
def test_an_unusable_gpu_is_not_passed_over_in_silence(emulated, tiny_run, tiny_data, tmp_path, error, words):
    env = {"EMULATED_DRIVER_ERROR": error}
    training = ["train", "--data", tiny_data, *TINY, "--steps", 1, "--resume", "--out", tmp_path / "run"]
    for command in (["sample", tiny_run, "--tokens", 1], training):
        assert words in emulated.refuses(*command, "--device", "cuda", env=env)
        assert emulated(*command, env=env).stderr.count(words) == 1
        assert "GPU" not in emulated(*command, "--device", "cpu", env=env).stderr


def test_a_machine_that_shows_no_gpu_draws_no_warning(emulated, tiny_run):
    assert "GPU" not in emulated("sample", tiny_run, "--tokens", 1, env={"EMULATED_DRIVER_ERROR": 100}).stderr
