"""The tokenizers and chat templates of SmolLM2, Qwen and Llama 3, against tokenizers and transformers."""

import json
import random

import gguf
import numpy as np
import pytest
from peers.tiny_models import SPECIALS, save_tokenizer, tokenizer_of_kind
from tokenizers import AddedToken, Tokenizer, normalizers, pre_tokenizers
from transformers import AutoTokenizer, PreTrainedTokenizerFast

SCRIPTS = [
    (0x61, 0x7A),
    (0x41, 0x5A),
    (0xC0, 0x17F),
    (0x391, 0x3C9),
    (0x410, 0x44F),
    (0x5D0, 0x5EA),
    (0x621, 0x669),
]
SCRIPTS += [
    (0x900, 0x97F),
    (0xE01, 0xE5B),
    (0x1100, 0x11FF),
    (0x3041, 0x30FF),
    (0x4E00, 0x9FA5),
    (0xAC00, 0xD7A3),
]
SCRIPTS += [(0x1F600, 0x1F64F), (0x30, 0x39), (0x21, 0x2F), (0x300, 0x34E), (0x2150, 0x2182), (0x01, 0x1F)]
SCRAPS = [
    *(
        "the quick brown fox",
        "I'LL say they're DON'T it'ſ",
        "3.14159",
        "1,234,567",
        "x²½ ٣٤٥٦",
        "2026-01-31",
        "ﬁÅ",
    ),
    *(
        "def f(x):\n\treturn x**2  # ok\r\n",
        "if (a<b) {\n    c[i]++;\n}\n\n",
        "e\u0301a\u0308\u0323",
        "。",
        "，",
    ),
    *(
        "<think>",
        "</think>",
        "<tool_call>",
        "<thin",
        "\u180e",
        "\u00a0",
        "\u3000",
        "\u2028",
        "\x85",
        "\U00050000",
    ),
]


@pytest.fixture(scope="module")
def mixed_text():
    """5 MB of scripts, code and digits."""
    draw, parts, size = random.Random(0), [], 0
    while size < 5_000_000:
        first, last = draw.choice(SCRIPTS)
        run = "".join(chr(draw.randint(first, last)) for _ in range(draw.randint(1, 9)))
        parts.append(
            draw.choice([run, draw.choice(SCRAPS)]) + draw.choice(["", "", " ", " ", "  ", "\n", " \n "])
        )
        size += len(parts[-1].encode())
    return "".join(parts)


def real_tokenizer(kind, models):
    fields = gguf.GGUFReader(models / f"ggml-vocab-{'qwen2' if kind == 'qwen' else 'llama-bpe'}.gguf").fields
    tokens, types, merges = (
        fields[f"tokenizer.ggml.{key}"].contents() for key in ("tokens", "token_type", "merges")
    )
    vocab = {token: id for id, token in enumerate(tokens) if types[id] == gguf.TokenType.NORMAL}
    return tokenizer_of_kind(kind, vocab, [tuple(merge.split(" ")) for merge in merges])


def shard_of(data, prefix=""):
    return np.load(data / f"{prefix}train_000000.npy")


@pytest.mark.parametrize("kind", ["smollm2", "qwen", "llama3"])
def test_ids_on_mixed_text(gptsmith, hub_model, llama_cpp_models, mixed_text, tmp_path, kind):
    if kind == "smollm2":
        tokenizer = Tokenizer.from_file(str(hub_model("HuggingFaceTB/SmolLM2-135M") / "tokenizer.json"))
    else:
        tokenizer = real_tokenizer(kind, llama_cpp_models)
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    theirs = tokenizer.encode(mixed_text).ids
    assert gptsmith.json("tokenize", "--tokenizer", tmp_path, input=mixed_text)["ids"] == theirs

    record = tmp_path / "text.jsonl"
    record.write_text(json.dumps({"text": mixed_text}))
    gptsmith(
        "prepare",
        record,
        "--tokenizer",
        tmp_path,
        "--out",
        tmp_path / "data",
        "--val-fraction",
        0,
        "--keep-crlf",
    )
    shard = shard_of(tmp_path / "data")
    assert shard.dtype == (np.uint16 if kind == "smollm2" else np.uint32)
    assert tokenizer.id_to_token(int(shard[0])) in ("<|endoftext|>", "<|end_of_text|>")
    np.testing.assert_array_equal(shard[1:], theirs)


@pytest.mark.parametrize("normalizer", [normalizers.NFKC, normalizers.NFD, normalizers.NFKD])
def test_other_rules_and_every_option_of_an_added_token(gptsmith, mixed_text, tmp_path, normalizer):
    tokenizer = tokenizer_of_kind("qwen")
    tokenizer.normalizer = normalizer()
    in_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Digits(), in_bytes])
    options = {
        "fox": "single_word",
        "quick": "lstrip",
        "return": "rstrip",
        "fi": "normalized",
        "<th": "special",
    }
    tokenizer.add_tokens(
        [
            AddedToken(text, **{"normalized": False, option: option != "special"})
            for text, option in options.items()
        ]
    )
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    text = mixed_text[:300_000]
    assert gptsmith.json("tokenize", "--tokenizer", tmp_path, input=text)["ids"] == tokenizer.encode(text).ids


