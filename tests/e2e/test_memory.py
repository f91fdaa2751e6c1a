"""plan, and runs under a memory budget."""

import itertools
import re
import tomllib

import pytest

GIB = 2**30
PARTS = ["weights_bytes", "gradient_bytes", "optimizer_bytes", "activation_bytes", "workspace_bytes"]
DEEP = [
    "--layers",
    8,
    "--heads",
    2,
    "--width",
    64,
    "--context",
    512,
    "--batch-tokens",
    1024,
    "--device",
    "cpu",
]


def test_the_parts_add_up_and_match_the_parameter_count(gptsmith):
    plan = gptsmith.json(
        "plan", "--size", "gpt2", "--micro-batch", 4, "--device", "cpu", "--precision", "fp32"
    )
    assert plan["total_bytes"] == sum(plan[part] for part in PARTS)
    for part, bytes_each in (("weights_bytes", 4), ("gradient_bytes", 4), ("optimizer_bytes", 8)):
        assert plan[part] == pytest.approx(124_439_808 * bytes_each, rel=0.002)
    assert plan["store_everything_bytes"] == 12 * 1024 * 4 * 768 * (34 + 5 * 12 * 1024 / 768)
    levels = [plan["levels"][name] for name in ("none", "selective", "full", "sqrt")]
    for more, less in itertools.pairwise(levels):
        assert more["activation_bytes"] > less["activation_bytes"]
        assert more["extra_work"] < less["extra_work"]


def test_a_trillion_parameters_are_planned_with_no_gpu(gptsmith):
    shape = ["--layers", 128, "--heads", 160, "--width", 25600, "--context", 2048, "--vocab", 51200]
    plan = gptsmith.json("plan", *shape, "--device", "cuda", "--ranks", 512, "--memory-budget", "80GiB")
    assert plan["parameters"] > 10**12 and not plan["fits"]
    assert plan["optimizer_bytes"] == pytest.approx(8 * plan["parameters"] / 512, rel=0.001)


def test_the_reference_batch_fits_a_24_gib_card(gptsmith):
    flags = ["--device", "cuda", "--precision", "bf16", "--micro-batch", 64, "--recompute", "none"]
    assert gptsmith.json("plan", "--size", "gpt2", *flags)["total_bytes"] <= 24 * GIB


@pytest.mark.parametrize(
    "flags", [[], ["--recompute", "sqrt", "--dropout", 0.1], ["--lanes", 2, "--optimizer-state", "bf16"]]
)
def test_the_step_asks_for_exactly_what_was_planned(gptsmith, flags):
    planned = gptsmith.json("plan", *DEEP, "--vocab", 300, *flags)["total_bytes"]
    measured = gptsmith.json("bench", *DEEP, "--vocab", 300, "--steps", 1, "--untimed-steps", 0, *flags)
    assert measured["requested_bytes"] == measured["planned_bytes"] == planned


def test_the_least_budget_that_a_refusal_names_is_enough_and_changes_no_bit(gptsmith, tiny_data, tmp_path):
    flags = ["train", "--data", tiny_data, *DEEP, "--micro-batch", 2, "--steps", 2, "--eval-tokens", 2000]
    message = gptsmith.refuses(*flags, "--out", tmp_path / "no", "--memory-budget", "10MiB")
    assert "with --micro-batch 1" in message and "with --optimizer-state bf16" in message
    least = int(re.search(r"--memory-budget (\d+)MiB", message)[1])
    gptsmith.refuses(*flags, "--out", tmp_path / "no", "--memory-budget", f"{least - 1}MiB")
    assert not (tmp_path / "no").exists()

    tight = gptsmith(*flags, "--out", tmp_path / "tight", "--memory-budget", f"{least}MiB")
    gptsmith(*flags, "--out", tmp_path / "roomy")
    chosen = tomllib.loads((tmp_path / "tight/config.toml").read_text())["recompute"]
    assert chosen not in ("none", "auto") and f"recompute {chosen}" in tight.stderr
    assert (
        len({(tmp_path / run / "latest/model.safetensors").read_bytes() for run in ("tight", "roomy")}) == 1
    )
