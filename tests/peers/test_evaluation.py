"""`eval` against transformers and lm-evaluation-harness. bench/evaluation.py compares whole data sets."""

import json
import math

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from e2e.runs import log_of
from torch_scoring import TorchScorer, as_question

MODEL = "distilbert/distilgpt2"
FP32 = ("--device", "cpu", "--precision", "fp32")

# In the hub's form, with the markup and spacing that the harness treats specially.
ITEMS = [
    {
        "activity_label": "Food and Entertaining",
        "ctx_a": "[header] How to brew tea [title] Boil the water. [step] Fill the  kettle.",
        "ctx_b": "",
        "endings": ["Wait for it. [substeps] Use a timer.", " Sell the café. ", "[title] Pour it [x", "A"],
        "label": "0",
    },
    {
        "activity_label": "Rowing",
        "ctx_a": "A crew carries a boat to the river.",
        "ctx_b": "élodie and the NYC team",
        "endings": [", laughing, climb in.", "eat the oars.", "is a naïve 😀 idea.", "row   away."],
        "label": "3",
    },
]
PASSAGES = [
    "She unlocked the door, stepped inside and closed the door",
    "Everyone called him Bartholomew, so she waved and shouted, “Good morning,  Bartholomew",
    "He flew from London to New York",
]


@pytest.fixture(scope="module")
def folder(hub_model):
    return hub_model(MODEL)


@pytest.fixture(scope="module")
def scorer(folder):
    return TorchScorer(folder)


@pytest.fixture
def evaluate(gptsmith, folder, tmp_path):
    def run(task, data, *more):
        details = tmp_path / "details.jsonl"
        details.unlink(missing_ok=True)
        result = gptsmith.json(
            "eval", folder, "--task", task, "--data", data, "--details", details, *more, *FP32
        )
        return result, [json.loads(line) for line in details.read_text().splitlines()]

    return run


def run_harness(name, parquet, scorer):
    """The harness's own definition of the task, with only the data's place changed."""
    import datasets
    import lm_eval
    from lm_eval.models.huggingface import HFLM
    from lm_eval.tasks import TaskManager

    table = datasets.Dataset(pq.read_table(parquet))
    splits = datasets.DatasetDict(train=table, validation=table, test=table)
    tasks = next(iter(lm_eval.tasks.__path__)) + "/" + name.split("_")[0]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(datasets, "load_dataset", lambda *_, **__: splits)
        output = lm_eval.simple_evaluate(
            HFLM(scorer.model, tokenizer=scorer.tokenizer, batch_size=4),
            tasks=[name],
            task_manager=TaskManager(include_path=tasks, include_defaults=False),
            bootstrap_iters=0,
        )
    return output["results"][name], sorted(output["samples"][name], key=lambda sample: sample["doc_id"])


def first_items(real_data, count):
    return [
        json.loads(line) for line in real_data("hellaswag-activitynet.jsonl").read_text().splitlines()[:count]
    ]


def test_hellaswag_against_four_padded_rows(evaluate, scorer, real_data):
    _, details = evaluate("hellaswag", real_data("hellaswag-activitynet.jsonl"), "--limit", 10)
    for item, ours in zip(first_items(real_data, 10), details, strict=True):
        losses, lengths = scorer.ending_losses(item)
        assert ours["tokens"] == lengths
        assert ours["losses"] == pytest.approx(losses, abs=1e-3)


def test_hellaswag_from_parquet_against_the_harness(evaluate, scorer, tmp_path):
    items = [item | {"ctx": f"{item['ctx_a']} {item['ctx_b']}".strip()} for item in ITEMS]
    pq.write_table(pa.Table.from_pylist(items), tmp_path / "items.parquet")
    result, details = evaluate("hellaswag", tmp_path / "items.parquet", "--variant", "harness")
    theirs, samples = run_harness("hellaswag", tmp_path / "items.parquet", scorer)
    for ours, sample in zip(details, samples, strict=True):
        assert ours["losses"] == pytest.approx([-score for score, _ in sample["filtered_resps"]], abs=1e-3)
    assert (result["acc"], result["acc_norm"]) == (theirs["acc,none"], theirs["acc_norm,none"])


def test_lambada_against_the_harness(evaluate, scorer, tmp_path):
    pq.write_table(pa.table({"text": PASSAGES}), tmp_path / "items.parquet")
    result, _ = evaluate("lambada", tmp_path / "items.parquet")
    theirs, _ = run_harness("lambada_openai", tmp_path / "items.parquet", scorer)
    assert 0 < result["acc"] == theirs["acc,none"]
    assert result["perplexity"] == pytest.approx(theirs["perplexity,none"], rel=1e-3)


def assert_the_harness_agrees(ours, theirs):
    (result, details), (figures, losses) = ours, theirs
    for item, expected in zip(details, losses, strict=True):
        assert item["losses"] == pytest.approx(expected, abs=1e-3)
    for name in ("acc", "acc_norm", "acc_stderr", "acc_norm_stderr"):
        assert result[name] == pytest.approx(figures[f"{name},none"])


