"""LoRA against PEFT, and DPO and distillation against TRL. Each step's batch is all of the data."""

import json
import re

import numpy as np
import pytest
import torch
from datasets import Dataset
from e2e.runs import log_of
from peers.tiny_models import VARIANTS, save_random_model, save_tokenizer
from peft import AutoPeftModelForCausalLM, LoraConfig, PeftModel, get_peft_model
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, GPT2Config
from trl import DPOConfig, DPOTrainer
from trl.experimental.gkd import GKDTrainer

TEXT = "The lighthouse keeper climbed the 112 steps at dusk in 1887, trimmed the wick and wound the clock."
RATE, STEPS = 1e-3, 10
PLAIN_ADAMW = ["--lr", RATE, "--schedule", "constant", "--warmup", 0, "--clip", 0, "--weight-decay", 0]
FP32 = ["--device", "cpu", "--precision", "fp32"]
FUSED = {"qkv_proj": ["q_proj", "k_proj", "v_proj"], "gate_up_proj": ["gate_proj", "up_proj"]}
CHATML = (
    "{% for m in messages %}{{ '<|im_start|>' + m['role'] + '\n' + m['content'] + '<|im_end|>' + '\n' }}"
    "{% endfor %}{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"
)


def load(folder):
    return AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).eval()


def save_base(folder, name):
    if name != "gpt2":
        return save_random_model(folder, **VARIANTS[name])
    torch.manual_seed(0)
    shape = {"n_layer": 2, "n_embd": 48, "n_head": 3, "n_positions": 128, "initializer_range": 0.2}
    config = GPT2Config(**shape, vocab_size=len(save_tokenizer("qwen", folder)))
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    return folder


def save_adapter(base, folder, **options):
    """Both factors are random, so both have gradients from the first step."""
    options = {"r": 5, "target_modules": "all-linear", "init_lora_weights": False} | options
    model = get_peft_model(load(base), LoraConfig(task_type="CAUSAL_LM", **options))
    model.save_pretrained(folder)
    return model.eval()


def trained_weights(model):
    """By the names of our optimizer's file."""
    short = re.compile(r"^(base_model\.|model\.|transformer\.)*|\.default")
    return {short.sub("", name): weight for name, weight in model.named_parameters() if weight.requires_grad}


def assert_same_gradients(run, weights):
    """After one step, Adam's first moment is a tenth of the gradient."""
    unseen = set(weights)
    for key, moment in load_file(run / "latest/optimizer.safetensors").items():
        kind, name = key.split("/")
        if kind != "first_moment":
            continue
        parts = [name.replace(whole, part) for whole in FUSED if whole in name for part in FUSED[whole]]
        parts = [part for part in parts if part in weights] or [name]
        theirs = torch.cat([weights[part].grad for part in parts])
        assert (10 * moment.view_as(theirs) - theirs).norm() / theirs.norm() < 1e-4, name
        unseen -= set(parts)
    assert not unseen


def assert_same_training(gptsmith, run, flags, model, loss_of):
    gptsmith("train", "--out", run, *flags, *PLAIN_ADAMW, *FP32, "--steps", STEPS, "--stop-at", 1)
    weights, losses = trained_weights(model), []
    adamw = torch.optim.AdamW(weights.values(), lr=RATE, betas=(0.9, 0.95), weight_decay=0)
    for step in range(STEPS):
        adamw.zero_grad()
        (loss := loss_of()).backward()
        losses.append(loss.item())
        if step == 0:
            assert_same_gradients(run, weights)
        adamw.step()
    gptsmith("train", "--out", run, "--resume")
    ours = [line["loss"] for line in log_of(run) if "loss" in line]
    assert ours == pytest.approx(losses, abs=1e-5)
    assert losses[-1] < losses[0] - 0.02


def one_window(gptsmith, base, folder):
    """Returns the flags that train on one sequence, and its ids."""
    text, data = folder / "text.txt", folder / "data"
    text.write_text(TEXT)
    gptsmith("prepare", text, "--val", text, "--tokenizer", base, "--out", data)
    ids = torch.tensor(np.load(data / "train_000000.npy").astype(np.int64))
    context = len(ids) - 1
    return ["--data", data, "--context", context, "--batch-tokens", context, "--shuffle", "none"], ids


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("gpt2", {"fan_in_fan_out": True}),
        ("llama-biases", {"use_rslora": True}),
        ("qwen3", {"target_modules": ["q_proj", "v_proj", "up_proj"], "lora_alpha": 3}),
        ("qwen2", {"target_modules": ["down_proj"], "r": 17}),
    ],
)
def test_lora_trains_as_peft_does(gptsmith, tmp_path, name, options):
    base = save_base(tmp_path / "base", name)
    model = save_adapter(base, tmp_path / "adapter", **options)
    flags, ids = one_window(gptsmith, base, tmp_path)
    flags += ["--from", tmp_path / "adapter", "--lora", options.get("r", 5)]

    def loss_of():
        return torch.nn.functional.cross_entropy(model(ids[None, :-1]).logits[0], ids[1:])

    assert_same_training(gptsmith, tmp_path / "run", flags, model, loss_of)
    gptsmith("export", tmp_path / "run", "--out", tmp_path / "merged")
    for saved in (
        AutoPeftModelForCausalLM.from_pretrained(tmp_path / "run/latest"),
        load(tmp_path / "merged"),
    ):
        assert (saved.eval()(ids[None]).logits - model(ids[None]).logits).abs().max() < 1e-3


