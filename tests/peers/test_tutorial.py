"""The tutorial's commands, with fewer steps."""

import os
import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SHORTER = {
    "--steps 1000": "--steps 6",
    "--stop-at 300": "--stop-at 3",
    "--steps 200": "--steps 2",
    "--epochs 8": "--epochs 0.2",
    "faq --temperature 0": "faq --temperature 0 --tokens 8",
}


def test_the_commands_run_in_order(gptsmith, hub_model, tmp_path):
    hub_model("HuggingFaceTB/SmolLM2-135M-Instruct")
    script = "".join(re.findall(r"```sh\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL))
    for long, short in SHORTER.items():
        assert long in script
        script = script.replace(long, short)
    (tmp_path / "book.txt").write_text((ROOT / "docs/checkpoints.md").read_text() * 5)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    path = {"PATH": f"{gptsmith.path.parent}:{os.environ['PATH']}"}
    done = subprocess.run(
        ["bash", "-eo", "pipefail", "-c", script], cwd=tmp_path, env=os.environ | path, capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()
    assert b"identical\n" in done.stdout and b"warning" not in done.stderr
    assert len((tmp_path / "items.jsonl").read_text().splitlines()) == 16
    assert all((tmp_path / name).exists() for name in ("sweep.html", "faq.gguf"))