def turns(*texts):
    roles = {"S": "system", "U": "user", "A": "assistant"}
    return [{"role": roles[text[0]], "content": text[1:]} for text in texts]


CHATS = [
    turns("UWhat is 12 + 30?", "A42."),
    turns("SBe brief. ", "U Hello\n", "A\n\n Cafe\u0301!\u3000", "SAgain.", "UMore", "ANo\n"),
    turns("UOne", "A<think>\nHm.\n</think>\n\nYes", "UTwo", "A<think>\n\nSo\n\n</think>\nNo"),
    turns("UOne", "AA thought</think>First", "APlain", "U<tool_response>7</tool_response>", "ALast"),
]


def prepare_chats(gptsmith, tokenizer, folder, *flags):
    """Checks the tokens against the template that the data folder has, and returns what is scored."""
    (folder / "chats.jsonl").write_text("".join(json.dumps({"messages": chat}) + "\n" for chat in CHATS))
    flags += ("--chat", "--tokenizer", tokenizer, "--out", folder / "data", "--val-fraction", 0)
    assert "warning" not in gptsmith("prepare", folder / "chats.jsonl", *flags).stderr
    theirs = AutoTokenizer.from_pretrained(folder / "data")
    ids, marks = shard_of(folder / "data"), shard_of(folder / "data", "marks_")
    assert ids.tolist() == [id for chat in CHATS for id in theirs.apply_chat_template(chat)["input_ids"]]
    first = slice(np.flatnonzero(marks == 2)[1])
    prompt = theirs.apply_chat_template(CHATS[0][:1], add_generation_prompt=True)["input_ids"]
    assert np.flatnonzero(marks == 1)[0] == len(prompt)
    return theirs.decode(ids[first][marks[first] == 1])


@pytest.mark.parametrize(
    ("kind", "file", "scored"),
    [
        ("qwen", "Qwen-Qwen2.5-7B-Instruct", "42.<|im_end|>"),
        ("qwen", "Qwen-Qwen3-0.6B", "<think>\n\n</think>\n\n42.<|im_end|>"),
        ("llama3", "meta-llama-Llama-3.1-8B-Instruct", "42.<|eot_id|>"),
        ("llama3", "meta-llama-Llama-3.2-3B-Instruct", "42.<|eot_id|>"),
    ],
)
def test_a_models_own_template(gptsmith, llama_cpp_models, tmp_path, kind, file, scored):
    template = (llama_cpp_models / f"templates/{file}.jinja").read_text()
    save_tokenizer(kind, tmp_path / "own", template)
    assert prepare_chats(gptsmith, tmp_path / "own", tmp_path) == scored
    assert AutoTokenizer.from_pretrained(tmp_path / "data").chat_template == template


def test_smollm2s_template_and_chatml_for_its_base(gptsmith, hub_model, tmp_path):
    for name in ("SmolLM2-135M", "SmolLM2-135M-Instruct"):
        (folder := tmp_path / name).mkdir()
        assert prepare_chats(gptsmith, hub_model(f"HuggingFaceTB/{name}"), folder) == "42.<|im_end|>"
    own = PreTrainedTokenizerFast.from_pretrained(hub_model(f"HuggingFaceTB/{name}"))
    assert AutoTokenizer.from_pretrained(folder / "data").chat_template == own.chat_template


@pytest.mark.parametrize("name", ["gptsmith", "chatml", "smollm2", "qwen2.5", "qwen3", "llama3"])
def test_a_template_by_name(gptsmith, tmp_path, name):
    kind = "llama3" if name == "llama3" else "qwen"
    save_tokenizer(kind, tmp_path / "own", "{{ messages }}")
    assert prepare_chats(gptsmith, tmp_path / "own", tmp_path, "--chat-template", name).endswith(
        "42." + SPECIALS[kind][-1]
    )


def test_no_other_real_template_is_taken_for_a_known_one(gptsmith, llama_cpp_models, tmp_path):
    tokenizer = tokenizer_of_kind("qwen")
    tokenizer.add_special_tokens(SPECIALS["llama3"])
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token="<|begin_of_text|>", eos_token="<|im_end|>"
    )
    (tmp_path / "chat.jsonl").write_text(json.dumps({"messages": CHATS[0]}))
    known = []
    for path in sorted((llama_cpp_models / "templates").glob("*.jinja")):
        tokenizer.chat_template = path.read_text()
        tokenizer.save_pretrained(folder := tmp_path / path.stem)
        flags = ["--chat", "--tokenizer", folder, "--out", folder / "data", "--val-fraction", 0]
        if "stands in" not in gptsmith("prepare", tmp_path / "chat.jsonl", *flags).stderr:
            (folder / "all").mkdir()
            prepare_chats(gptsmith, folder, folder / "all")
            known.append(path.stem)
    assert len(known) >= 4
