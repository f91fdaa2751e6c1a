"""The wheel that `make wheel` built, where nothing else is installed."""

import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest

BUILD = Path(os.environ.get("GPTSMITH_BUILD", Path(__file__).resolve().parents[2] / "build"))
SESSION = """
import subprocess, sys, gptsmith
gptsmith.prepare("text.parquet", out="data", tokenizer="bytes")
shape = dict(layers=2, width=64, context=32, steps=300, batch_tokens=512, lr=0.01, optimizer="muon")
assert gptsmith.train(data="data", out="run", stop_at=100, **shape)["step"] == 100
assert gptsmith.train(out="run", resume=True)["step"] == 300
model = gptsmith.load("run")
print(model.generate("17 and", tokens=9, temperature=0), model.score("17 and").shape, flush=True)
subprocess.run([sys.executable, "-m", "gptsmith", "--version"], check=True)
"""


@pytest.fixture(scope="module")
def wheel():
    return max((BUILD / "wheel").glob("*.whl"), key=os.path.getmtime)


def test_it_is_small_and_has_its_licences(wheel):
    assert "manylinux" in wheel.name and wheel.stat().st_size < 60e6
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
        metadata = archive.read(next(name for name in names if name.endswith("/METADATA"))).decode()
    assert re.findall(r"^Requires-Dist: (.*)", metadata, re.MULTILINE) == ["numpy"]
    assert {"libcurl4.txt", "nanobind.txt", "NOTICE.txt", "_commands.pyi"} <= {
        Path(name).name for name in names
    }


@pytest.mark.skipif(os.geteuid() != 0, reason="debootstrap needs root")
def test_it_works_in_a_bare_debian(wheel, tmp_path):
    root = tmp_path / "root"
    listing = [
        "apt-get",
        "indextargets",
        "--format",
        "$(CODENAME) $(REPO_URI)",
        "Origin: Debian",
        "Label: Debian",
    ]
    suite, mirror = min(subprocess.check_output(listing, text=True).splitlines()).split()
    subprocess.run(["debootstrap", "--variant=minbase", "--include=python3", suite, root, mirror], check=True)
    python = (root / "usr/bin/python3").readlink().name
    place = ["--target", root / f"usr/local/lib/{python}/dist-packages", "--python-version", python[6:]]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "--quiet", "--only-binary=:all:", *place, wheel], check=True
    )
    texts = [f"{n} and one make {n + 1}." for n in range(2000)]
    pyarrow.parquet.write_table(pyarrow.table({"text": texts}), root / "text.parquet")
    inside = ["unshare", "--mount", "--net", "--pid", "--fork", "--mount-proc", f"--root={root}"]
    output = subprocess.check_output(
        [*inside, "/usr/bin/python3", "-c", SESSION], env={"PATH": "/usr/bin"}, text=True
    )
    assert " one make (5,)" in output
    assert re.search(r"CUDA +no\nMPI +no\nParquet +yes", output)
