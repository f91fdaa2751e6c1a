"""Today's program beside the last release's, which `make test-release` builds: bits, plans and interface."""

import json
import os
import random
import re
from pathlib import Path

import pytest
from conftest import Program
from e2e.runs import history_of

SHAPE = ["--layers", 4, "--heads", 2, "--width", 64, "--context", 48, "--batch-tokens", 384]
RUN = [*SHAPE, "--steps", 50, "--lr", 0.005, "--eval-every", 25, "--sample-every", 25, "--device", "cpu"]
VARIANTS = {
    "plain": [],
    "dropout": ["--dropout", 0.1, "--micro-batch", 3],
    "selective": ["--recompute", "selective", "--dropout", 0.1],
    "full": ["--recompute", "full", "--optimizer-state", "bf16"],
    "sqrt": ["--recompute", "sqrt", "--ema", 0.9],
    "by layer": ["--recompute", "full:1,inputs:1,selective:1,none:1"],
    "two ranks": ["--ranks", 2],
    "chat": [],
}
BARS = {"fp32": 1e-5, "int16": 1e-3, "bf16": 1e-2}  # Those of the operation suite.
COMMANDS = [
    "prepare",
    "tokenize",
    "train",
    "plan",
    "bench",
    "report",
    "sample",
    "eval",
    "chat",
    "export",
    "inspect",
    "merge",
    "completion",
]


@pytest.fixture(scope="session")
def release():
    return Program(Path(os.environ["GPTSMITH_RELEASE"]))


@pytest.fixture(scope="session")
def inputs(release, tmp_path_factory):
    """Text and conversations, and the data folders and the run that the release makes of them."""
    folder = tmp_path_factory.mktemp("inputs")
    choose = random.Random(0).choice
    words = ["tide", "crow", "mill", "fox", "reed", "salt"]
    (folder / "text.txt").write_text(" ".join(choose(words) for _ in range(12000)))
    with (folder / "chat.jsonl").open("w") as file:
        for _ in range(600):
            turns = [{"role": role, "content": choose(words)} for role in ("user", "assistant")]
            print(json.dumps({"messages": turns}), file=file)
    release("prepare", folder / "text.txt", "--out", folder / "text", "--tokenizer", "bytes")
    release("prepare", folder / "chat.jsonl", "--chat", "--out", folder / "chat", "--tokenizer", "bytes")
    release("train", "--data", folder / "text", "--out", folder / "run", *RUN)
    return folder


def files_of(run):
    """The state names the kernels' revision, which may grow, and has health. The checksums cover it."""
    files = {str(path.relative_to(run)): path.read_bytes() for path in (run / "latest").rglob("*.*")}
    del files["latest/checksums.json"]
    files["latest/state.json"] = json.loads(
        re.sub(rb" kernel revision \d+,", b"", files["latest/state.json"])
    )
    files["latest/state.json"].pop("health", None)
    # The order and spacing of its keys mean nothing.
    return files | {name: json.loads(files[name]) for name in files if name.endswith("tokenizer_config.json")}


def losses_of(run):
    return [line[key] for line in history_of(run) for key in ("loss", "val_loss") if key in line]


def without_additions(new, old):
    """An object may gain keys, and so may those in a list."""
    if isinstance(old, dict) and old:
        return {key: new[key] for key in old}
    if not (isinstance(old, list) and old and isinstance(old[0], dict)):
        return new
    return [{key: ours[key] for key in theirs} for ours, theirs in zip(new, old, strict=True)]


def keys_of(value):
    if isinstance(value, dict):
        return {(key, *rest) for key, inner in value.items() for rest in keys_of(inner) | {()}}
    return keys_of(value[0]) if isinstance(value, list) and value else set()


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("optimizer", ["adamw", "muon"])
@pytest.mark.parametrize("precision", ["fp32", "int16", "bf16"])
def test_fifty_steps_give_the_same_checkpoint(
    gptsmith, release, inputs, tmp_path, precision, optimizer, variant
):
    data = inputs / ("chat" if variant == "chat" else "text")
    flags = [*RUN, "--precision", precision, "--optimizer", optimizer, "--threads", 1, *VARIANTS[variant]]
    release("train", "--data", data, "--out", tmp_path / "old", *flags)
    gptsmith("train", "--data", data, "--out", tmp_path / "new", *flags)
    # Kernel revision 2 rounds the head otherwise in 16 bits, and sums over the scored tokens alone. Training
    # amplifies last bits, so there it is the first ten steps that are compared.
    if precision != "fp32" or variant == "chat":
        old, new = (losses_of(tmp_path / name)[:10] for name in ("old", "new"))
        assert new == pytest.approx(old, rel=BARS[precision])
        return
    assert files_of(tmp_path / "new") == files_of(tmp_path / "old")
    old = history_of(tmp_path / "old")
    assert without_additions(history_of(tmp_path / "new"), old) == old


