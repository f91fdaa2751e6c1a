"""Time one epoch of TRL's DPO, and print JSON. The time includes the reference's passes, and no loading."""

import argparse
import json
import resource
import tempfile

import datasets
import torch
import transformers
import trl
from torch_train_step import keep_heap


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("pairs")
    parser.add_argument("--context", type=int, default=512)
    parser.add_argument("--batch", type=int, default=1, help="pairs at a time, of the 8 in a step")
    parser.add_argument("--precision", choices=["fp32", "autocast"], default="fp32")
    options = parser.parse_args()
    keep_heap()
    with tempfile.TemporaryDirectory() as folder:
        config = trl.DPOConfig(
            folder,
            num_train_epochs=1,
            per_device_train_batch_size=options.batch,
            gradient_accumulation_steps=8 // options.batch,
            max_length=options.context,
            bf16=options.precision != "fp32",
            model_init_kwargs={"dtype": torch.float32},
            gradient_checkpointing=False,
            optim="adamw_torch_fused",
            save_strategy="no",
            use_cpu=True,
        )
        pairs = datasets.load_dataset("json", data_files=options.pairs, split="train", cache_dir=folder)
        trainer = trl.DPOTrainer(options.model, args=config, train_dataset=pairs)
        trainer.remove_callback(transformers.ProgressCallback)
        seconds = trainer.train().metrics["train_runtime"]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    print(json.dumps({"pairs_per_s": len(pairs) / seconds, "peak_rss_mib": peak}))


if __name__ == "__main__":
    main()