@pytest.mark.parametrize("prompt", ["{question}", "Question: {question}\nAnswer:"])
def test_choices_from_parquet_against_the_harness(evaluate, scorer, tmp_path, prompt):
    records = [as_question(item | {"ctx": item["ctx_a"]}) for item in ITEMS]
    records.append({"question": "The capital of France is ", "choices": ["Rome", "Paris"], "answer": 1})
    pq.write_table(pa.Table.from_pylist(records), tmp_path / "items.parquet")
    theirs = scorer.harness_choices(records, 4, prompt.replace("{question}", "{{question}}"))
    assert_the_harness_agrees(evaluate("choices", tmp_path / "items.parquet", "--template", prompt), theirs)


def test_choices_as_replies_against_transformers(gptsmith, hub_model, tmp_path):
    folder = hub_model("HuggingFaceTB/SmolLM2-135M-Instruct")
    record = {"question": "What is the capital of France?", "choices": ["Rome.", "It is Paris"], "answer": 1}
    (tmp_path / "q.jsonl").write_text(json.dumps(record))
    flags = ["--task", "choices", "--variant", "chat", "--data", tmp_path / "q.jsonl"]
    gptsmith("eval", folder, *flags, "--details", tmp_path / "details.jsonl", *FP32)
    peer, messages = TorchScorer(folder), [{"role": "user", "content": record["question"]}]
    start = peer.tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
    for choice, ours in zip(
        record["choices"], json.loads((tmp_path / "details.jsonl").read_text())["losses"], strict=True
    ):
        ending = peer.encode(choice)
        ids = torch.tensor(peer.encode(start) + ending)
        logits = peer.model(ids[None]).logits[0, -len(ending) - 1 : -1]
        loss = torch.nn.functional.cross_entropy(logits, torch.tensor(ending), reduction="sum")
        assert ours == pytest.approx(loss.item(), abs=1e-3)


def test_a_turns_end_counts_as_no_bytes(gptsmith, hub_model, tmp_path):
    (tmp_path / "chats.jsonl").write_text('{"prompt": "Is it?", "completion": "yes"}\n' * 20)
    tokenizer = hub_model("HuggingFaceTB/SmolLM2-135M-Instruct")
    gptsmith(
        "prepare", tmp_path / "chats.jsonl", "--chat", "--tokenizer", tokenizer, "--out", tmp_path / "data"
    )
    shape = ["--layers", 1, "--width", 16, "--context", 64, "--steps", 1]
    gptsmith("train", "--data", tmp_path / "data", "--out", tmp_path / "run", *shape)
    line = next(line for line in log_of(tmp_path / "run") if "val_loss" in line)
    assert line["val_bits_per_byte"] == pytest.approx(line["val_loss"] * 2 / len("yes") / math.log(2))


@pytest.mark.parametrize("name", ["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M"])
def test_scores_and_penalised_text_against_transformers(gptsmith, hub_model, name):
    folder, text = hub_model(name), " ".join(PASSAGES)
    peer = TorchScorer(folder)
    ids = torch.tensor([peer.encode(text)])
    with torch.no_grad():
        expected = peer.model(ids).logits[0, :-1].double().log_softmax(-1)
    scores = gptsmith.json("score", folder, "--text", text, "--top", 3, "--device", "cpu")
    assert scores["ids"] == ids[0].tolist()
    assert scores["logprobs"] == pytest.approx(expected.gather(1, ids[0, 1:, None])[:, 0].tolist(), abs=1e-3)
    assert [[rival["id"] for rival in row] for row in scores["top"]] == expected.topk(3).indices.tolist()

    greedy = peer.model.generate(ids, do_sample=False, repetition_penalty=1.3, max_new_tokens=40)[0]
    flags = ["--prompt", text, "--tokens", len(greedy) - ids.shape[1], "--temperature", 0, *FP32]
    ours = gptsmith("sample", folder, *flags, "--repetition-penalty", 1.3).stdout
    assert ours == peer.tokenizer.decode(greedy, clean_up_tokenization_spaces=False) + "\n"
    assert ours != gptsmith("sample", folder, *flags).stdout


def test_perplexity_against_transformers(evaluate, scorer, real_data):
    path = real_data("wikitext2-test.txt")
    result, _ = evaluate("perplexity", path, "--limit", 400, "--context", 128, "--stride", 100)
    tokens = scorer.encode(path.read_text()[:5000])[:401]
    loss = scorer.mean_loss(tokens, context=128, stride=100)
    assert result["perplexity"] == pytest.approx(math.exp(loss), rel=1e-4)
    size = len(scorer.tokenizer.decode(tokens[1:], clean_up_tokenization_spaces=False).encode())
    assert result["bits_per_byte"] == pytest.approx(loss * 400 / math.log(2) / size, rel=1e-4)


def test_divergence_against_pytorch(evaluate, scorer, hub_model, tmp_path):
    reference = hub_model("openai-community/gpt2")
    (tmp_path / "text.txt").write_text(PASSAGES[0])
    result, _ = evaluate("perplexity", tmp_path / "text.txt", "--reference", reference)
    ids = torch.tensor([scorer.encode(PASSAGES[0])[:-1]])
    with torch.no_grad():
        p, q = (each.model(ids).logits[0].log_softmax(-1) for each in (scorer, TorchScorer(reference)))
    assert result["kl_divergence"] == pytest.approx((p.exp() * (p - q)).sum(-1).mean().item(), rel=1e-3)
