"""Running gptsmith and the PyTorch peer from a benchmark."""

import json
import os
import statistics
import subprocess
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
PROGRAM = Path(os.environ.get("GPTSMITH_BUILD", ROOT / "build")) / "gptsmith"
Result = dict[str, Any]


def json_of(*command: object) -> Result:
    """Runs a command whose last line of output is a JSON object. Its messages are shown only if it fails."""
    finished = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    if finished.returncode != 0:
        raise SystemExit(finished.stderr)
    result: Result = json.loads(finished.stdout.splitlines()[-1])
    return result


def gptsmith(*arguments: object) -> Result:
    return json_of(PROGRAM, *arguments, "--json")


def environment(name: str) -> Path:
    return Path(subprocess.check_output([ROOT / "tools/environment", name], text=True).strip())


def pytorch(script: str, *arguments: object) -> Result:
    return json_of(environment("torch") / "bin/python", ROOT / "bench" / script, *arguments)


def real_data(name: str) -> Path:
    folder = os.environ.get("GPTSMITH_TEST_DATA")
    if not folder or not (Path(folder) / name).exists():
        raise SystemExit(f"this benchmark needs $GPTSMITH_TEST_DATA/{name}")
    return Path(folder) / name


def spread(values: list[float], form: str) -> str:
    return f"{statistics.median(values):{form}} ({min(values):{form}} to {max(values):{form}})"


def log_of(run: Path) -> list[Result]:
    return [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]


def has_bf16() -> bool:
    """Whether this processor has the arithmetic, so that autocast makes PyTorch faster."""
    return "bf16" in Path("/proc/cpuinfo").read_text()
