"""GPT-2's loss and gradients in plain PyTorch, from a gptsmith checkpoint."""

import json
from pathlib import Path

import numpy
import torch
import torch.nn.functional as F

Tensors = dict[str, torch.Tensor]


def read_tensors(path: Path, prefix: str, device: str) -> Tensors:
    """The f32 tensors of a safetensors file whose names start with `prefix`, which is taken off."""
    data = numpy.fromfile(path, numpy.uint8)
    start = 8 + int(data[:8].view(numpy.uint64)[0])
    tensors = {}
    for name, entry in json.loads(data[8:start].tobytes()).items():
        if name.startswith(prefix):
            begin, end = entry["data_offsets"]
            values = data[start + begin : start + end].view(numpy.float32).reshape(entry["shape"])
            tensors[name.removeprefix(prefix)] = torch.from_numpy(values).to(device)
    return tensors


def mean_loss(weights: Tensors, config: dict[str, int], rows: torch.Tensor) -> torch.Tensor:
    def norm(name: str, x: torch.Tensor) -> torch.Tensor:
        return F.layer_norm(x, x.shape[-1:], weights[f"{name}.weight"], weights[f"{name}.bias"])

    def linear(name: str, x: torch.Tensor) -> torch.Tensor:
        return F.linear(x, weights[f"{name}.weight"].T, weights[f"{name}.bias"])

    stream = weights["wte.weight"][rows[:, :-1]] + weights["wpe.weight"]
    for block in (f"h.{layer}" for layer in range(config["n_layer"])):
        packed = linear(f"{block}.attn.c_attn", norm(f"{block}.ln_1", stream))
        parts = packed.unflatten(-1, (3, config["n_head"], -1)).permute(2, 0, 3, 1, 4)
        attended = F.scaled_dot_product_attention(*parts, is_causal=True).transpose(1, 2).flatten(2)
        stream = stream + linear(f"{block}.attn.c_proj", attended)
        expanded = linear(f"{block}.mlp.c_fc", norm(f"{block}.ln_2", stream))
        stream = stream + linear(f"{block}.mlp.c_proj", F.gelu(expanded, approximate="tanh"))
    logits = F.linear(norm("ln_f", stream), weights["wte.weight"])
    return F.cross_entropy(logits.flatten(0, 1), rows[:, 1:].flatten())


def first_step(checkpoint: Path, shard: Path, rows: int, device: str, bf16: bool) -> tuple[float, Tensors]:
    """The loss and the gradients on the shard's first rows, in fp32 or under autocast."""
    config = json.loads((checkpoint / "config.json").read_text())
    weights = read_tensors(checkpoint / "model.safetensors", "transformer.", device)
    for tensor in weights.values():
        tensor.requires_grad_()
    context = config["n_positions"]
    tokens = torch.from_numpy(numpy.load(shard)[: rows * context + 1].astype(numpy.int64)).to(device)
    total = 0.0
    for some in tokens.unfold(0, context + 1, context).split(4):
        with torch.autocast(device, torch.bfloat16, enabled=bf16):
            loss = mean_loss(weights, config, some) * len(some) / rows
        loss.backward()
        total += loss.item()
    return total, {name: tensor.grad for name, tensor in weights.items()}


def worst_error(actual: Tensors, expected: Tensors) -> float:
    """The largest relative L2 error of any tensor. NaN wins."""
    errors = [(actual[name] - tensor).norm() / tensor.norm() for name, tensor in expected.items()]
    return float(torch.stack(errors).max())
