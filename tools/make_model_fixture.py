"""Write tests/train/fixture: a tiny GPT-2, and what transformers computes from it in fp64.

Run it with the peers' Python: "$(tools/environment peers)/bin/python" tools/make_model_fixture.py
"""

import json
from pathlib import Path

import torch
import transformers
from safetensors.torch import save_file

FOLDER = Path(__file__).resolve().parent.parent / "tests/train/fixture"
VOCAB, CONTEXT, ROWS, STEPS, RATE = 37, 11, 3, 10, 0.01


def make_model() -> transformers.GPT2LMHeadModel:
    """Gains and biases are random too, so that mixing any two up shows."""
    shape = {"n_layer": 2, "n_head": 3, "n_embd": 12, "n_positions": CONTEXT, "vocab_size": VOCAB}
    plain = {"resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0, "bos_token_id": 0, "eos_token_id": 0}
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(**shape, **plain))
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.3 * torch.randn_like(parameter)
    return model


def loss_of(model: transformers.GPT2LMHeadModel, rows: torch.Tensor) -> torch.Tensor:
    logits = model(rows[:, :-1]).logits
    return torch.nn.functional.cross_entropy(logits.flatten(0, 1), rows[:, 1:].flatten())


def save(folder: Path, model: transformers.GPT2LMHeadModel, tensors: dict[str, torch.Tensor]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    model.config.save_pretrained(folder)
    singles = {name: tensor.detach().float() for name, tensor in tensors.items()}
    save_file(singles, folder / "model.safetensors", {"format": "pt"})


def main() -> None:
    torch.manual_seed(0)
    model = make_model().double()
    parameters = dict(model.named_parameters())
    save(FOLDER / "weights", model, parameters)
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
            save(FOLDER / "gradients", model, {name: p.grad for name, p in parameters.items()})
        norm = torch.nn.utils.clip_grad_norm_(parameters.values(), 1.0)
        optimizer.step()
        steps.append({"loss": loss.item(), "grad_norm": norm.item(), "rows": rows.tolist()})
    save(FOLDER / "trained", model, parameters)
    lines = ",\n".join(json.dumps(step) for step in steps)
    (FOLDER / "steps.json").write_text(f"[\n{lines}\n]\n")


if __name__ == "__main__":
    main()
