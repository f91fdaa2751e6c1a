"""From conversations to an assistant, and on to its exports."""

import json
import os
import struct

import numpy as np
import pytest
from e2e.runs import log_of
from e2e.terminal import Terminal

ANSWERS = {"cat": "meow", "dog": "woof woof", "owl": "hoo é", "esc": "\x1b[2J"}
GREEDY = ("--temperature", 0)


@pytest.fixture(scope="module")
def assistant(gptsmith, tiny_run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("assistant")
    records = [{"prompt": prompt, "completion": answer} for prompt, answer in ANSWERS.items()]
    (folder / "chats.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records * 50))
    gptsmith("prepare", folder / "chats.jsonl", "--chat", "--tokenizer", tiny_run, "--out", folder / "data")
    length = ["--steps", 300, "--lr", 0.005, "--batch-tokens", 512]
    gptsmith("train", "--from", tiny_run, "--data", folder / "data", "--out", folder / "run", *length)
    return folder / "run"


def test_a_fine_tuned_model_answers_and_stops_on_a_pipe(gptsmith, assistant):
    result = gptsmith("chat", assistant, *GREEDY, input="\ufeffcat\r\n\n/reset\nowl\n/reset\ndog")
    assert result.stdout == "meow\nhoo é\nwoof woof\n"
    assert result.stderr == ""
    assert gptsmith("chat", assistant, *GREEDY, input="cat\n/quit\ndog".encode("utf-16")).stdout == b"meow\n"
    reply = gptsmith.json("chat", assistant, *GREEDY, input="dog\n")["messages"][-1]
    assert reply == {"role": "assistant", "content": "woof woof", "ended": True}


def test_an_unknown_command_is_not_sent_unless_its_slash_is_doubled(gptsmith, assistant):
    result = gptsmith("chat", assistant, *GREEDY, "--json", input="/save\n//save\n")
    assert "/save is no command" in result.stderr
    said = [turn["content"] for turn in json.loads(result.stdout)["messages"] if turn["role"] == "user"]
    assert said == ["/save"]


def test_a_chat_runs_samples_are_replies(gptsmith, assistant, tmp_path):
    last = [line for line in log_of(assistant) if "samples" in line][-1]
    question = last["prompt"].removeprefix("User: ").removesuffix("\nAssistant: ")
    assert last["samples"] == [ANSWERS[question]]
    data = ["--data", assistant.parent / "data", "--steps", 1, "--lr", 1e-6]
    gptsmith("train", "--from", assistant, *data, "--out", tmp_path, "--sample-prompt", "dog")
    assert [line for line in log_of(tmp_path) if "samples" in line][-1]["samples"] == ["woof woof"]


def test_a_new_model_on_short_chats_hears_of_its_untrained_positions(gptsmith, assistant, tmp_path):
    train = ["train", "--data", assistant.parent / "data", "--layers", 1, "--width", 16, "--stop-at", 0]
    assert "never trained" in gptsmith(*train, "--out", tmp_path / "long", "--context", 256).stderr
    assert "never trained" not in gptsmith(*train, "--out", tmp_path / "short", "--context", 48).stderr


def test_a_few_steps_on_short_chats_draw_a_hint(gptsmith, assistant, tmp_path):
    train = ["train", "--data", assistant.parent / "data", "--stop-at", 0]
    gptsmith(*train, "--out", tmp_path / "base", "--layers", 1, "--width", 16, "--context", 512)
    train += ["--from", tmp_path / "base"]
    assert "--context 64 holds each" in gptsmith(*train, "--out", tmp_path / "few", "--epochs", 0.1).stderr
    assert "hint" not in gptsmith(*train, "--out", tmp_path / "many", "--steps", 100).stderr


def test_a_vocabulary_that_lacks_our_own_greeting_still_trains(gptsmith, tmp_path):
    (tmp_path / "chats.jsonl").write_text((json.dumps({"prompt": "a" * 170, "completion": "b"}) + "\n") * 20)
    gptsmith(
        "prepare", tmp_path / "chats.jsonl", "--chat", "--tokenizer", "chars", "--out", tmp_path / "data"
    )
    shape = ["--layers", 1, "--width", 16, "--context", 256, "--steps", 1]
    gptsmith("train", "--data", tmp_path / "data", "--out", tmp_path / "run", *shape)
    assert any("samples" in line for line in log_of(tmp_path / "run"))


def test_a_best_checkpoint_that_is_still_the_base_is_called_so(gptsmith, assistant, tiny_run, tmp_path):
    train = ["train", "--data", assistant.parent / "data", "--steps", 5, "--from", tiny_run]
    assert "began with" in gptsmith(*train, "--lr", 1e-30, "--out", tmp_path / "same").stderr
    assert "began with" not in gptsmith(*train, "--out", tmp_path / "better").stderr


def test_choices_can_be_scored_as_replies(gptsmith, assistant, tmp_path):
    choices = list(ANSWERS.values())
    records = [{"question": asked, "choices": choices, "answer": i} for i, asked in enumerate(ANSWERS)]
    (tmp_path / "q.json").write_text(json.dumps(records))
    ask = ["eval", assistant, "--task", "choices", "--data", tmp_path / "q.json"]
    assert gptsmith.json(*ask, "--variant", "chat", "--details", tmp_path / "items")["acc"] == 1
    assert all(min(json.loads(line)["losses"]) < 0.2 for line in (tmp_path / "items").open())


def test_a_full_context_and_an_untuned_model_are_announced(gptsmith, assistant, tiny_run):
    assert "turns were dropped" in gptsmith("chat", assistant, *GREEDY, input="cat\n" * 4).stderr
    assert "left out" in gptsmith("chat", assistant, input="x" * 100).stderr
    assert "not fine-tuned" in gptsmith("chat", tiny_run, input="").stderr
    assert "--system" in gptsmith.refuses("chat", assistant, "--system", "x" * 100)


def test_on_a_terminal_lines_are_edited_and_control_characters_escaped(gptsmith, assistant):
    with Terminal(gptsmith.command("chat", assistant, *GREEDY)) as terminal:
        terminal.type("", until="> ")
        assert "meow" in terminal.type("at\x01c\r", until="meow\r\n> ")
        terminal.type("half a thought", until="thought")
        terminal.wait_until_asleep()
        terminal.type("\x03", until="\n> ")
        terminal.type("/reset\r", until="\n> ")
        shown = terminal.type("esc\r", until="[2J\r\n> ")
        assert "\\x1b[2J" in shown and "\x1b[2J" not in shown
        terminal.wait_until_asleep()
        terminal.type("\x04", until="\n")
        assert terminal.status() == 0


def test_ctrl_c_stops_a_reply_and_the_chat_goes_on(gptsmith, tiny_data, tmp_path):
    shape = ["--layers", 1, "--width", 32, "--context", 16384]
    gptsmith("train", "--data", tiny_data, "--out", tmp_path, *shape, "--stop-at", 0, "--eval-every", 0)
    with Terminal(gptsmith.command("chat", tmp_path, *GREEDY, "--tokens", 16000)) as terminal:
        terminal.type("", until="> ")
        terminal.type("hello\r", until="hello\r\n\r\n")  # An untrained model starts by repeating a token.
        terminal.type("\x03", until="[stopped]\r\n> ")
        terminal.type("/exit\r", until="\n")
        assert terminal.status() == 0


def tensor_types(folder):
    contents = (folder / "model.safetensors").read_bytes()
    header = json.loads(contents[8 : 8 + struct.unpack_from("<Q", contents)[0]])
    return {entry["dtype"] for name, entry in header.items() if name != "__metadata__"}


@pytest.mark.parametrize("dtype", ["f32", "bf16", "f16"])
def test_an_exported_folder_holds_only_the_model_and_still_chats(gptsmith, assistant, tmp_path, dtype):
    gptsmith("export", assistant, "--out", tmp_path / "model", "--format", "hf", "--dtype", dtype)
    assert tensor_types(tmp_path / "model") == {dtype.upper()}
    assert [path.name for path in (tmp_path / "model").glob("*.safetensors")] == ["model.safetensors"]
    result = gptsmith("chat", tmp_path / "model", *GREEDY, input="cat\n")
    assert (result.stdout, result.stderr) == ("meow\n", "")


def test_gguf_carries_the_chat_template_and_overwrites_nothing(gptsmith, assistant, tmp_path):
    target = tmp_path / "new" / "model.gguf"
    assert gptsmith.json("export", assistant, "--out", target, "--dtype", "q8_0")["format"] == "gguf"
    contents = target.read_bytes()
    assert contents.startswith(b"GGUF\x03\0\0\0") and b"tokenizer.chat_template" in contents
    assert "already exists" in gptsmith.refuses("export", assistant, "--out", target)
    assert "already exists" in gptsmith.refuses("export", assistant, "--out", assistant)
    assert "--format gguf" in gptsmith.refuses(
        "export", assistant, "--out", tmp_path / "x", "--dtype", "q8_0"
    )
    assert target.read_bytes() == contents


@pytest.mark.parametrize(("value", "remedy"), [(1e6, "--dtype bf16"), (np.nan, "earlier checkpoint")])
def test_weights_that_the_export_cannot_hold_are_refused(gptsmith, assistant, tmp_path, value, remedy):
    gptsmith("export", assistant, "--out", tmp_path / "model")
    weights = tmp_path / "model" / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-4] + np.float32(value).tobytes())
    for name in ("out", "out.gguf"):
        assert remedy in gptsmith.refuses(
            "export", tmp_path / "model", "--out", tmp_path / name, "--dtype", "f16"
        )
    assert os.listdir(tmp_path) == ["model"]
