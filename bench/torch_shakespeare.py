"""nanoGPT's CPU recipe for Shakespeare, on the model of torch_train_step.py. Prints one JSON line."""

import argparse
import json
import math
import time
from pathlib import Path

import torch
from torch_train_step import Model, keep_heap

WARMUP = 100


def rate_factor(step: int, steps: int) -> float:
    if step < WARMUP:
        return (step + 1) / WARMUP
    return 0.1 + 0.45 * (1 + math.cos(math.pi * (step - WARMUP) / (steps - WARMUP)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path)
    parser.add_argument("--lr", type=float, default=1e-3)
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--bf16", action="store_true")
    parser.set_defaults(layers=4, heads=4, width=128, vocab=65, context=64, recompute=False)
    options = parser.parse_args()
    keep_heap()
    torch.manual_seed(options.seed)
    tokens = torch.tensor(list(options.text.read_bytes())).unique(return_inverse=True)[1]
    train, validation = tokens.tensor_split([int(0.9 * len(tokens))])
    windows = train.unfold(0, options.context + 1, 1)

    model = Model(options)
    for name, parameter in model.named_parameters():
        if name.endswith(("mix.weight", "down.weight")):
            parameter.data /= math.sqrt(2 * options.layers)
        elif name.endswith("bias"):
            parameter.data.zero_()
    groups = [
        {"params": [p for p in model.parameters() if p.dim() == rank], "weight_decay": decay}
        for rank, decay in [(2, 0.1), (1, 0.0)]
    ]
    optimizer = torch.optim.AdamW(groups, lr=options.lr, betas=(0.9, 0.99), fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: rate_factor(step, options.steps))

    start = time.perf_counter()
    for _ in range(options.steps):
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.bfloat16, enabled=options.bf16):
            loss = model(windows[torch.randint(len(windows), (12,))])
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
    seconds = time.perf_counter() - start
    with torch.inference_mode():
        val_loss = model(validation.unfold(0, options.context + 1, options.context)).item()
    print(json.dumps({"seconds": seconds, "val_loss": val_loss}))


if __name__ == "__main__":
    main()
