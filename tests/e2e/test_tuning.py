"""LoRA, DPO and distillation, as users meet them."""

import json
import math
import shutil
import signal
import subprocess

import pytest
from e2e.runs import await_line, bits_of, events_of, flip_byte, history_of, log_of

ANIMALS = ["the cat", "a fox", "an old crow", "the miller", "her brother", "the tide"]
SHORT = ["--steps", 12, "--context", 64, "--batch-tokens", 512, "--lr", 0.003, "--device", "cpu"]


def write_records(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def losses_of(run, key="loss"):
    return [line[key] for line in log_of(run) if key in line]


@pytest.fixture(scope="module")
def pairs_file(tmp_path_factory):
    records = [
        {"prompt": one.capitalize(), "chosen": f" greets {other}.", "rejected": f" forgets {other}."}
        for one in ANIMALS
        for other in ANIMALS
    ]
    return write_records(tmp_path_factory.mktemp("pairs") / "pairs.jsonl", records)


@pytest.fixture(scope="module")
def pairs(gptsmith, tiny_run, pairs_file):
    folder = pairs_file.parent / "data"
    gptsmith(
        "prepare",
        pairs_file,
        "--preferences",
        "--tokenizer",
        tiny_run,
        "--val-fraction",
        0.2,
        "--out",
        folder,
    )
    return folder


@pytest.fixture(scope="module")
def base(gptsmith, tiny_data, tmp_path_factory):
    """In bf16, and wide enough for q8."""
    folder = tmp_path_factory.mktemp("base")
    shape = ["--layers", 2, "--heads", 2, "--width", 64]
    gptsmith("train", "--data", tiny_data, *shape, *SHORT, "--steps", 60, "--out", folder / "run")
    gptsmith("export", folder / "run", "--out", folder / "model", "--dtype", "bf16")
    return folder / "model"


@pytest.fixture(scope="module")
def adapted(gptsmith, base, tiny_data, tmp_path_factory):
    run = tmp_path_factory.mktemp("adapted")
    gptsmith(
        "train", "--data", tiny_data, "--from", base, "--lora", 4, *SHORT, "--save-every", 6, "--out", run
    )
    return run


@pytest.fixture
def methods(base, tiny_data, tiny_run, pairs):
    text = ["--data", tiny_data, "--from", base]
    return {
        "lora": [*text, "--lora", 4, "--ema", 0.5, "--dropout", 0.1],
        "lora-q8": [*text, "--lora", 3, "--base-weights", "q8", "--optimizer", "muon"],
        "dpo": ["--data", pairs, "--from", base],
        "dpo-lora": ["--data", pairs, "--from", base, "--lora", 4, "--lora-targets", "c_fc"],
        "teacher": [
            "--data",
            tiny_data,
            "--teacher",
            tiny_run,
            "--arch",
            "llama",
            "--layers",
            1,
            "--width",
            16,
            "--heads",
            2,
        ],
    }


@pytest.mark.parametrize("method", ["lora", "lora-q8", "dpo", "dpo-lora", "teacher"])
def test_bits_are_equal_across_threads_recomputation_ranks_and_resume(gptsmith, methods, tmp_path, method):
    flags = ["train", *methods[method], *SHORT, "--lanes", 2, "--micro-batch", 1]
    run, other = tmp_path / "run", tmp_path / "other"
    gptsmith(*flags, "--out", run, "--threads", 1)
    gptsmith(*flags, "--out", other, "--stop-at", 5, "--ranks", 2, "--recompute", "full")
    gptsmith("train", "--out", other, "--resume", "--threads", 3, "--recompute", "selective")
    assert (bits_of(other), history_of(other)) == (bits_of(run), history_of(run))
    assert gptsmith.json("plan", "--out", run)["fits"]
    assert "no fault found" in gptsmith("inspect", run).stdout


@pytest.mark.parametrize("method", ["lora", "dpo-lora", "teacher"])
def test_the_gpu_resumes_exactly_and_follows_the_cpu(emulated, methods, tmp_path, method):
    flags = ["train", *methods[method], "--steps", 3, "--context", 32, "--batch-tokens", 64, "--lr", 0.003]
    flags += ["--eval-every", 0, "--sample-every", 0]
    emulated(*flags, "--out", tmp_path / "cpu", "--device", "cpu", "--precision", "fp32")
    emulated(*flags, "--out", tmp_path / "whole")
    assert "Emulated GPU" in emulated(*flags, "--out", tmp_path / "cut", "--stop-at", 1).stderr
    emulated("train", "--out", tmp_path / "cut", "--resume", "--recompute", "full")
    assert bits_of(tmp_path / "cut") == bits_of(tmp_path / "whole")
    for key in ("loss", "grad_norm"):
        assert losses_of(tmp_path / "whole", key) == pytest.approx(losses_of(tmp_path / "cpu", key), rel=0.05)


def test_adapters_serve_as_a_model_everywhere(gptsmith, adapted, base, tiny_data, tmp_path):
    def loss_of(model):
        return gptsmith.json("eval", model, "--task", "loss", "--data", tiny_data, "--precision", "fp32")[
            "loss"
        ]

    assert not (adapted / "latest/model.safetensors").exists()
    gptsmith("export", adapted, "--out", tmp_path / "whole")
    gptsmith("export", adapted, "--out", tmp_path / "model.gguf")
    gptsmith("merge", adapted, adapted / "latest", "--out", tmp_path / "merged")
    assert loss_of(adapted) == loss_of(tmp_path / "whole") == loss_of(tmp_path / "merged") != loss_of(base)
    assert loss_of(adapted) == pytest.approx(losses_of(adapted, "val_loss")[-1], abs=0.01)
    greedy = ["--temperature", 0, "--tokens", 30]
    assert (
        gptsmith("sample", adapted, *greedy).stdout == gptsmith("sample", tmp_path / "whole", *greedy).stdout
    )
    assert gptsmith.json("inspect", adapted)["model"]["base"] == str(base)
    assert gptsmith.json("bench", "--from", base, "--lora", 4, "--steps", 1)["tokens_per_s"] > 0
    gptsmith("report", adapted, "--out", tmp_path / "report.html")
    assert "cannot be read" not in (tmp_path / "report.html").read_text()

    for name, flags in {"further": ["--lora", 4], "all": []}.items():
        gptsmith("train", "--data", tiny_data, "--from", adapted, *flags, *SHORT, "--out", tmp_path / name)
        assert losses_of(tmp_path / name, "val_loss")[0] == pytest.approx(loss_of(adapted), abs=0.01)
    assert "--lora 4" in gptsmith.refuses("plan", "--from", adapted, "--lora", 8)


def test_a_changed_or_missing_base_is_noticed(gptsmith, base, tiny_data, tmp_path):
    own, run = shutil.copytree(base, tmp_path / "base"), tmp_path / "run"
    gptsmith("train", "--data", tiny_data, "--from", own, "--lora", 4, *SHORT, "--stop-at", 2, "--out", run)
    before = bits_of(run)
    flip_byte(own / "model.safetensors")
    for command in (
        ["sample", run],
        ["train", "--out", run, "--resume"],
        ["export", run, "--out", tmp_path / "x"],
    ):
        assert "base has changed" in gptsmith.refuses(*command)
    shutil.rmtree(own)
    for command in (["sample", run], ["train", "--out", run, "--resume"]):
        assert str(own) in gptsmith.refuses(*command)
    assert bits_of(run) == before
    own.symlink_to(base)
    gptsmith("train", "--out", run, "--resume", "--stop-at", 4)
    own.unlink()
    (run / "base").symlink_to(base)
    gptsmith("sample", run / "checkpoints/step-000002")
    assert gptsmith.json("train", "--out", run, "--resume")["step"] == 12


def test_adapters_outlive_the_run_that_their_base_came_from(gptsmith, tiny_run, tiny_data, tmp_path):
    source, run = shutil.copytree(tiny_run, tmp_path / "source", symlinks=True), tmp_path / "run"
    flags = ["--lora", 4, *SHORT, "--ema", 0.5, "--schedule", "wsd", "--stop-at", 4]
    gptsmith("train", "--data", tiny_data, "--from", source, *flags, "--out", run)
    shutil.rmtree(source)
    run = run.rename(tmp_path / "moved")
    gptsmith("sample", run / "ema")
    gptsmith("train", "--branch", run / "latest", "--out", tmp_path / "branch")
    assert gptsmith.json("train", "--out", run, "--resume")["step"] == 12
    shutil.rmtree(run)
    assert "no fault found" in gptsmith("inspect", tmp_path / "branch").stdout


def test_another_teacher_is_not_taken_for_divergence(gptsmith, train, tiny_run, tmp_path):
    train(tmp_path / "untrained", "--steps", 1, "--lr", 1e-6)
    train(tmp_path / "run", "--teacher", tmp_path / "untrained", "--steps", 160, "--stop-at", 150)
    change = ["--teacher", tiny_run, "--allow-change", "teacher"]
    assert gptsmith.json("train", "--out", tmp_path / "run", "--resume", *change)["health"] == "healthy"
    assert set(events_of(tmp_path / "run")) == {"resume", "change"}


def test_a_changed_teacher_is_noticed(gptsmith, train, base, tmp_path):
    teacher, run = shutil.copytree(base, tmp_path / "teacher"), tmp_path / "run"
    train(run, "--teacher", teacher, "--steps", 4, "--stop-at", 2)
    flip_byte(teacher / "model.safetensors")
    assert "teacher" in gptsmith.refuses("train", "--out", run, "--resume")
    assert gptsmith.json("train", "--out", run, "--resume", "--allow-change", "teacher")["step"] == 4


def test_a_budget_may_put_the_base_in_8_bits(gptsmith, tmp_path):
    shape = {
        "hidden_size": 2048,
        "intermediate_size": 8192,
        "num_hidden_layers": 24,
        "num_attention_heads": 32,
    }
    config = {"model_type": "llama", "vocab_size": 49152, "tie_word_embeddings": True, "dtype": "bfloat16"}
    (tmp_path / "config.json").write_text(json.dumps(shape | config))
    plan = [
        "plan",
        "--from",
        tmp_path,
        "--lora",
        16,
        "--context",
        512,
        "--device",
        "cpu",
        "--threads",
        2,
        "--json",
    ]
    for budget, weights in (("4GiB", "stored"), ("3GiB", "q8")):
        result = gptsmith(*plan, "--memory-budget", budget)
        assert [json.loads(result.stdout)[key] for key in ("fits", "base_weights")] == [True, weights]
        assert ("8 bits" in result.stderr) == (weights == "q8")
    forbidden = gptsmith(*plan, "--memory-budget", "3GiB", "--base-weights", "stored", status=None)
    assert not json.loads(forbidden.stdout)["fits"]


@pytest.mark.parametrize("flags", [[], ["--lora", 4], ["--lora", 4, "--base-weights", "q8"]], ids=str)
def test_dpo_starts_at_ln_2_and_learns_the_preference(gptsmith, base, pairs, tmp_path, flags):
    gptsmith("train", "--data", pairs, "--from", base, *flags, *SHORT, "--out", tmp_path)
    assert losses_of(tmp_path)[0] == pytest.approx(math.log(2), abs=1e-6)
    assert losses_of(tmp_path, "val_accuracy")[-1] == 1
    assert losses_of(tmp_path, "reward_chosen")[-1] > losses_of(tmp_path, "reward_rejected")[-1]
    assert "Margin of the rewards" in (tmp_path / "report.html").read_text()
    scores = gptsmith.json("eval", tmp_path, "--task", "preferences", "--data", pairs, "--reference", base)
    assert scores["acc"] == 1
    assert scores["margin"] == pytest.approx(losses_of(tmp_path, "val_margin")[-1], abs=0.02)


def test_the_reference_is_scored_once_and_again_only_if_that_is_lost(gptsmith, base, pairs, tmp_path):
    reference, run, whole = (
        shutil.copytree(base, tmp_path / "reference"),
        tmp_path / "run",
        tmp_path / "whole",
    )
    flags = ["train", "--data", pairs, "--from", base, "--reference", reference, *SHORT]
    gptsmith(*flags, "--out", whole)
    gptsmith(*flags, "--out", run, "--stop-at", 3)
    flip_byte(run / "reference.json")
    assert "Computing it again" in gptsmith("train", "--out", run, "--resume", "--stop-at", 6).stderr
    shutil.rmtree(reference)
    gptsmith("train", "--out", run, "--resume")
    assert bits_of(run) == bits_of(whole)


def test_a_wrong_or_changed_reference_is_refused_and_a_branch_needs_none(gptsmith, base, pairs, tmp_path):
    reference, run = shutil.copytree(base, tmp_path / "reference"), tmp_path / "run"
    flags = ["--data", pairs, "--from", base, "--reference", reference, *SHORT, "--schedule", "wsd"]
    gptsmith("train", *flags, "--out", run, "--stop-at", 3)
    settings = (run / "config.toml").read_text()
    gptsmith.refuses("train", "--out", run, "--resume", "--reference", pairs, "--allow-change", "reference")
    assert (run / "config.toml").read_text() == settings
    flip_byte(reference / "model.safetensors")
    gptsmith("train", "--branch", run / "latest", "--out", tmp_path / "branch")
    other = tmp_path / "other"
    source = write_records(tmp_path / "more.jsonl", [{"prompt": "a", "chosen": "b", "rejected": "c"}] * 9)
    gptsmith("prepare", source, "--preferences", "--tokenizer", base, "--out", other)
    assert "has changed" in gptsmith.refuses(
        "train", "--out", run, "--resume", "--data", other, "--allow-change", "data"
    )


def test_scoring_the_reference_can_be_interrupted(gptsmith, base, pairs_file, tmp_path):
    (tmp_path / "many.jsonl").write_text(pairs_file.read_text() * 150)
    gptsmith(
        "prepare", tmp_path / "many.jsonl", "--preferences", "--tokenizer", base, "--out", tmp_path / "data"
    )
    flags = [
        "train",
        "--data",
        tmp_path / "data",
        "--from",
        base,
        *SHORT,
        "--threads",
        1,
        "--resume",
        "--out",
    ]
    with subprocess.Popen(
        gptsmith.command(*flags, tmp_path / "run"), stderr=subprocess.PIPE, text=True
    ) as process:
        await_line(process, "memory")
        while not (tmp_path / "run/config.toml").exists():
            assert process.poll() is None
        process.send_signal(signal.SIGTERM)
        assert "scoring the reference" in process.communicate()[1]
    assert process.returncode == 128 + signal.SIGTERM
    for name in ("run", "whole"):
        gptsmith(*flags, tmp_path / name)
    assert bits_of(tmp_path / "run") == bits_of(tmp_path / "whole")


def test_a_file_of_pairs_scores_as_its_data_folder_does(gptsmith, base, pairs_file, tmp_path):
    gptsmith(
        "prepare", pairs_file, "--val", pairs_file, "--preferences", "--tokenizer", base, "--out", tmp_path
    )
    one, other = (
        gptsmith.json("eval", base, "--task", "preferences", "--data", data)
        for data in (pairs_file, tmp_path)
    )
    assert (one["items"], one["acc"], one["margin"]) == (36, other["acc"], pytest.approx(other["margin"]))


def test_a_margins_interval_may_reach_below_zero(gptsmith, base, tmp_path):
    both_ways = [{"prompt": "A fox", "chosen": one, "rejected": other} for one, other in ("ax", "xa")]
    scores = gptsmith.json(
        "eval", base, "--task", "preferences", "--data", write_records(tmp_path / "pairs.jsonl", both_ways)
    )
    low, high = scores["margin_interval"]
    assert low == pytest.approx(-high) and low < 0


def says(role, content):
    return {"role": role, "content": content}


ASKED, GOOD, BAD = [says("user", "Who?")], [says("assistant", "The cat")], [says("assistant", "A fox")]
FORMS = {
    "whole chats": {"chosen": ASKED + GOOD, "rejected": ASKED + BAD},
    "UltraFeedback": {"prompt": "Who?", "chosen": ASKED + GOOD, "rejected": ASKED + BAD},
    "Orca": {"system": "", "question": "Who?", "chosen": "The cat", "rejected": "A fox"},
    "Alpaca": {"instruction": "Who?", "input": "", "chosen": "The cat", "rejected": "A fox"},
    "ShareGPT": {
        "conversations": [{"from": "human", "value": "Who?"}],
        "chosen": {"from": "gpt", "value": "The cat"},
        "rejected": {"from": "gpt", "value": "A fox"},
    },
    "OpenAI": {"input": {"messages": ASKED}, "preferred_output": GOOD, "non_preferred_output": BAD},
    "replies as strings": {"prompt": ASKED, "chosen": "The cat", "rejected": "A fox"},
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_a_pair_gives_the_same_tokens(gptsmith, tmp_path, form):
    def shards_of(name, record):
        source = write_records(tmp_path / f"{name}.jsonl", [record] * 10)
        gptsmith("prepare", source, "--preferences", "--tokenizer", "bytes", "--out", tmp_path / name)
        return {path.name: path.read_bytes() for path in (tmp_path / name).glob("*.npy")}

    assert shards_of("form", FORMS[form]) == shards_of(
        "plain", {"prompt": ASKED, "chosen": GOOD, "rejected": BAD}
    )


def test_useless_pairs_are_counted_and_left_out(gptsmith, base, pairs_file, tmp_path):
    useless = [{"prompt": "a", "chosen": "b", "rejected": rejected} for rejected in ("b", "b", "", None)]
    more = write_records(
        tmp_path / "more.jsonl", [*useless, {"prompt": "a" * 70, "chosen": "b", "rejected": "c"}]
    )
    data = tmp_path / "data"
    prepared = gptsmith(
        "prepare", pairs_file, more, "--val", pairs_file, "--preferences", "--tokenizer", base, "--out", data
    )
    assert "2 records" in prepared.stderr and "identical" in prepared.stderr and "reply" in prepared.stderr
    trained = gptsmith("train", "--data", data, "--from", base, *SHORT, "--out", tmp_path / "run")
    assert (
        "36 pairs" in trained.stderr and "1 left out because the prompt fills the context" in trained.stderr
    )


def test_a_student_learns_the_text_from_its_teacher(train, tiny_run, tmp_path):
    train(tmp_path, "--teacher", tiny_run, "--steps", 100)
    assert losses_of(tmp_path)[-1] < losses_of(tmp_path)[0] / 2
    assert losses_of(tmp_path, "val_loss")[-1] < math.log(257) / 2


def test_what_cannot_work_is_refused(gptsmith, base, corpus, pairs, tiny_data, tmp_path):
    def refusal(data, *flags):
        return gptsmith.refuses("train", "--data", data, "--out", tmp_path / "run", *flags)

    gptsmith("prepare", corpus, "--tokenizer", "bpe:270", "--out", tmp_path / "other")
    assert "vocabulary" in refusal(tmp_path / "other", "--teacher", base)
    assert "--context 64" in refusal(tiny_data, "--teacher", base, "--context", 128)
    assert "--from" in refusal(tiny_data, "--lora", 4)
    assert "c_attn" in refusal(tiny_data, "--from", base, "--lora", 4, "--lora-targets", "q_proj")
    assert "--from" in refusal(pairs)
    assert "--teacher" in refusal(pairs, "--from", base, "--teacher", base)
    assert "--context" in refusal(pairs, "--from", base, "--context", 4)
    assert "--preferences" in gptsmith.refuses("eval", base, "--task", "preferences", "--data", tiny_data)
    chats = write_records(tmp_path / "chats.jsonl", [{"prompt": "a", "completion": "b"}])
    assert '"rejected"' in gptsmith.refuses(
        "prepare", chats, "--preferences", "--tokenizer", base, "--out", tmp_path / "x"
    )
    assert not (tmp_path / "run/checkpoints").exists()
