"""Each way of installing gives a program that works with the checkout and the build's cache out of reach."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("GPTSMITH_BUILD", ROOT / "build"))
SESSION = """
gptsmith prepare ../text.parquet --tokenizer bytes --out data
gptsmith train --config "$PREFIX/share/gptsmith/recipes/shakespeare.toml" --data data --out run --stop-at 30
source "$PREFIX/share/bash-completion/completions/gptsmith" && complete -p gptsmith >&2
gptsmith sample run --prompt "and one" --tokens 5 --temperature 0
"""


def run(*command, **options):
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, **options)


def by_cmake(folder):
    run("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


def by_debian_package(folder):
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", folder / "packages")
    (package,) = (folder / "packages").glob("*.deb")
    assert "libcurl4" in subprocess.check_output(["dpkg-deb", "--field", package, "Depends"], text=True)
    run("dpkg-deb", "--extract", package, folder / "root")
    return folder / "root/usr"


def by_pip(folder):
    """From a git URL to a wheel, and from that into a new environment."""
    source = folder / "source"
    shutil.copytree(ROOT, source, symlinks=True, ignore=shutil.ignore_patterns(".*", "build*", "runs"))
    author = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    for arguments in (["init"], ["add", "."], [*author, "commit", "--message", "All"]):
        run("git", *arguments, cwd=source)
    run("/usr/bin/python3", "-m", "venv", folder / "venv")  # The tests' own lies in the hidden cache.
    pip = folder / "venv/bin/pip"
    run(pip, "wheel", "--no-cache-dir", "--wheel-dir", folder / "wheels", f"git+{source.as_uri()}")
    shutil.rmtree(source)
    run(pip, "install", "--no-index", *(folder / "wheels").glob("*.whl"))
    run(folder / "venv/bin/python", "-c", "import gptsmith; gptsmith.plan()")
    return folder / "venv"


def hiding_the_checkout():
    """A command prefix that covers it, and the cache, with empty folders in a mount namespace of its own."""
    unshare = ["unshare", "--map-root-user", "--mount"]
    if subprocess.run([*unshare, "mount", "-t", "tmpfs", "none", ROOT], capture_output=True).returncode != 0:
        pytest.skip("needs mount namespaces, to hide the checkout")
    script = (
        'for folder in "$1" "$2" "$3"; do mount -t tmpfs none "$folder" || exit; done; shift 3; exec "$@"'
    )
    return [*unshare, "bash", "-c", script, "-", BUILD, ROOT, Path(sys.prefix).parent]


def write_parquet(path):
    table = pyarrow.table({"text": [f"{n} and one make {n + 1}." for n in range(2000)]})
    pyarrow.parquet.write_table(table, path)


def test_the_example_builds_against_an_installed_library_and_runs(tmp_path):
    hidden = hiding_the_checkout()
    prefix = by_cmake(tmp_path)
    shutil.copytree(ROOT / "examples/cpp", tmp_path / "example")
    write_parquet(tmp_path / "text.parquet")
    script = """
    cmake -S example -B build -DCMAKE_PREFIX_PATH="$PREFIX" >&2 && cmake --build build >&2
    build/train_and_generate text.parquet work "17 and"
    """
    environment = {"PATH": "/usr/local/bin:/usr/bin:/bin", "PREFIX": prefix, "HOME": tmp_path}
    output = subprocess.check_output(
        [*hidden, "bash", "-ec", script], cwd=tmp_path, env=environment, text=True
    )
    assert "step 200" in output and "17 and one make" in output


@pytest.mark.parametrize("install", [by_cmake, by_debian_package, by_pip])
def test_an_installed_program_prepares_parquet_trains_and_samples(install, tmp_path):
    hidden = hiding_the_checkout()
    prefix = install(tmp_path)
    write_parquet(tmp_path / "text.parquet")
    (tmp_path / "empty").mkdir()
    environment = {"PATH": f"{prefix}/bin:/usr/bin:/bin", "PREFIX": prefix, "HOME": tmp_path}
    output = subprocess.check_output(
        [*hidden, "bash", "-ec", SESSION], cwd=tmp_path / "empty", env=environment, text=True
    )
    assert "and one make" in output