@pytest.mark.parametrize(
    "flags", [["--time", 2, "--eval-every", 50], ["--epochs", 0.5], ["--from", "run", "--steps", 3]]
)
def test_what_is_left_out_is_filled_in_alike(gptsmith, release, inputs, tmp_path, flags):
    """But for how often a short timed run validates."""
    for program, name in ((release, "old"), (gptsmith, "new")):
        given = ["--data", "text", "--out", tmp_path / name, "--stop-at", 2, "--precision", "fp32"]
        program("train", *given, *flags, cwd=inputs)
    assert files_of(tmp_path / "new") == files_of(tmp_path / "old")


@pytest.mark.parametrize("optimizer", ["adamw", "muon"])
def test_a_run_of_the_release_goes_on_to_its_bits(gptsmith, release, inputs, tmp_path, optimizer):
    flags = ["--data", inputs / "text", *RUN, "--optimizer", optimizer, "--dropout", 0.1, "--ema", 0.9]
    flags += ["--precision", "fp32"]
    release("train", "--out", tmp_path / "whole", *flags)
    release("train", "--out", tmp_path / "cut", *flags, "--stop-at", 20)
    gptsmith("train", "--out", tmp_path / "cut", "--resume")
    assert files_of(tmp_path / "cut") == files_of(tmp_path / "whole")


def test_what_the_release_skipped_stays_skipped(gptsmith, release, inputs, tmp_path):
    text, foreign = (inputs / "text.txt").read_text(), "мельник видит лису, а лиса ждёт прилива. " * 6
    (tmp_path / "text.txt").write_text(text[:30_000] + foreign + text[:20_000] + foreign * 2 + text)
    release("prepare", tmp_path / "text.txt", "--out", tmp_path / "data", "--tokenizer", "bytes")
    train = ["train", "--data", tmp_path / "data", *RUN, "--steps", 200, "--shuffle", "none", "--resume"]
    train += ["--out", tmp_path / "run"]
    release(*train, "--stop-at", 100)
    skips = json.loads((tmp_path / "run/latest/state.json").read_text())["guards"]["skips"]
    assert skips
    assert gptsmith.json("inspect", tmp_path / "run")["health"] == "unknown"
    assert "is hard" in gptsmith(*train).stderr
    state = json.loads((tmp_path / "run/latest/state.json").read_text())
    assert (state["guards"]["skips"], state["health"]["verdict"]) == (skips, "healthy")
    assert state["settled_batch"] > skips[-1]
    assert release.json("inspect", tmp_path / "run")["resume_step"] == 200


def test_a_run_of_the_release_keeps_its_precision_and_hears_once_of_new_kernels(
    gptsmith, inputs, release, tmp_path
):
    def precision_of(run):
        return re.search(r"^precision = .*", (run / "config.toml").read_text(), re.MULTILINE)[0]

    release("train", "--data", inputs / "text", "--out", tmp_path, *RUN, "--stop-at", 20)
    resume = ["train", "--out", tmp_path, "--resume"]
    assert gptsmith(*resume, "--stop-at", 30).stderr.count("last bits may differ") == 1
    assert "last bits" not in gptsmith(*resume).stderr
    assert precision_of(tmp_path) == precision_of(inputs / "run")
    assert losses_of(tmp_path) == pytest.approx(losses_of(inputs / "run"), rel=BARS["int16"])


