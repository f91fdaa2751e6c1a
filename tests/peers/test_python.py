"""The Python module beside PyTorch, and the code of its page and notebook."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BESIDE_TORCH = """
import {}
import datasets, pyarrow.parquet, transformers
texts = [f"{{n}} and one make {{n + 1}}." for n in range(500)]
pyarrow.parquet.write_table(pyarrow.table({{"text": texts}}), "text.parquet")
for out, source in [("a", "text.parquet"), ("b", datasets.Dataset.from_dict({{"text": texts}}))]:
    assert gptsmith.prepare(source, out=out, tokenizer="bytes")["documents"] == 500
gptsmith.train(data="b", out="run", arch="qwen3", layers=2, width=32, context=32, steps=20)
ours, text = gptsmith.load("run", precision="fp32"), "17 and one"
theirs = transformers.AutoModelForCausalLM.from_pretrained("run/latest")
output = theirs(torch.tensor([gptsmith.score("run", text=text)["ids"]]), output_hidden_states=True)
assert torch.allclose(torch.from_numpy(ours.logits(text)), output.logits[0], atol=1e-4)
assert torch.allclose(torch.from_numpy(ours.hidden_states(text)), output.hidden_states[-1][0], atol=1e-4)
assert all(torch.equal(torch.tensor(ours.tensors()[name]), one) for name, one in theirs.named_parameters())
"""


@pytest.fixture(scope="module")
def run_script(gptsmith):
    environment = {"PYTHONPATH": str(gptsmith.path.parent / "python"), "MPLBACKEND": "agg"}
    return lambda script, folder: subprocess.run(
        [sys.executable, "-c", script], cwd=folder, env=os.environ | environment, check=True
    )


@pytest.mark.parametrize("order", ["gptsmith, torch, pyarrow", "torch, pyarrow, gptsmith"])
def test_it_shares_a_process_and_agrees_with_transformers(run_script, tmp_path, order):
    run_script(BESIDE_TORCH.format(order), tmp_path)
    assert (tmp_path / "run/latest").exists()


def test_the_pages_code_runs(run_script, tmp_path):
    (tmp_path / "novels").mkdir()
    lines = (f"It was a dark night, number {n}, and the keeper lit lamp {n % 7}.\n" for n in range(1500))
    (tmp_path / "novels/one.txt").write_text("".join(lines))
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    run_script("\n".join(blocks), tmp_path)
    assert (tmp_path / "runs/stepwise/latest").exists()


def test_the_notebooks_code_runs(run_script, tmp_path):
    cells = json.loads((ROOT / "examples/python/tour.ipynb").read_text())["cells"]
    run_script("\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"), tmp_path)
    assert (tmp_path / "tour/run/latest").exists()
