"""Check formatting, include layers, clang-tidy, ruff, mypy and shellcheck. Run it through tools/lint."""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build-lint"
CPP_SUFFIXES = {".h", ".cpp", ".cu", ".cuh"}
INCLUDE = re.compile(r'^\s*#\s*include\s+([<"])([^>"]+)', re.MULTILINE)
DEVICE_HEADER = re.compile(r"hwy/|xbyak/|\w*intrin\.h|arm_neon\.h|cuda|cublas|cudnn")
CLIENTS_OWN = re.compile(
    r"\b(std(out|err)|STD(OUT|ERR)_FILENO|std::c(out|err|log)|f?printf|fmt::print|sigaction|signal(?=\())\b"
    r'|"([^"\n]*[ (])?--(?!list\b|mpi=)[a-z{]'  # Those two are flags of iconv and srun.
)
SYSTEMS_OWN = re.compile(
    r'"/(proc|sys)\b|<(linux|mach|mach-o)/|<sys/(prctl|auxv|sysctl|syscall)\.h>|__linux__|__APPLE__'
    r"|\b(sched_[gs]etaffinity|sync_file_range|renameat2|MADV_HUGEPAGE|st_[mc]tim)\b"
)
# A format that names a setting must go to compose(), an error or a message, which spell it.
UNSPELLED = re.compile(r'fmt::format\((\s*"[^"\n]*")*\s*"[^"\n]*\[\[')

# A check returns its complaints, or an empty string.
Check = Callable[[], str]


def complaints_of(*command: str | Path) -> str:
    result = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    return (result.stdout or f"{command[0]} exited with {result.returncode}") if result.returncode else ""


def project_files(folders: Sequence[str]) -> list[Path]:
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", *folders]
    names = subprocess.check_output(command, cwd=ROOT, text=True).split("\0")
    return [Path(name) for name in names if (ROOT / name).is_file()]


def layer_complaints(files: Sequence[Path]) -> str:
    """A folder of src includes only those before it, and only back ends see a device's headers."""
    declared = re.search(r"set\(GPTSMITH_LAYERS([^)]*)\)", (ROOT / "CMakeLists.txt").read_text())
    assert declared
    layers = declared[1].split()

    def layer_of(name: str) -> str | None:
        return next((layer for layer in layers if name.startswith(layer + "/")), None)

    def may_include(layer: str, bracket: str, header: str) -> bool:
        if bracket == "<":
            return layer.startswith(("backend/", "comm")) or not DEVICE_HEADER.match(header)
        other = layer_of(header)
        if other is None or other == layer:
            return ".." not in header
        return (
            layer == "runtime" if other.startswith("backend/") else layers.index(other) < layers.index(layer)
        )

    lines = []
    for file in (file for file in files if file.parts[0] == "src"):
        layer = layer_of(file.relative_to("src").as_posix())
        if layer is None:
            lines.append(f"{file} is in no folder of GPTSMITH_LAYERS")
            continue
        for bracket, header in INCLUDE.findall((ROOT / file).read_text()):
            if not may_include(layer, bracket, header):
                lines.append(f"{file}: {layer} may not include {header}")
    return "\n".join(lines)


def library_complaints(files: Sequence[Path]) -> str:
    """The library prints nothing, spells no flag and installs no signal handler."""
    lines = []
    for file in (file for file in files if file.parts[0] == "src"):
        code = re.sub(r"(^| )// .*", "", (ROOT / file).read_text(), flags=re.MULTILINE)
        lines += [f"{file}: only apps/ may use {found[0]}" for found in CLIENTS_OWN.finditer(code)]
        lines += [f"{file}: nothing spells the setting in {found[0]}" for found in UNSPELLED.finditer(code)]
    return "\n".join(lines)


def system_complaints(files: Sequence[Path]) -> str:
    """What only Linux or only macOS has stays in src/platform."""
    return "\n".join(
        f"{file}: only src/platform may use {found[0]}"
        for file in files
        if file.parts[0] in ("src", "apps", "python") and file.parts[1] != "platform"
        for found in SYSTEMS_OWN.finditer((ROOT / file).read_text())
    )


def tidy_checks(files: Sequence[Path]) -> dict[str, Check]:
    """One check for each unit of a unity build, because parsing library headers is most of the work."""
    options = [
        "-G",
        "Ninja",
        "-DCMAKE_UNITY_BUILD=ON",
        "-DGPTSMITH_TESTS=ON",
        f"-DGPTSMITH_PYTHON={sys.executable}",
    ]
    if shutil.which(
        "nvcc"
    ):  # The kernels are checked as the emulator compiles them. cuDNN's headers are too slow.
        options += ["-DGPTSMITH_CUDA=ON", "-DCUDNN_FRONTEND_INCLUDE_DIR="]
    if failure := complaints_of("cmake", "-S", ROOT, "-B", BUILD, *options):
        return {"cmake": lambda: failure}
    wanted = {ROOT / file for file in files}
    checks: dict[str, Check] = {}
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        unit = Path(entry["file"])
        if "nvcc" in entry["command"].split()[0] or not unit.exists():
            continue
        is_unity = unit.parent.name == "Unity"
        sources = (
            {Path(name) for _, name in INCLUDE.findall(unit.read_text())} if BUILD in unit.parents else {unit}
        )
        if sources & wanted:
            label = unit.parent.parent.stem if is_unity else unit.relative_to(ROOT)
            command = ["clang-tidy-22", "--quiet", "--config-file=.clang-tidy", f"-p={BUILD}", str(unit)]
            checks[f"clang-tidy {label}"] = partial(complaints_of, *command)
    return checks


def is_shell_script(file: Path) -> bool:
    return not file.suffix and (ROOT / file).read_bytes().startswith(b"#!/usr/bin/env bash")


def all_checks(files: Sequence[Path]) -> dict[str, Check]:
    checks: dict[str, Check] = {}

    def add(name: str, command: Sequence[str], inputs: Sequence[Path]) -> None:
        if inputs:
            checks[name] = partial(complaints_of, *command, *inputs)

    cpp = [file for file in files if file.suffix in CPP_SUFFIXES]
    python = [file for file in files if file.suffix in (".py", ".pyi")]
    add("clang-format", ["clang-format-19", "--dry-run", "-Werror"], cpp)
    add("shellcheck", ["shellcheck"], [file for file in files if is_shell_script(file)])
    add("ruff check", [sys.executable, "-m", "ruff", "check"], python)
    add("ruff format", [sys.executable, "-m", "ruff", "format", "--diff"], python)
    add("mypy", [sys.executable, "-m", "mypy"], [file for file in python if file.parts[0] != "tests"])
    if cpp:
        checks["include layers"] = partial(layer_complaints, cpp)
        checks["silent library"] = partial(library_complaints, cpp)
        checks["portable code"] = partial(system_complaints, cpp)
        checks |= tidy_checks(cpp)
    return checks


def run_check(name: str, check: Check) -> bool:
    start = time.monotonic()
    complaints = check()
    verdict = f"FAILED\n{complaints}" if complaints else "clean"
    print(f"{name} ({time.monotonic() - start:.0f} s): {verdict}", flush=True)
    return not complaints


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/lint", description=__doc__)
    parser.add_argument("folders", nargs="*", metavar="FOLDER", help="default: the whole project")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    options = parser.parse_args()
    files = project_files([os.path.abspath(folder) for folder in options.folders])
    if not files:
        parser.error(f"there are no files in {' '.join(options.folders)}")
    checks = all_checks(files)
    with ThreadPoolExecutor(options.jobs) as pool:
        passed = list(pool.map(run_check, checks, checks.values()))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