@pytest.mark.parametrize("size", ["gpt2", "gpt2-xl"])
@pytest.mark.parametrize(
    "flags",
    [
        ["--precision", "fp32"],
        ["--precision", "int16", "--optimizer", "muon"],
        ["--precision", "bf16", "--dropout", 0.1, "--ranks", 2],
        ["--device", "cuda", "--optimizer", "muon"],
    ],
)
@pytest.mark.parametrize("micro_batch", [1, 4])
def test_a_plan_needs_no_more_memory(gptsmith, release, size, flags, micro_batch):
    arguments = ["plan", "--size", size, "--micro-batch", micro_batch, "--memory-budget", "1TiB", *flags]
    old, new = release.json(*arguments), gptsmith.json(*arguments)
    assert new["parameters"] == old["parameters"]
    # On a CPU, the head gathers a chunk of scored rows, and in integers keeps its logits' column sums.
    head = 0 if "cuda" in flags else 4 * 1024 * {"gpt2": 768, "gpt2-xl": 1600}[size] + 2**15
    head += 4 * 50304 * (4 * micro_batch + 2) if "int16" in flags else 0
    for level, before in old["levels"].items():
        assert new["levels"][level]["total_bytes"] <= before["total_bytes"] + head, level


@pytest.mark.parametrize("command", COMMANDS)
def test_every_flag_is_still_offered(gptsmith, release, command):
    def flags_of(program):
        return set(re.findall(r"^  (--[a-z0-9-]+)", program(command, "--help").stdout, re.MULTILINE))

    assert flags_of(release) and flags_of(release) <= flags_of(gptsmith)


@pytest.mark.parametrize(
    "arguments",
    [
        "prepare text.txt --out OUT --tokenizer bpe:280",
        "tokenize text.txt --tokenizer bytes",
        "train --data text --out OUT --steps 2 --layers 1 --width 16 --context 16 --precision fp32",
        "plan --data text --time 1m --memory-budget 1GiB --precision int16",
        "bench --layers 1 --width 16 --context 16 --vocab 100 --profile --precision fp32",
        "report run --out OUT",
        "sample run --tokens 70 --samples 18 --prompt fox",
        "sample run --weights q8",
        "eval run --task loss --data text --reference run/best --batch-tokens 100",
        "eval run --task perplexity --data text.txt --stride 20 --limit 999",
        "chat run --tokens 9",
        "export run --out OUT --dtype bf16",
        "export run --out OUT --format gguf --dtype q8_0",
        "inspect run",
        "inspect run/latest",
        "inspect run --step 3",
        "inspect text",
        "merge run run/best --greedy --data text --out OUT",
    ],
)
def test_a_command_gives_the_same_result(gptsmith, release, inputs, tmp_path, arguments):
    def result_of(program, name):
        words = [tmp_path / name if word == "OUT" else word for word in arguments.split()]
        return program.json(*words, cwd=inputs, input="fox\nreed\n")

    old, new = result_of(release, "old"), result_of(gptsmith, "new")
    assert keys_of(old) <= keys_of(new)
    # Sizes of memory may shrink, and times and places differ.
    varying = re.compile(
        r".*(_s|_bytes|_mib|gflops)|seconds|goodput|profile|levels|largest_.*|path|report|checkpoint"
    )
    steady = [key for key in old if not varying.fullmatch(key)]
    assert {key: without_additions(new[key], old[key]) for key in steady} == {key: old[key] for key in steady}


@pytest.mark.parametrize(
    "arguments",
    [
        "train --data text",
        "train --data text --out run",
        "train --out run --resume --lr 1",
        "train --out run --resume --width 128",
        "train --data text --out OUT --steps 1 --epochs 1",
        "train --data text --out OUT --context 10 --batch-tokens 15",
        "train --data text --out OUT --stpes 3",
        "train --data missing --out OUT",
        "plan --size gpt3",
        "bench --width 100 --heads 3",
        "sample run --top-p 2",
        "eval run --task loss --data text --context 4096",
        "export run --out OUT --dtype q8_0",
        "merge run --out OUT",
    ],
)
def test_a_refusal_names_the_same_flags(gptsmith, release, inputs, tmp_path, arguments):
    words = [tmp_path / "out" if word == "OUT" else word for word in arguments.split()]
    old, new = (re.findall(r"--[a-z-]+", each.refuses(*words, cwd=inputs)) for each in (release, gptsmith))
    assert new == old
