"""Mixtures of experts and upcycling, as users meet them."""

import json
import shutil

import pytest
from e2e.runs import SMALL, bits_of, events_of, history_of, log_of

SHAPE = ["--layers", 2, "--width", 64, "--mlp-width", 64]


def loss_of(gptsmith, model, data, *flags):
    return gptsmith.json("eval", model, "--task", "loss", "--data", data, *flags)["loss"]


@pytest.fixture(scope="module")
def dense(gptsmith, tiny_data, tmp_path_factory):
    run = tmp_path_factory.mktemp("dense")
    gptsmith("train", "--data", tiny_data, *SMALL, *SHAPE, "--arch", "qwen3", "--steps", 60, "--out", run)
    return run


@pytest.fixture(scope="module")
def upcycled(gptsmith, dense, tmp_path_factory):
    folder = tmp_path_factory.mktemp("upcycled")
    assert gptsmith.json("upcycle", dense, "--out", folder, "--experts", 4)["architecture"] == "qwen3_moe"
    return folder


@pytest.mark.parametrize(("architecture", "optimizer"), [("llama", "adamw"), ("qwen3", "muon")])
def test_every_command_and_equal_bits(gptsmith, train, tiny_data, tmp_path, architecture, optimizer):
    flags = [*SHAPE, "--arch", architecture, "--optimizer", optimizer, "--experts", 5, "--active-experts", 3]
    flags += ["--steps", 21, "--lanes", 2, "--micro-batch", 2]
    run, other = tmp_path / "run", tmp_path / "other"
    train(run, *flags)
    train(other, *flags, "--stop-at", 5, "--ranks", 2, "--recompute", "full")
    gptsmith("train", "--out", other, "--resume", "--threads", 3)
    assert (bits_of(other), history_of(other)) == (bits_of(run), history_of(run))
    assert "--experts" in gptsmith.refuses("train", "--out", run, "--resume", "--experts", 6)

    loads = {line["step"]: line["expert_load"] for line in log_of(run) if "expert_load" in line}
    assert list(loads) == [1, 20, 21]
    assert [(len(layer), round(sum(layer), 2)) for layer in loads[21]] == [(5, 1)] * 2
    assert f"expert 4: {100 * loads[21][1][4]:.1f}%" in (run / "report.html").read_text()

    model = gptsmith.json("inspect", run)["model"]
    assert (model["experts"], model["parameters"] - model["active_parameters"]) == (5, 2 * 2 * 3 * 64 * 64)
    step = gptsmith.json("bench", "--from", run, "--steps", 1)
    assert step["requested_bytes"] == step["planned_bytes"]
    gptsmith("merge", run, other, "--out", tmp_path / "merged")
    gptsmith("export", run, "--out", tmp_path / "model.gguf", "--dtype", "q8_0")
    assert loss_of(gptsmith, run, tiny_data) == loss_of(gptsmith, tmp_path / "merged", tiny_data)
    for weights in ("f32", "f16", "q8"):
        samples = gptsmith.json("sample", run, "--weights", weights, "--tokens", 40, "--samples", 3)[
            "samples"
        ]
        assert len(samples[2]["ids"]) == 40


def test_an_upcycled_model_starts_as_its_parent_and_trains_on(gptsmith, dense, upcycled, tiny_data, tmp_path):
    for precision in ("fp32", "auto"):
        losses = [loss_of(gptsmith, one, tiny_data, "--precision", precision) for one in (dense, upcycled)]
        assert losses[1] == pytest.approx(losses[0], abs=1e-4)
    flags = [
        "--from",
        upcycled,
        "--steps",
        60,
        "--batch-tokens",
        256,
        "--lr",
        0.002,
        "--balance-weight",
        0.03,
    ]
    gptsmith("train", "--data", tiny_data, *flags, "--out", tmp_path)
    assert loss_of(gptsmith, tmp_path, tiny_data) < losses[0] - 0.01
    assert json.loads((tmp_path / "latest/config.json").read_text())["router_aux_loss_coef"] == 0.03
    assert "collapse" not in events_of(tmp_path)


def test_lora_dpo_and_distillation_take_experts(gptsmith, upcycled, tiny_data, tmp_path):
    (tmp_path / "pairs.jsonl").write_text('{"prompt": "a", "chosen": " fox", "rejected": " cat"}\n' * 40)
    pairs = tmp_path / "pairs"
    gptsmith("prepare", tmp_path / "pairs.jsonl", "--preferences", "--tokenizer", upcycled, "--out", pairs)
    short = ["--from", upcycled, "--steps", 4, "--batch-tokens", 128, "--lr", 0.01]
    for name, flags in {
        "lora": ["--data", tiny_data, "--lora", 2, "--base-weights", "q8"],
        "dpo": ["--data", pairs],
        "taught": ["--data", tiny_data, "--teacher", upcycled],
    }.items():
        gptsmith("train", *short, *flags, "--out", tmp_path / name)
        balances = [line["balance_loss"] for line in log_of(tmp_path / name) if "loss" in line]
        assert len(balances) == 4 and all(1.8 < balance < 4 for balance in balances), name
    refusal = gptsmith.refuses("plan", "--from", upcycled, "--lora", 2, "--lora-targets", "up_proj")
    assert "no layer 'up_proj' that can be adapted" in refusal


def test_a_collapse_is_reported(gptsmith, upcycled, tiny_data, tmp_path):
    """With routers of zeros that hardly learn, every token chooses the first two experts."""
    model = shutil.copytree(upcycled, tmp_path / "model")
    raw = bytearray((model / "model.safetensors").read_bytes())
    start = 8 + int.from_bytes(raw[:8], "little")
    for name, entry in json.loads(raw[8:start]).items():
        if name.endswith("1.mlp.gate.weight"):
            first, last = (start + offset for offset in entry["data_offsets"])
            raw[first:last] = bytes(last - first)
    (model / "model.safetensors").write_bytes(raw)
    flags = ["--from", model, "--steps", 60, "--batch-tokens", 64, "--lr", 0, "--out", tmp_path / "run"]
    warning = "in layer 1, 2 of the 4 experts get almost no tokens"
    assert gptsmith("train", "--data", tiny_data, *flags).stderr.count(warning) == 1
    assert events_of(tmp_path / "run").count("collapse") == 1
    assert (
        f"<strong>Warning: the routing has collapsed: {warning}" in (tmp_path / "run/report.html").read_text()
    )


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"model_type": "gpt2"}, "no GPT-2 with experts"),
        ({"model_type": "qwen2"}, "a shared one"),
        ({"model_type": "llama", "mlp_bias": True}, "biases"),
        ({"model_type": "mixtral"}, "8 experts already"),
    ],
)
def test_a_model_with_no_sparse_form_is_refused(gptsmith, tmp_path, changes, words):
    (tmp_path / "config.json").write_text(json.dumps(changes))
    assert words in gptsmith.refuses("upcycle", tmp_path, "--out", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_wrong_calls_are_refused(gptsmith, dense, tmp_path):
    for flags, words in [
        (["--experts", 4], "--arch qwen3"),
        (["--arch", "llama", "--active-experts", 2], "needs --experts"),
        (["--arch", "llama", "--experts", 2, "--active-experts", 3], "there are 2"),
        (["--arch", "llama", "--experts", 512], "4096 experts in all"),
        (["--from", dense, "--experts", 4], "gptsmith upcycle"),
    ]:
        assert words in gptsmith.refuses("plan", *flags)
    gptsmith.refuses("upcycle", dense, "--out", dense)
    assert "only to balance" in gptsmith("upcycle", dense, "--out", tmp_path, "--active-experts", 1).stderr
