"""The commands as functions."""

import inspect
import json
import pickle
import re
import subprocess
from pathlib import Path

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest


def test_every_command_is_a_function_and_every_flag_a_keyword(gs, gptsmith):
    commands = set(re.findall(r"^  (\w+) ", gptsmith("--help").stdout, re.MULTILINE)) - {"completion"}
    assert len(commands) >= 14
    for command in commands:
        flags = re.findall(r"^  --([\w-]+)", gptsmith(command, "--help").stdout, re.MULTILINE)
        keywords = {"from_" if flag == "from" else flag.replace("-", "_") for flag in flags} - {"json"}
        function = getattr(gs, command)
        assert "config" in keywords and keywords <= set(inspect.signature(function).parameters), command
        assert all(f"\n{keyword}: " in function.__doc__ for keyword in keywords)


def test_the_stubs_match(python, tmp_path):
    # nanobind's functions have no signatures, and the libraries are no modules.
    (tmp_path / "unchecked").write_text("gptsmith._core.*\ngptsmith.lib.*\n")
    arguments = ["-m", "mypy.stubtest", "gptsmith", "--allowlist", "unchecked"]
    stubtest = python(*arguments, stdout=subprocess.PIPE, cwd=tmp_path)
    output = stubtest.communicate()[0]
    assert stubtest.returncode == 0, output


def test_results_are_the_programs(gs, gptsmith, tiny_run, tiny_data, corpus, tmp_path):
    for ours, arguments in [
        (
            gs.plan(from_=tiny_run, memory_budget="1GiB"),
            ["plan", "--from", tiny_run, "--memory-budget", "1GiB"],
        ),
        (gs.inspect(tiny_run), ["inspect", tiny_run]),
        (gs.tokenize(corpus, tokenizer="bytes"), ["tokenize", corpus, "--tokenizer", "bytes"]),
        (gs.score(tiny_run, text="A fox", top=2), ["score", tiny_run, "--text", "A fox", "--top", 2]),
    ]:
        assert ours == gptsmith.json(*arguments)
    ours = gs.sample(tiny_run, prompt="A", tokens=np.int64(40), stop=["\n", "\\n"])["samples"]
    assert (
        ours == gptsmith.json("sample", tiny_run, "--prompt", "A", "--tokens", 40, "--stop", r"\n")["samples"]
    )
    assert gs.eval(tiny_run, task="loss", data=tiny_data)["loss"] < 1
    assert gs.merge([tiny_run, tiny_run], out=tmp_path / "merged")["weights"] == [0.5, 0.5]
    assert gs.export(tiny_run, out=tmp_path / "model.gguf")["format"] == "gguf"
    assert Path(gs.report(tiny_run, out=tmp_path / "page.html")["report"]).exists()
    assert gs.bench(from_=tiny_run, batch_tokens=64, steps=1)["tokens_per_s"] > 0


def test_prepare_takes_records_as_it_takes_their_file(gs, tmp_path):
    texts = [f"{n} and one make {n + 1}. é" for n in range(300)]
    (tmp_path / "texts.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    pyarrow.parquet.write_table(pyarrow.table({"text": texts}), tmp_path / "texts.parquet")
    sources = [
        [tmp_path / "texts.jsonl"],
        tmp_path.glob("*.parquet"),
        texts,
        iter(texts),
        ({"text": np.str_(text), "id": np.arange(2), "note": float("nan")} for text in texts),
    ]
    shards = set()
    for index, source in enumerate(sources):
        out = tmp_path / f"data-{index}"
        assert gs.prepare(source, out=out, tokenizer="bytes")["documents"] == 300
        shards.add((out / "train_000000.npy").read_bytes())
    assert len(shards) == 1 and not list(tmp_path.glob("gptsmith-*"))
    chats = [
        {"messages": [{"role": "user", "content": text}, {"role": "assistant", "content": "So."}]}
        for text in texts
    ]
    assert (
        gs.prepare(chats, val=chats[:3], chat=True, out=tmp_path / "chats", tokenizer="bytes")["val_tokens"]
        > 0
    )


@pytest.mark.parametrize(
    ("settings", "keyword", "words"),
    [
        ({"min_lr": -1}, "min_lr", "min_lr: "),
        ({"minlr": 1}, "minlr", "did you mean min_lr?"),
        ({"steps": 2, "epochs": 1}, "steps", "not both"),
        ({"layers": 10**5000}, "layers", "too large"),
        ({"layers": [1, 2]}, "layers", "one value"),
        ({"layers": object()}, "layers", "cannot be"),
        ({"lr": float("nan")}, "lr", "nan"),
        ({"from_": "a\0b"}, "from_", "null"),
        ({"from_": "\ud800"}, "from_", "surrogates"),
        ({"kv_heads": 1}, "kv_heads", 'arch="llama"'),
    ],
)
def test_bad_input_names_its_keyword(gs, settings, keyword, words):
    with pytest.raises(gs.InputError, match=re.escape(words)) as caught:
        gs.plan(**settings)
    assert isinstance(caught.value, ValueError)
    assert pickle.loads(pickle.dumps(caught.value)).keyword == keyword


def test_bad_records_and_missing_text_are_refused(gs, tiny_run, tmp_path):
    for source, words in [
        (["novls/"], "novls"),
        (["a b", 3], "record 2 is a int"),
        ({"train": []}, "one split"),
    ]:
        with pytest.raises(gs.InputError, match=words):
            gs.prepare(source, out=tmp_path / "data", tokenizer="bytes")
    assert not list(tmp_path.glob("gptsmith-*"))
    with pytest.raises(gs.InputError, match="text is required"):
        gs.score(tiny_run)
    with pytest.raises(gs.InputError, match="standard input"):
        gs.tokenize("-")


@pytest.mark.filterwarnings("ignore")
def test_no_value_of_any_keyword_crashes(gs, tiny_run):
    for value in [-1, 2**63, 1e308, "", "\udcff", [], [[]], {1: 2}, b"x", True, np.zeros((2, 2))]:
        for keyword in set(inspect.signature(gs.plan).parameters) - {"progress"}:
            try:
                assert "fits" in gs.plan(**{"from_": tiny_run, keyword: value})
            except gs.Error as error:
                assert str(error)


def test_warnings_point_at_the_caller_and_progress_can_be_switched_off(gs, small, tmp_path, capfd):
    with pytest.warns(gs.GptsmithWarning, match="muon_scale") as heard:
        gs.train(**small, steps=2, muon_scale=1, out=tmp_path / "loud")
    assert heard[0].filename == __file__
    assert "validation loss" in capfd.readouterr().err
    gs.train(**small, steps=2, out=tmp_path / "quiet", progress=False)
    assert capfd.readouterr() == ("", "")
