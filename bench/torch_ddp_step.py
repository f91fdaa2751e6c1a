"""Time a 124M training step under PyTorch's DistributedDataParallel, on local processes of one thread each.

The model and its settings are those of torch_train_step.py at their fastest. Prints one JSON line.
"""

import argparse
import json
import os
import statistics
import tempfile
import time

import torch
import torch.distributed
import torch.multiprocessing
from torch_train_step import Model, keep_heap


def run_rank(rank: int, options: argparse.Namespace, meeting_point: str) -> None:
    keep_heap()
    torch.set_num_threads(1)
    torch.manual_seed(rank)
    torch.distributed.init_process_group(
        "gloo", f"file://{meeting_point}", world_size=options.ranks, rank=rank
    )
    model = torch.nn.parallel.DistributedDataParallel(Model(options), gradient_as_bucket_view=True)
    optimizer = torch.optim.AdamW(model.parameters(), lr=6e-4, betas=(0.9, 0.95), fused=True)

    seconds = []
    for _ in range(1 + options.steps):
        window = torch.randint(options.vocab, (options.batch, options.context + 1))
        start = time.perf_counter()
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.bfloat16, enabled=options.bf16):
            loss = model(window)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        seconds.append(time.perf_counter() - start)
    if rank == 0:
        tokens_per_s = options.ranks * options.batch * options.context / statistics.median(seconds[1:])
        print(json.dumps({"torch": torch.__version__, "tokens_per_s": tokens_per_s}))
    torch.distributed.destroy_process_group()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--batch", type=int, default=4, help="rows on each rank")
    parser.add_argument("--steps", type=int, default=1, help="timed, after one that is not")
    parser.add_argument("--bf16", action="store_true")
    parser.set_defaults(layers=12, heads=12, width=768, vocab=50257, context=1024, recompute=False)
    options = parser.parse_args()
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(run_rank, (options, f"{folder}/meeting"), options.ranks)


if __name__ == "__main__":
    main()
