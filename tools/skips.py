"""List the tests that JUnit files report as skipped, and fail if this machine could have run any.

A test's own reason is not trusted. Each known one has a probe here that looks at the machine afresh, and a
reason that has none counts as avoidable.
"""

import os
import re
import shutil
import subprocess
import sys
import urllib.error
import urllib.request
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from xml.etree import ElementTree

AVX512 = {"avx512f", "avx512vl", "avx512dq", "avx512bw"}
INSTRUCTIONS = {
    "avx2": {"avx2", "fma"},
    "avx2-vnni": {"avx_vnni"},
    "avx512": AVX512,
    "avx512-vnni": AVX512 | {"avx512_vnni"},
    "avx512-bf16": AVX512 | {"avx512_vnni", "avx512_bf16"},
    "amx": {"amx_tile", "amx_bf16", "amx_int8"},
}


def has_instructions(name: str) -> bool:
    return INSTRUCTIONS[name.lower()] <= set(Path("/proc/cpuinfo").read_text().split())


def succeeds(*command: str) -> bool:
    return subprocess.run(command, capture_output=True, check=False).returncode == 0


def hub_has(model: str) -> bool:
    endpoint = os.environ.get("HF_ENDPOINT", "https://huggingface.co")
    try:
        urllib.request.urlopen(f"{endpoint}/{model}/resolve/main/config.json", timeout=20).close()
    except urllib.error.HTTPError as error:
        return error.code < 500 and error.code != 403  # It answers, so the model's name is wrong.
    except OSError:
        return False
    return True


# Each probe takes the pattern's groups, and says whether the machine has what is needed.
PROBES: dict[str, Callable[..., bool]] = {
    r"needs (AVX2|avx[\w-]+|amx)$": has_instructions,
    r"needs \$GPTSMITH_TEST_DATA": lambda: bool(os.environ.get("GPTSMITH_TEST_DATA")),
    r"needs a build with CUDA": lambda: bool(shutil.which("nvcc") or Path("/usr/local/cuda").exists()),
    r"needs .*network namespaces": lambda: succeeds("unshare", "--net", "--mount", "true"),
    r"needs .*mount namespace": lambda: succeeds("unshare", "--map-root-user", "--mount", "true"),
    r".*(?:needs|and) root$": lambda: os.geteuid() == 0,
    r"needs (\S+) from the hub": hub_has,
    r"needs \S+: .*install micromamba": lambda: any(map(shutil.which, ("micromamba", "mamba", "conda"))),
}


def is_avoidable(reason: str) -> bool:
    for pattern, probe in PROBES.items():
        if found := re.match(pattern, reason):
            return probe(*found.groups())
    return True


def skips_in(file: Path) -> Iterator[tuple[str, str]]:
    """pytest gives the reason as a message. CTest gives GoogleTest's output, where it follows "Skipped"."""
    for case in ElementTree.parse(file).iter("testcase"):
        if (skipped := case.find("skipped")) is not None:
            printed = re.search(r": Skipped\n(.+)", case.findtext("system-out", ""))
            reason = printed[1] if printed else skipped.get("message", "")
            yield " ".join(reason.split()), case.get("name", "").partition("  # ")[0]


def main(files: list[Path]) -> int:
    by_reason = defaultdict(list)
    for file in files:
        for reason, test in skips_in(file):
            by_reason[reason].append(test)
    avoidable = {reason for reason in by_reason if is_avoidable(reason)}
    for reason, tests in by_reason.items():
        verdict = "FAILED: this machine could have run" if reason in avoidable else "This machine cannot run"
        print(f"{verdict} these ({reason}):", *tests, sep="\n  ")
    print(f"{sum(map(len, by_reason.values()))} tests were skipped, by {len(files)} reports")
    return 1 if avoidable else 0


if __name__ == "__main__":
    sys.exit(main([Path(name) for name in sys.argv[1:]]))
