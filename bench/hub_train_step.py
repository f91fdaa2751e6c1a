"""Time transformers' step on a hub model, with fused attention and AdamW. Prints tokens/s as JSON."""

import argparse
import itertools
import json
import resource
import statistics
import time

import torch
import transformers
from torch_train_step import keep_heap


def make_model(options: argparse.Namespace) -> torch.nn.Module:
    dtype = torch.bfloat16 if options.precision == "bf16" else torch.float32
    model: torch.nn.Module
    if options.random:
        config = transformers.AutoConfig.from_pretrained(options.model)
        model = transformers.AutoModelForCausalLM.from_config(
            config, dtype=dtype, experts_implementation=options.experts
        )
    else:
        model = transformers.AutoModelForCausalLM.from_pretrained(options.model, dtype=dtype)
    if options.lora:
        import peft

        model = peft.get_peft_model(model, peft.LoraConfig(r=options.lora, target_modules="all-linear"))
    return model.to(options.device).train()


def time_steps(model: torch.nn.Module, options: argparse.Namespace) -> list[float]:
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    adamw = torch.optim.AdamW(weights, lr=1e-4, fused=True)
    run = torch.compile(model) if options.compile else model
    shape = (options.warmup + options.steps, options.batch, options.context)
    marks = [time.perf_counter()]
    for tokens in torch.randint(1000, shape, device=options.device):
        with torch.autocast(options.device, torch.bfloat16, enabled=options.precision != "fp32"):
            output = run(tokens, labels=tokens, use_cache=False)
        loss = output.loss
        del output
        loss.backward()
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        adamw.step()
        adamw.zero_grad()
        loss.item()  # It waits for the device.
        marks.append(time.perf_counter())
    return [end - start for start, end in itertools.pairwise(marks[options.warmup :])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--batch", type=int, default=4)
    parser.add_argument("--context", type=int, default=512)
    parser.add_argument("--steps", type=int, default=3)
    parser.add_argument("--warmup", type=int, default=1, help="steps before those, which are not timed")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--random", action="store_true", help="start from random weights")
    parser.add_argument("--precision", choices=["fp32", "autocast", "bf16"], default="fp32")
    parser.add_argument("--lora", type=int, help="train PEFT's adapters of this rank")
    parser.add_argument("--experts", help="how a random mixture runs them: eager or grouped_mm")
    parser.add_argument("--compile", action="store_true")
    options = parser.parse_args()
    keep_heap()
    seconds = statistics.median(time_steps(make_model(options), options))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    print(json.dumps({"tokens_per_s": options.batch * options.context / seconds, "peak_rss_mib": peak}))


if __name__ == "__main__":
    main()
