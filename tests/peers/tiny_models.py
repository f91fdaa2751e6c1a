"""Tokenizers of today's kinds, and small random models, as tokenizers and transformers make them."""

import json

import torch
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|NUMBERS| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+"
    r"|\s+(?!\S)|\s+"
)
SPECIALS = {
    "qwen": ["<|endoftext|>", "<|im_start|>", "<|im_end|>"],
    "llama3": [
        "<|begin_of_text|>",
        "<|end_of_text|>",
        "<|start_header_id|>",
        "<|end_header_id|>",
        "<|eot_id|>",
    ],
}
NAMED = {
    "qwen": {"eos_token": "<|im_end|>", "pad_token": "<|endoftext|>"},
    "llama3": {"bos_token": "<|begin_of_text|>", "eos_token": "<|eot_id|>"},
}


def tokenizer_of_kind(kind, vocab=None, merges=None):
    """With no vocabulary, it learns a small one."""
    tokenizer = Tokenizer(models.BPE(vocab or {}, merges or [], ignore_merges=kind == "llama3"))
    pattern = Regex(PATTERN.replace("NUMBERS", r"\p{N}" if kind == "qwen" else r"\p{N}{1,3}"))
    in_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Split(pattern, "isolated"), in_bytes])
    tokenizer.decoder = decoders.ByteLevel()
    if not vocab:
        alphabet = pre_tokenizers.ByteLevel.alphabet()
        text = "The user and the assistant\n\n  think: the system's 1887 lighthouse keeper wasn't sure.\n"
        tokenizer.train_from_iterator(
            [text] * 3, trainers.BpeTrainer(vocab_size=300, initial_alphabet=alphabet)
        )
    tokenizer.add_special_tokens(SPECIALS[kind])
    if kind == "qwen":
        tokenizer.normalizer = normalizers.NFC()
        tokenizer.add_tokens(["<think>", "</think>", "<tool_call>"])
    else:
        bos = SPECIALS[kind][0]
        adds_bos = processors.TemplateProcessing(
            f"{bos} $A", special_tokens=[(bos, tokenizer.token_to_id(bos))]
        )
        tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), adds_bos])
    return tokenizer


def save_tokenizer(kind, folder, template=None):
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=tokenizer_of_kind(kind), chat_template=template, **NAMED[kind]
    )
    tokenizer.save_pretrained(folder)
    return tokenizer


def save_random_model(folder, model_type, is_older_form=False, **choices):
    """It is sharded, and its vocabulary is larger than its tokenizer's, as Qwen's is."""
    tokenizer = save_tokenizer("llama3" if model_type == "llama" else "qwen", folder)
    shape = {
        "num_hidden_layers": 2,
        "hidden_size": 48,
        "intermediate_size": 70,
        "max_position_embeddings": 256,
    }
    shape |= {"num_attention_heads": 6, "num_key_value_heads": 2, "vocab_size": len(tokenizer) + 11}
    torch.manual_seed(0)
    config = AutoConfig.for_model(model_type, **shape | choices, bos_token_id=None, eos_token_id=None)
    model = AutoModelForCausalLM.from_config(config)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.2 * torch.randn_like(parameter)
        model.lm_head.weight[len(tokenizer) :] = 0
        # llama.cpp's server refuses to answer with broken UTF-8, so those tokens are made unlikely.
        model.lm_head.weight[[id for id in range(len(tokenizer)) if not tokenizer.decode(id).isascii()]] *= (
            0.1
        )
    model.save_pretrained(folder, max_shard_size="40KB")
    if is_older_form:
        saved = json.loads((folder / "config.json").read_text())
        scaling = saved.pop("rope_parameters")
        saved |= {"rope_theta": scaling.pop("rope_theta"), "rope_scaling": scaling}
        (folder / "config.json").write_text(json.dumps(saved))
    return folder


ROTARY = {"rope_theta": 500.0, "factor": 4.0, "original_max_position_embeddings": 64}
LLAMA3 = ROTARY | {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0}
LINEAR = {"rope_type": "linear", "rope_theta": 1e4, "factor": 2.5}
YARN = ROTARY | {"rope_type": "yarn"}
# llama.cpp can run all of these.
VARIANTS = {
    "llama3": {"model_type": "llama", "head_dim": 20, "rope_parameters": LLAMA3, "is_older_form": True},
    "llama-biases": {
        "model_type": "llama",
        "attention_bias": True,
        "mlp_bias": True,
        "rope_parameters": LINEAR,
    },
    "qwen2": {
        "model_type": "qwen2",
        "tie_word_embeddings": True,
        "rope_parameters": YARN,
        "is_older_form": True,
    },
    "qwen3": {"model_type": "qwen3", "head_dim": 18, "num_key_value_heads": 3, "rope_parameters": YARN},
}

# transformers' grouped products need widths that are multiples of 4.
EXPERTS = {"intermediate_size": 68, "num_experts_per_tok": 2, "router_aux_loss_coef": 0.3, "head_dim": 10}
QWEN_EXPERTS = EXPERTS | {"model_type": "qwen3_moe", "num_experts": 7, "moe_intermediate_size": 20}
MIXTURES = {
    "mixtral": EXPERTS | {"model_type": "mixtral", "num_local_experts": 5, "tie_word_embeddings": True},
    "qwen3-moe": QWEN_EXPERTS | {"norm_topk_prob": True, "num_experts_per_tok": 3},
    "qwen3-moe-raw-weights": QWEN_EXPERTS | {"attention_bias": True},  # llama.cpp cannot run this one.
}