def test_adapters_on_some_blocks_merge_as_in_peft(gptsmith, tmp_path):
    base = save_base(tmp_path / "base", "llama3")
    save_adapter(base, tmp_path / "adapter", target_modules=["k_proj"], layers_to_transform=[1])
    gptsmith("export", tmp_path / "adapter", "--out", tmp_path / "merged")
    theirs = PeftModel.from_pretrained(load(base), tmp_path / "adapter").merge_and_unload()
    torch.testing.assert_close(load(tmp_path / "merged").state_dict(), theirs.state_dict())


@pytest.mark.parametrize(
    "option",
    [
        {"use_dora": True},
        {"rank_pattern": {"q_proj": 2}},
        {"alpha_pattern": {"q_proj": 2}},
        {"modules_to_save": ["norm"]},
        {"trainable_token_indices": [3]},
        {"bias": "all"},
        {"init_lora_weights": "pissa"},
    ],
    ids=str,
)
def test_an_option_of_peft_that_we_lack_is_named(gptsmith, tmp_path, option):
    save_adapter(save_base(tmp_path / "base", "llama-biases"), tmp_path / "adapter", **option)
    assert next(iter(option)) in gptsmith.refuses("sample", tmp_path / "adapter")


def turn(role, content):
    return [{"role": role, "content": content}]


REPLIES = [
    ("The keeper", " wasn't sure.", " is a system"),
    ("1887 or", " the user", " think: no"),
    ("a", "b", "cd"),
]
PAIRS = {
    "strings": [dict(zip(("prompt", "chosen", "rejected"), texts, strict=True)) for texts in REPLIES],
    "whole texts": [{"chosen": prompt + good, "rejected": prompt + bad} for prompt, good, bad in REPLIES],
    "messages": [
        {
            "prompt": turn("user", prompt),
            "chosen": turn("assistant", good),
            "rejected": turn("assistant", bad),
        }
        for prompt, good, bad in REPLIES
    ],
}
PAIRS["whole chats"] = [
    {side: pair["prompt"] + pair[side] for side in ("chosen", "rejected")} for pair in PAIRS["messages"]
]


@pytest.mark.parametrize(
    ("form", "variant"),
    [("strings", "reference"), ("whole texts", "whole"), ("messages", "whole"), ("whole chats", "lora")],
)
def test_dpo_trains_as_trl_does(gptsmith, tmp_path, form, variant):
    base, data = save_base(tmp_path / "base", "qwen3"), tmp_path / "data"
    tokenizer = save_tokenizer("qwen", base, CHATML)
    (pairs := tmp_path / "pairs.jsonl").write_text("\n".join(map(json.dumps, PAIRS[form])))
    gptsmith("prepare", pairs, "--val", pairs, "--preferences", "--tokenizer", base, "--out", data)
    flags = ["--data", data, "--from", base, "--context", 128, "--batch-tokens", 256, "--dpo-beta", 0.02]
    model, reference = load(base), load(base)
    if variant == "lora":
        model = save_adapter(base, tmp_path / "adapter")
        flags += ["--from", tmp_path / "adapter", "--lora", 5]
        reference = None  # TRL then keeps a copy of the adapters as they start.
    if variant == "reference":
        reference = load(save_random_model(tmp_path / "other", **VARIANTS["qwen2"]))
        flags += ["--reference", tmp_path / "other"]
    config = DPOConfig(tmp_path / "trl", beta=0.02, use_cpu=True, bf16=False, gradient_checkpointing=False)
    trainer = DPOTrainer(
        model, reference, config, train_dataset=Dataset.from_list(PAIRS[form]), processing_class=tokenizer
    )
    batch = trainer.data_collator(list(trainer.train_dataset))
    assert_same_training(gptsmith, tmp_path / "run", flags, model, lambda: trainer.compute_loss(model, batch))
    last = [line for line in log_of(tmp_path / "run") if "loss" in line][-1]
    names = {
        "reward_chosen": "chosen",
        "reward_rejected": "rejected",
        "margin": "margins",
        "accuracy": "accuracies",
    }
    theirs = trainer._metrics["train" if model.training else "eval"]
    for ours, name in names.items():
        assert last[ours] == pytest.approx(theirs[f"rewards/{name}"][-1], abs=1e-4)


def test_distillation_trains_as_trl_does(gptsmith, tmp_path):
    student = save_base(tmp_path / "student", "qwen3")
    teacher = save_random_model(tmp_path / "teacher", **VARIANTS["qwen2"], hidden_size=60)
    flags, ids = one_window(gptsmith, student, tmp_path)
    model, taught = load(student), load(teacher)(ids[None, :-1]).logits.detach()

    def loss_of():
        return GKDTrainer.generalized_jsd_loss(model(ids[None, :-1]).logits, taught, ids[None, 1:], beta=0)

    assert_same_training(
        gptsmith, tmp_path / "run", [*flags, "--from", student, "--teacher", teacher], model, loss_of
    )
