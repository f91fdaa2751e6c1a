"""HellaSwag, perplexity and questions as they are usually scored with transformers, in fp32."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.nn.functional import cross_entropy
from transformers import AutoModelForCausalLM, AutoTokenizer


class TorchScorer:
    def __init__(self, model: str) -> None:
        self.model = AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32).eval()
        self.tokenizer = AutoTokenizer.from_pretrained(model)

    def encode(self, text: str) -> list[int]:
        return self.tokenizer.encode(text, verbose=False)

    @torch.inference_mode()
    def ending_losses(self, item: dict[str, Any]) -> tuple[list[float], list[int]]:
        """Each ending's summed loss and its token count, from one batch of four padded rows."""
        start = self.encode(item["ctx"])
        endings = [self.encode(" " + ending) for ending in item["endings"]]
        longest = max(map(len, endings))
        rows = torch.tensor([start + ending + [0] * (longest - len(ending)) for ending in endings])
        logits = self.model(rows, use_cache=False).logits
        losses = cross_entropy(logits.flatten(0, 1), rows.roll(-1, 1).flatten(), reduction="none")
        scored = losses.view(len(endings), -1)[:, len(start) - 1 :]
        sums = [row[: len(ending)].sum().item() for row, ending in zip(scored, endings, strict=True)]
        return sums, [len(ending) for ending in endings]

    @torch.inference_mode()
    def mean_loss(self, tokens: Sequence[int], context: int, stride: int) -> float:
        """Over every token but the first. Each window scores the tokens that no earlier one did."""
        ids, total, done = torch.tensor(tokens), 0.0, 1
        for begin in range(0, len(ids), stride):
            end = min(begin + context + 1, len(ids))
            logits = self.model(ids[None, begin : end - 1], use_cache=False, logits_to_keep=end - done).logits
            total += cross_entropy(logits[0], ids[done:end], reduction="sum").item()
            if (done := end) == len(ids):
                break
        return total / (len(ids) - 1)

    def harness_choices(
        self, records: list[dict[str, Any]], batch_size: int, prompt: str = "{{question}}"
    ) -> tuple[dict[str, float], list[list[float]]]:
        """lm-evaluation-harness's figures for a task of these records, and each choice's loss."""
        import datasets
        import lm_eval
        from lm_eval.models.huggingface import HFLM
        from lm_eval.tasks import TaskManager

        task = {
            "task": "own",
            "custom_dataset": lambda **_: datasets.DatasetDict(test=datasets.Dataset.from_list(records)),
            "test_split": "test",
            "output_type": "multiple_choice",
            "doc_to_text": prompt,
            "doc_to_choice": "choices",
            "doc_to_target": "answer",
            "metric_list": [{"metric": "acc"}, {"metric": "acc_norm"}],
        }
        output = lm_eval.simple_evaluate(
            HFLM(self.model, tokenizer=self.tokenizer, batch_size=batch_size),
            tasks=[task],
            task_manager=TaskManager(include_defaults=False),
        )
        samples = sorted(output["samples"]["own"], key=lambda sample: sample["doc_id"])
        return output["results"]["own"], [[-score for score, _ in one["filtered_resps"]] for one in samples]


def as_question(item: dict[str, Any]) -> dict[str, Any]:
    """A HellaSwag item as a user's record."""
    return {"question": item["ctx"], "choices": item["endings"], "answer": int(item["label"])}


def choice(losses: Sequence[float], lengths: Sequence[int]) -> tuple[int, float]:
    """The ending with the least loss for its length, and its lead over the next best."""
    best, second = sorted(
        (loss / length, i) for i, (loss, length) in enumerate(zip(losses, lengths, strict=True))
    )[:2]
    return best[1], second[0] - best[0]
