"""sample, on a tiny model of a tiny grammar."""

import pytest


@pytest.fixture
def sample(gptsmith, tiny_run):
    return lambda *flags: gptsmith.json("sample", tiny_run, "--tokens", 40, *flags)["samples"]


def test_greedy_text_is_like_the_corpus_and_streams_as_json_has_it(gptsmith, tiny_run, corpus, sample):
    flags = ["--prompt", "The miller ", "--temperature", 0]
    [greedy] = sample(*flags)
    assert len(greedy["ids"]) == 40
    assert " the " in greedy["text"] and set(greedy["text"]) <= set(corpus.read_text())
    assert gptsmith("sample", tiny_run, "--tokens", 40, *flags).stdout == f"The miller {greedy['text']}\n"
    assert sample("--prompt", "The miller ", "--top-k", 1, "--seed", 5) == [greedy]


def test_each_sample_depends_on_the_seed_and_its_number_alone(sample):
    flags = ["--temperature", 2, "--precision", "fp32"]
    many = sample(*flags, "--samples", 18)
    assert len({each["text"] for each in many}) == 18
    assert sample(*flags, "--samples", 2) == many[:2]
    assert sample(*flags, "--seed", 1) != many[:1]


def test_a_stop_string_ends_the_text_before_it(sample):
    [whole], [stopped] = sample(), sample("--stop", "nowhere", "--stop", r".\n")
    assert stopped["text"] == whole["text"].split(".\n")[0] != whole["text"]


def test_no_padding_id_is_ever_drawn(sample):
    samples = sample("--temperature", 100, "--top-k", 0, "--samples", 16, "--tokens", 1250)
    assert {token for each in samples for token in each["ids"]} == set(range(257))


@pytest.mark.parametrize("length", [63, 64, 65])
def test_a_prompt_is_cut_only_when_it_must_be_and_with_a_notice(gptsmith, tiny_run, length):
    result = gptsmith("sample", tiny_run, "--prompt", "a" * length, "--tokens", 5, "--json")
    assert ("only its end is read" in result.stderr) == (length > 64)


def test_narrow_weights_continue_as_the_model_does(gptsmith, tiny_data, tiny_run, tmp_path):
    assert "multiple of 64" in gptsmith.refuses("sample", tiny_run, "--weights", "q8")
    shape = ["--layers", 1, "--heads", 2, "--width", 64, "--context", 32]
    length = ["--steps", 400, "--batch-tokens", 256, "--lr", 0.005]
    gptsmith("train", "--data", tiny_data, "--out", tmp_path / "run", *shape, *length)
    prompt = ["--prompt", "The tide greets the mi", "--tokens", 5, "--temperature", 0]
    for weights in ("auto", "f32", "bf16", "f16", "q8"):
        result = gptsmith.json("sample", tmp_path / "run", *prompt, "--weights", weights)
        assert result["samples"][0]["text"] == "ller.", weights


def test_a_penalty_changes_greedy_text_and_min_p_of_1_is_greedy(gptsmith, tiny_run):
    sample = ["sample", tiny_run, "--prompt", "The cat", "--tokens", 40]
    greedy = gptsmith(*sample, "--temperature", 0).stdout
    assert gptsmith(*sample, "--min-p", 1).stdout == greedy
    penalised = gptsmith(*sample, "--temperature", 0, "--repetition-penalty", 5).stdout
    assert len(set(penalised)) > len(set(greedy))


def test_a_last_space_draws_a_notice_only_where_spaces_begin_tokens(gptsmith, tiny_run, corpus, tmp_path):
    gptsmith("prepare", corpus, "--out", tmp_path / "data", "--tokenizer", "bpe:280")
    shape = ["--layers", 1, "--width", 16, "--context", 16, "--steps", 1]
    gptsmith("train", "--data", tmp_path / "data", "--out", tmp_path / "run", *shape)
    assert "ends in a space" in gptsmith("sample", tmp_path / "run", "--prompt", "The cat ").stderr
    assert "ends in a space" not in gptsmith("sample", tiny_run, "--prompt", "The cat ").stderr
