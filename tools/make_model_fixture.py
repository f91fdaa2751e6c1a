"""Write tests/train/fixture: a tiny model of each architecture, and transformers' results on it in fp64.

Run it with the peers' Python: "$(tools/environment peers)/bin/python" tools/make_model_fixture.py [NAME...]
"""

import json
import sys
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors.torch import save_file

FOLDER = Path(__file__).resolve().parent.parent / "tests/train/fixture"
VOCAB, CONTEXT, ROWS, STEPS, RATE = 37, 11, 3, 10, 0.01
SHAPE = {"num_hidden_layers": 2, "hidden_size": 12, "max_position_embeddings": CONTEXT, "vocab_size": VOCAB}
ROTARY = {"rope_theta": 20.0, "factor": 3.0, "original_max_position_embeddings": 8}
# Between them they make every choice both ways.
CHOICES: dict[str, dict[str, Any]] = {
    "gpt2": {"num_attention_heads": 3, "resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0},
    "llama": {
        "num_attention_heads": 6,
        "num_key_value_heads": 2,
        "head_dim": 6,
        "intermediate_size": 17,
        "attention_bias": True,
        "mlp_bias": True,
        "rope_parameters": ROTARY | {"rope_type": "llama3", "low_freq_factor": 0.3, "high_freq_factor": 1.0},
    },
    "qwen2": {
        "num_attention_heads": 2,
        "num_key_value_heads": 1,
        "intermediate_size": 9,
        "tie_word_embeddings": True,
        "rope_parameters": {"rope_type": "linear", "rope_theta": 20.0, "factor": 1.5},
    },
    "qwen3": {
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "head_dim": 10,
        "intermediate_size": 20,
        "rope_parameters": ROTARY | {"rope_type": "yarn", "beta_fast": 1.0, "beta_slow": 0.2},
    },
}


def make_model(name: str) -> torch.nn.Module:
    """Gains and biases are random too, so that mixing any two up shows."""
    config = transformers.AutoConfig.for_model(name, **SHAPE, **CHOICES[name], bos_token_id=0, eos_token_id=0)
    model: torch.nn.Module = transformers.AutoModelForCausalLM.from_config(config)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.3 * torch.randn_like(parameter)
    return model


def loss_of(model: torch.nn.Module, rows: torch.Tensor) -> torch.Tensor:
    logits = model(rows[:, :-1]).logits
    return torch.nn.functional.cross_entropy(logits.flatten(0, 1), rows[:, 1:].flatten())


def save(folder: Path, model: torch.nn.Module, tensors: dict[str, torch.Tensor]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    model.config.save_pretrained(folder)
    singles = {name: tensor.detach().float() for name, tensor in tensors.items()}
    save_file(singles, folder / "model.safetensors", {"format": "pt"})


def make_fixture(architecture: str) -> None:
    folder = FOLDER / architecture
    torch.manual_seed(0)
    model = make_model(architecture).double()
    parameters = dict(model.named_parameters())
    save(folder / "weights", model, parameters)
    batches = torch.randint(VOCAB, (STEPS, ROWS, CONTEXT + 1))

    groups = [
        {"params": [p for p in parameters.values() if p.dim() == 2], "weight_decay": 0.1},
        {"params": [p for p in parameters.values() if p.dim() == 1], "weight_decay": 0.0},
    ]
    optimizer = torch.optim.AdamW(groups, lr=RATE, betas=(0.9, 0.95), eps=1e-8)
    steps = []
    for index, rows in enumerate(batches):
        optimizer.zero_grad()
        loss = loss_of(model, rows)
        loss.backward()
        if index == 0:
            save(folder / "gradients", model, {name: p.grad for name, p in parameters.items()})
        norm = torch.nn.utils.clip_grad_norm_(parameters.values(), 1.0)
        optimizer.step()
        steps.append({"loss": loss.item(), "grad_norm": norm.item(), "rows": rows.tolist()})
    save(folder / "trained", model, parameters)
    lines = ",\n".join(json.dumps(step) for step in steps)
    (folder / "steps.json").write_text(f"[\n{lines}\n]\n")


if __name__ == "__main__":
    for wanted in sys.argv[1:] or CHOICES:
        make_fixture(wanted)
